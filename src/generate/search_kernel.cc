#include "src/generate/search_kernel.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "src/base/processors.h"
#include "src/generate/generator.h"
#include "src/generate/timestamps.h"
#include "src/ops/search.h"

namespace frit::generate {
namespace {

using namespace ops;

constexpr float kBanned = -std::numeric_limits<float>::infinity();

// One run's operands, as a generator's settings and inputs.
class Operands {
 public:
  Operands(const Node& node, Span<const Datum> inputs) : node_(node), inputs_(inputs) {}

  const Tensor& operator[](SearchInput index) const { return inputs_[index].tensor(); }

  Status Check(int64_t vocabulary) const {
    for (const SearchInput index : {kMaxLength, kMinLength, kNumBeams, kNumReturnSequences, kLengthPenalty,
                                    kRepetitionPenalty, kSeed, kLogitsProcessor, kTemperature}) {
      if ((*this)[index].rank() > 0) FRIT_TRY(CheckShape(index, {1}));
    }
    const Shape& shape = (*this)[kInputIds].shape();
    FRIT_REQUIRE(shape.size() == (IsWhisper() ? 3 : 2), "input 'input_ids' has shape ", ToString(shape), ", expected ",
                 IsWhisper() ? "[batch, features, frames]" : "[batch, length]");
    if (!IsWhisper()) FRIT_TRY(CheckShape(kAttentionMask, shape));
    FRIT_TRY(CheckShape(kVocabMask, {vocabulary}));
    FRIT_TRY(CheckShape(kPrefixVocabMask, {shape[0], vocabulary}));
    for (const SearchInput index : {kDecoderInputIds, kExtraDecodingIds}) {
      const Tensor& tokens = (*this)[index];
      FRIT_REQUIRE(!tokens.defined() || (tokens.rank() == 2 && tokens.shape()[0] == shape[0]), "input '",
                   node_.def().input(index)->name, "' must have a row for each row of input_ids");
    }
    if (WantsTimestamps()) {
      FRIT_TRY(Annotate(CheckToken(node_.attributes.GetInt("beginning_timestamp_token_id"), vocabulary),
                        "logits_processor is 1, which needs WhisperBeamSearch's beginning_timestamp_token_id"));
    }
    return CheckShape(kPresenceMask, {shape[0], vocabulary});
  }

  Settings ToSettings() const {
    const Attributes& attributes = node_.attributes;
    const float top_p = attributes.GetFloat("top_p");
    return {
        .max_length = Number(kMaxLength, 0),
        .min_length = std::max(Number(kMinLength, 0), 0.0),
        .eos_token_id = {attributes.GetInt("eos_token_id")},
        .decoder_start_token_id = attributes.GetInt("decoder_start_token_id"),
        .num_return_sequences = static_cast<int64_t>(Number(kNumReturnSequences, 1)),
        .repetition_penalty = static_cast<float>(Number(kRepetitionPenalty, 1)),
        .no_repeat_ngram_size = attributes.GetInt("no_repeat_ngram_size"),
        .do_sample = attributes.GetBool("do_sample"),
        .temperature = attributes.GetFloat("temperature"),
        .top_k = 0,
        .top_p = top_p > 0 ? top_p : 1,
        .min_tokens_to_keep = attributes.GetInt("min_tokens_to_keep"),
        .seed = static_cast<int64_t>(Number(kSeed, 0)),
        .num_beams = static_cast<int64_t>(Number(kNumBeams, 1)),
        .length_penalty = static_cast<float>(Number(kLengthPenalty, 1)),
        .early_stopping = attributes.GetBool("early_stopping") ? BeamStop::kWhenFull : BeamStop::kWhenUnlikely,
        .beam_conventions = {.length_has_prompt_but_no_end = true,
                             .stops_by_best_candidate = true,
                             .full_length_competes = false},
    };
  }

  StatusOr<Tensors> ToInputs() const {
    Tensors inputs = {{"input_ids", (*this)[kInputIds]}};
    if (!IsWhisper()) {
      FRIT_ASSIGN(inputs["attention_mask"], Mask());
    }
    if (!node_.attributes.Has("encoder")) return inputs;
    if ((*this)[kDecoderInputIds].defined()) inputs["decoder_input_ids"] = (*this)[kDecoderInputIds];
    if (node_.attributes.GetInt("decoder_start_token_id") < 0) inputs.emplace("decoder_input_ids", (*this)[kInputIds]);
    return inputs;
  }

  // What the operator does to the scores after the penalties and bans that it shares with transformers.
  void EditScores(size_t prompt, Span<const int64_t> sequence, int64_t step, int64_t vocabulary,
                  Span<float> scores) const {
    ApplyMasks(prompt, step, vocabulary, scores);
    if (const auto temperature = static_cast<float>(Number(kTemperature, 1)); temperature > 0 && temperature != 1) {
      for (float& score : scores) score /= temperature;
    }
    if (WantsTimestamps()) ApplyTimestampRules(sequence, scores);
    const Tensor& extra = (*this)[kExtraDecodingIds];
    if (!extra.defined() || step >= extra.shape()[1]) return;
    const auto* forced = extra.data<int32_t>() + prompt * extra.shape()[1];
    if (*std::min_element(forced, forced + step + 1) < 0) return;
    std::ranges::fill(scores, kBanned);
    if (forced[step] < vocabulary) scores[forced[step]] = 0;
  }

 private:
  bool IsWhisper() const { return (*this)[kInputIds].dtype() != kInt32; }
  bool WantsTimestamps() const { return IsWhisper() && Number(kLogitsProcessor, 0) == 1; }

  double Number(SearchInput index, double otherwise) const {
    return (*this)[index].defined() ? (*this)[index].ToDoubles()[0] : otherwise;
  }

  Status CheckShape(SearchInput index, const Shape& shape) const {
    const Tensor& tensor = (*this)[index];
    FRIT_REQUIRE(!tensor.defined() || tensor.shape() == shape, "input '", node_.def().input(index)->name,
                 "' has shape ", ToString(tensor.shape()), ", expected ", ToString(shape));
    return OkStatus();
  }

  // By default, the pad token is padding. In an encoder's input it is so only on the left, as it may be the end token.
  StatusOr<Tensor> Mask() const {
    if ((*this)[kAttentionMask].defined()) return (*this)[kAttentionMask];
    FRIT_ASSIGN(Tensor mask, (*this)[kInputIds].Clone());
    const int64_t pad = node_.attributes.GetInt("pad_token_id");
    const bool only_left = node_.attributes.Has("encoder");
    auto* flags = mask.mutable_data<int32_t>();
    for (int64_t i = 0; i < mask.count(); ++i) {
      flags[i] = flags[i] != pad || (only_left && i % mask.shape()[1] > 0 && flags[i - 1] == 1);
    }
    return mask;
  }

  void ApplyMasks(size_t prompt, int64_t step, int64_t vocabulary, Span<float> scores) const {
    const auto row = [&](SearchInput index) {
      return (*this)[index].defined() ? (*this)[index].data<int32_t>() + prompt * vocabulary : nullptr;
    };
    const auto* allowed = (*this)[kVocabMask].data<int32_t>();
    const int32_t* allowed_first = step == 0 ? row(kPrefixVocabMask) : nullptr;
    const int32_t* present = row(kPresenceMask);
    // The penalty applies to scores that are already divided by the temperature.
    const float penalty = node_.attributes.GetFloat("presence_penalty") * node_.attributes.GetFloat("temperature");
    for (int64_t token = 0; token < scores.size(); ++token) {
      if (token >= vocabulary || (allowed != nullptr && allowed[token] == 0) ||
          (allowed_first != nullptr && allowed_first[token] == 0)) {
        scores[token] = kBanned;
      } else if (present != nullptr) {
        scores[token] -= penalty * static_cast<float>(present[token]);
      }
    }
  }

  // Unlike transformers, ONNX Runtime forces no first timestamp, and counts from the first one that comes.
  void ApplyTimestampRules(Span<const int64_t> sequence, Span<float> scores) const {
    constexpr int64_t kLatestStart = 50;  // One second.
    const auto ban = [&](std::string_view name) {
      if (const int64_t token = node_.attributes.GetInt(name); token >= 0 && token < scores.size())
        scores[token] = kBanned;
    };
    const int64_t first = node_.attributes.GetInt("beginning_timestamp_token_id");
    const auto is_timestamp = [&](int64_t token) { return token >= first; };
    const Span<const int64_t> timed = sequence.subspan(std::ranges::find_if(sequence, is_timestamp) - sequence.begin());
    ban("start_of_lm_token_id");
    ban("no_timestamps_token_id");
    if (timed.size() > 1) {
      ban("decoder_start_token_id");
      ban("translate_token_id");
      ban("transcribe_token_id");
    } else {
      BanRange(first + kLatestStart + 1, std::ssize(scores), scores);
    }
    PairTimestamps(timed, node_.attributes.GetInt("eos_token_id"), first, scores);
    PreferTimestamps(first, scores);
  }

  const Node& node_;
  Span<const Datum> inputs_;
};

std::shared_ptr<Graph> Body(const Node& node, std::string_view name) {
  return node.attributes.Has(name) ? std::get<std::shared_ptr<Graph>>(node.attributes.Find(name)->value()) : nullptr;
}

class SearchKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, const Providers& providers,
                                                  const RewriteOptions& rewrites, WeightStore& weights) {
    Graphs graphs = {Body(node, "encoder"), Body(node, "init_decoder"), Body(node, "decoder")};
    // An older form of encoder runs the decoder's first step too.
    if (graphs.encoder != nullptr && FindOutput(*graphs.encoder, "logits") != nullptr)
      graphs.first = std::move(graphs.encoder);
    RewriteLog log;
    const CompileContext context = {providers, DefaultThreads(), log, /*strict=*/false, rewrites, &weights};
    // A session gives the same bits whatever else runs.
    FRIT_ASSIGN(Generator generator, Generator::Compile(std::move(graphs), context, {.is_shared = false}));
    const std::optional<int64_t> width = generator.decoder().vocabulary;
    FRIT_REQUIRE(width, "the last extent of the decoder's logits must be fixed");
    // Logits may be padded beyond the vocabulary.
    const int64_t declared = node.attributes.GetInt("vocab_size");
    FRIT_REQUIRE(declared <= *width, "vocab_size is ", declared, ", but the decoder gives ", *width, " logits");
    return std::make_unique<SearchKernel>(node, std::move(generator), declared > 0 ? declared : *width);
  }

  SearchKernel(const Node& node, Generator generator, int64_t vocabulary)
      : node_(node), generator_(std::move(generator)), vocabulary_(vocabulary) {}

  size_t packed_bytes() const override { return generator_.weight_bytes(); }

  StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& pool) const override {
    FRIT_REQUIRE(inputs.size() > kTemperature, "frit.Search needs all its input positions");
    const Operands operands(node_, inputs);
    FRIT_TRY(operands.Check(vocabulary_));
    const int64_t batch = operands[kInputIds].shape()[0];
    const int64_t no_speech = node_.attributes.GetInt("no_speech_token_id");
    if (node_.output(3) != nullptr) FRIT_TRY(Annotate(CheckToken(no_speech, vocabulary_), "no_speech_token_id"));
    std::vector<float> silence(node_.output(3) != nullptr ? batch : 0);
    Settings settings = operands.ToSettings();
    settings.edit_scores = [&](size_t prompt, Span<const int64_t> sequence, int64_t step, Span<float> scores) {
      if (step == 0 && !silence.empty()) silence[prompt] = std::exp(scores[no_speech]);
      operands.EditScores(prompt, sequence, step, vocabulary_, scores);
    };
    std::vector<float> steps;
    if (operands[kNumBeams].defined()) {
      settings.observe_beams = [&](Span<const float> scores) {
        const int64_t width = *generator_.decoder().vocabulary;
        for (size_t row = 0; node_.output(2) != nullptr && row < scores.size(); row += width) {
          steps.insert(steps.end(), &scores[row], &scores[row] + vocabulary_);
        }
      };
    }
    FRIT_ASSIGN(const Tensors feeds, operands.ToInputs());
    FRIT_ASSIGN(const Results results, generator_.RunPadded(feeds, settings, pool));

    const auto prompt = feeds.find(node_.attributes.Has("encoder") ? "decoder_input_ids" : "input_ids");
    const int64_t prompt_length = prompt != feeds.end() ? prompt->second.shape()[1] : 1;
    FRIT_ASSIGN(const Tensor sequences,
                Padded(results.sequences, {batch, settings.num_return_sequences, *settings.max_length}, prompt_length));
    if (!operands[kNumBeams].defined()) return std::vector<Datum>{sequences};

    const int64_t step_count = node_.output(2) != nullptr ? *settings.max_length - prompt_length : 0;
    FRIT_ASSIGN(Tensor scores, Tensor::Allocate(kFloat32, {step_count, batch, settings.num_beams, vocabulary_}));
    steps.resize(scores.count());
    // ONNX Runtime bans a token with the lowest finite score.
    std::ranges::transform(steps, scores.mutable_data<float>(),
                           [](float score) { return std::max(score, std::numeric_limits<float>::lowest()); });
    return std::vector<Datum>{sequences, Tensor::Of<float>({batch, settings.num_return_sequences}, results.scores),
                              scores, Tensor::Vector<float>(silence)};
  }

 private:
  // Padding takes the place of the end token too.
  StatusOr<Tensor> Padded(Span<const Tokens> sequences, const Shape& shape, int64_t prompt_length) const {
    FRIT_ASSIGN(Tensor padded, Tensor::Allocate(kInt32, shape));
    auto* row = padded.mutable_data<int32_t>();
    std::fill_n(row, padded.count(), node_.attributes.GetInt("pad_token_id"));
    for (const Tokens& tokens : sequences) {
      std::copy(tokens.begin(),
                std::find(tokens.begin() + prompt_length, tokens.end(), node_.attributes.GetInt("eos_token_id")), row);
      row += shape.back();
    }
    return padded;
  }

  const Node& node_;
  Generator generator_;
  int64_t vocabulary_;
};

}  // namespace

void AddSearchKernel(KernelTable& table, Providers providers, RewriteOptions rewrites) {
  table.AddFactory(
      "frit.Search", kFloatTypes | kInt32,
      [providers = std::move(providers), rewrites = std::move(rewrites)](const Node& node, WeightStore& weights) {
        return SearchKernel::Create(node, providers, rewrites, weights);
      });
}

}  // namespace frit::generate
