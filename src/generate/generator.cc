#include "src/generate/generator.h"

#include <algorithm>
#include <limits>

#include "src/generate/decoding.h"
#include "src/generate/whisper_prompt.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::generate {
namespace {

// As in Hugging Face.
constexpr int64_t kDefaultNewTokens = 20;

// Undefined if there is no such input.
Tensor Take(Tensors& inputs, std::string_view name) {
  const auto found = inputs.find(name);
  return found != inputs.end() ? std::move(inputs.extract(found).mapped()) : Tensor();
}

Status CheckLength(int64_t length, std::optional<int64_t> limit) {
  FRIT_REQUIRE(length <= limit.value_or(length), "the model has ", *limit, " positions, but generating needs ", length,
               "; shorten the prompt or ask for fewer new tokens");
  return OkStatus();
}

// The rules for new tokens after the batch's prompts. max_length does not count the first `uncounted` of those.
StatusOr<Task> TaskFor(const Batch& batch, const Settings& settings, int64_t uncounted) {
  const int64_t length = batch.tokens.shape()[1];
  std::optional<int64_t> max_length = settings.max_length;
  if (max_length && uncounted > 0)
    max_length = std::min(*max_length + uncounted, settings.positions.value_or(INT64_MAX));
  const int64_t most = settings.max_new_tokens.value_or(max_length ? *max_length - length : kDefaultNewTokens);
  FRIT_REQUIRE(most > 0, "max_length is ", *max_length, ", but the prompt alone has ", length, " tokens");
  const int64_t fewest = settings.min_new_tokens.value_or(settings.min_length.value_or(0) - length);
  return Task{settings, batch.prompts, batch.sources, 0, fewest, most, std::chrono::steady_clock::now()};
}

// The tokens that will be run after each prompt, whatever comes. The last new one never is.
int64_t CertainTokens(const Task& task) {
  const bool may_stop = !task.settings.eos_token_id.empty() || task.settings.max_time;
  return std::max<int64_t>((may_stop ? std::min(task.min_new_tokens, task.max_new_tokens) : task.max_new_tokens) - 1,
                           0);
}

// Such a model's scales, and so its results, depend on all the rows that run together.
bool QuantizesDynamically(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->is("DynamicQuantizeLinear"); });
}

}  // namespace

Generator::Generator() = default;
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

StatusOr<Generator> Generator::Compile(Graphs graphs, const CompileContext& context, const CacheOptions& cache) {
  Generator generator;
  generator.needs_full_rows_ = graphs.needs_full_rows;
  generator.mixes_rows_ = graphs.encoder == nullptr && QuantizesDynamically(*graphs.decoder);
  FRIT_ASSIGN(generator.decoder_,
              Decoder::Compile(std::move(graphs.decoder), cache.is_shared, graphs.disabled_passes, context));
  if (graphs.first != nullptr && !generator.decoder_.shares_steps) {
    FRIT_ASSIGN(generator.first_, Decoder::CompileFirst(std::move(graphs.first), generator.decoder_, context));
  }
  if (graphs.encoder != nullptr) {
    FRIT_ASSIGN(generator.encoder_, Network::Compile(std::move(graphs.encoder), context));
  }
  generator.engine_ = std::make_unique<Engine>(generator.decoder_, cache.limit);
  FRIT_REQUIRE(generator.engine_->block_limit() > 0, "the KV cache's limit is ", cache.limit,
               " bytes, but one block of it takes ", generator.engine_->cache().block_bytes());
  return generator;
}

size_t Generator::weight_bytes() const {
  return decoder_.weight_bytes() + (first_ ? first_->weight_bytes() : 0) + (encoder_ ? encoder_->weight_bytes() : 0);
}

int64_t Generator::cache_positions() const { return engine_->block_limit() * kBlockTokens; }

bool Generator::Takes(std::string_view name) const {
  const auto takes = [&](std::string_view input) {
    return (encoder_ && FindInput(encoder_->graph(), input) != nullptr) ||
           std::ranges::count(decoder_.signature.context, input) > 0 ||
           (first_ && std::ranges::count(first_->signature.context, input) > 0);
  };
  return takes(name) || takes(StrCat("encoder_", name));
}

// Without position ids, padding would shift the tokens that follow it. No mask hides it from a recurrent state.
bool Generator::TakesPadding() const {
  const auto takes = [](const Signature& signature) {
    return !signature.mask.empty() && !signature.positions.empty() && !signature.has_state();
  };
  return !needs_full_rows_ && takes(decoder_.signature) && (!first_ || takes(first_->signature));
}

Status Generator::Encode(Tensors& context, ThreadPool& pool) const {
  FRIT_TRY(CompleteEncoderInputs(context));
  if (!encoder_) return OkStatus();
  FRIT_ASSIGN(Tensors outputs, encoder_->Run(context, pool));
  for (const std::string& name : {std::string("last_hidden_state"), encoder_->graph().output_names().at(0)}) {
    if (outputs.contains(name)) outputs.emplace("encoder_hidden_states", outputs[name]);
  }
  context.merge(outputs);
  return CompleteEncoderInputs(context);
}

StatusOr<Batch> Generator::Read(Tensors inputs, const Settings& settings) const {
  FRIT_TRY(settings.Check(decoder_.vocabulary));
  const bool plain_names = !inputs.contains("decoder_input_ids") && !Takes("input_ids");
  Tensor tokens = Take(inputs, plain_names ? "input_ids" : "decoder_input_ids");
  const Tensor mask = Take(inputs, plain_names && tokens.defined() ? "attention_mask" : "decoder_attention_mask");
  for (const auto& [name, tensor] : inputs) {
    FRIT_REQUIRE(Takes(name) || name == "attention_mask", "the model has no use for the input '", name, "'");
    FRIT_REQUIRE((kNumberTypes | kBool).contains(tensor.dtype()), "input '", name, "' is not a tensor of numbers");
  }
  if (!tokens.defined()) {
    FRIT_REQUIRE(!inputs.empty() && inputs.begin()->second.rank() > 0, "there is no prompt: give input_ids",
                 encoder_ ? ", or whatever else the encoder takes" : "");
    std::optional<int64_t> start = settings.decoder_start_token_id;
    if (!start && !settings.bos_token_id.empty()) start = settings.bos_token_id[0];
    FRIT_REQUIRE(start, "the decoder has no first token: give decoder_input_ids, or set decoder_start_token_id");
    FRIT_ASSIGN(tokens, Filled({inputs.begin()->second.shape()[0], 1}, *start));
  }
  return Batch::Of(tokens, mask, std::move(inputs), decoder_.vocabulary);
}

std::unique_ptr<Decoding> Generator::Start(const Batch& batch, const Settings& settings, int64_t rows,
                                           int64_t new_tokens, ThreadPool& pool) const {
  if (decoder_.shares_steps) return DecodeInSharedSteps(decoder_, *engine_, batch.prompts, settings.cache_salt, pool);
  return DecodeApart(decoder_, first_ ? &*first_ : nullptr, *engine_, batch, {rows, new_tokens}, pool);
}

Status Generator::PromptWhisper(Batch& batch, const Settings& settings, ThreadPool& pool) const {
  const auto detect = [&](const Tokens& languages) { return Likeliest(batch, settings, languages, pool); };
  FRIT_ASSIGN(std::vector<Tokens> prompts, WhisperPrompts(settings, batch.prompts[0][0], batch.prompts.size(), detect));
  for (const Tokens& prompt : prompts) {
    FRIT_REQUIRE(prompt.size() == prompts[0].size(), "lang_to_id holds a token that is no language");
    for (const int64_t token : prompt) FRIT_TRY(Annotate(CheckToken(token, decoder_.vocabulary), "Whisper's prompt"));
  }
  return batch.ReplacePrompts(std::move(prompts));
}

StatusOr<Tokens> Generator::Likeliest(const Batch& batch, const Settings& settings, const Tokens& choices,
                                      ThreadPool& pool) const {
  const Edit ban_others = [&](Span<float> scores) {
    const std::vector<float> before(scores.begin(), scores.end());
    std::ranges::fill(scores, -std::numeric_limits<float>::infinity());
    for (const int64_t token : choices) {
      if (token >= 0 && token < scores.size()) scores[token] = before[token];
    }
  };
  Questions questions;
  for (int64_t row = 0; row < batch.prompts.size(); ++row) questions.each.push_back({row, ban_others});
  FRIT_ASSIGN(const Answers answers, Start(batch, settings, 0, 0, pool)->Begin(std::move(questions)));
  Tokens likeliest;
  for (const std::vector<Candidate>& answer : answers) {
    FRIT_TRY(CheckBestScore(answer[0].score));
    likeliest.push_back(answer[0].token);
  }
  return likeliest;
}

StatusOr<bool> Generator::Decode(const Batch& batch, const Task& task, const TokenCallback& on_tokens, ThreadPool& pool,
                                 Results& results) const {
  const Settings& settings = task.settings;
  const std::optional<int64_t> limit = decoder_.position_limit ? decoder_.position_limit : settings.positions;
  Shape lengths;  // By row.
  for (const Tokens& prompt : batch.prompts) lengths.push_back(std::ssize(prompt));
  const int64_t certain = std::ranges::max(lengths) + CertainTokens(task);
  FRIT_TRY(CheckLength(certain, limit));
  if (BlocksFor(certain) > engine_->block_limit()) return CacheTooSmall(engine_->block_limit());

  const std::unique_ptr<Search> search =
      settings.num_beams > 1 || settings.observe_beams ? MakeBeamSearch(task) : MakeIndependentSearch(task);
  const int64_t rows = std::ssize(lengths) * std::max(settings.num_beams, settings.num_return_sequences);
  const std::unique_ptr<Decoding> decoding =
      Start(batch, settings, rows, std::min(task.max_new_tokens, limit.value_or(INT64_MAX)), pool);
  FRIT_ASSIGN(Answers answers, decoding->Begin(search->Ask()));
  std::optional<Finish> finish;
  while (true) {
    FRIT_ASSIGN(const Continuation next, search->Advance(answers));
    if (task.IsOutOfTime()) finish = Finish::kTime;
    if (on_tokens && !on_tokens(search->Newest())) finish = Finish::kCallback;
    if (finish || next.tokens.empty()) {
      const bool goes_on = finish != Finish::kCallback;
      search->Finish(results);
      for (size_t i = results.finishes.size(); i < results.sequences.size(); ++i) {
        const Finish cut = next.tokens.empty() ? Finish::kLength : *finish;
        results.finishes.push_back(task.IsEnd(results.sequences[i].back()) ? Finish::kEndToken : cut);
      }
      results.reused_tokens += decoding->reused_tokens();
      return goes_on;
    }
    const Shape before = std::exchange(lengths, {});
    for (const int64_t source : next.sources) lengths.push_back(before[source] + 1);
    const int64_t length = std::ranges::max(lengths);
    FRIT_TRY(CheckLength(length, limit));
    StatusOr<Answers> following = decoding->Continue(next, search->Ask());
    if (absl::IsInvalidArgument(following.status())) {
      return Annotate(following.status(),
                      StrCat("the model fails on token ", length, ", which may be past its positions"));
    }
    FRIT_ASSIGN(answers, std::move(following));
  }
}

StatusOr<Results> Generator::DecodeInTurn(const Batch& batch, Task task, const TokenCallback& on_tokens,
                                          ThreadPool& pool) const {
  const size_t copies = task.settings.num_return_sequences;
  const auto among_all = [&](Span<const int64_t> own) {
    Tokens all(batch.prompts.size() * copies, kNoToken);
    std::ranges::copy(own, all.begin() + task.first_prompt * copies);
    return !on_tokens || on_tokens(all);
  };
  Results results;
  for (bool goes_on = true; task.first_prompt < batch.prompts.size(); ++task.first_prompt) {
    FRIT_ASSIGN(const Batch alone, batch.Alone(task.first_prompt));
    task.prompts = alone.prompts;
    task.sources = alone.sources;
    if (goes_on) {
      FRIT_ASSIGN(goes_on, Decode(alone, task, among_all, pool, results));
    } else {
      results.sequences.insert(results.sequences.end(), copies, alone.prompts[0]);
      results.finishes.resize(results.sequences.size(), Finish::kCallback);
      if (!results.scores.empty()) results.scores.resize(results.sequences.size());
    }
  }
  return results;
}

StatusOr<Results> Generator::Run(Tensors inputs, const Settings& settings, const TokenCallback& on_tokens,
                                 ThreadPool& pool) const {
  const auto began = std::chrono::steady_clock::now();
  const bool has_prompt = inputs.contains("decoder_input_ids") || (inputs.contains("input_ids") && !Takes("input_ids"));
  FRIT_ASSIGN(Batch batch, Read(std::move(inputs), settings));
  FRIT_TRY(batch.DropPadding(encoder_.has_value()));
  FRIT_TRY(Annotate(Encode(batch.context, pool), "the encoder"));
  // transformers does not count a prompt of its own making, as long as the model's positions last.
  const bool builds_prompt = !has_prompt && settings.is_whisper;
  if (builds_prompt) FRIT_TRY(PromptWhisper(batch, settings, pool));
  FRIT_ASSIGN(Task task, TaskFor(batch, settings, builds_prompt ? batch.tokens.shape()[1] : 0));
  task.began = began;
  if ((mixes_rows_ && !decoder_.signature.fixed_rows) ||
      (batch.has_padding() && !decoder_.shares_steps && !TakesPadding())) {
    return DecodeInTurn(batch, task, on_tokens, pool);
  }
  Results results;
  FRIT_TRY(Decode(batch, task, on_tokens, pool, results).status());
  return results;
}

StatusOr<Results> Generator::RunPadded(Tensors inputs, const Settings& settings, ThreadPool& pool) const {
  FRIT_ASSIGN(Batch batch, Read(std::move(inputs), settings));
  FRIT_REQUIRE(TakesPadding() || !batch.has_padding(),
               "a decoder needs attention_mask and position_ids for prompts with padding");
  FRIT_TRY(Annotate(Encode(batch.context, pool), "the encoder"));
  FRIT_ASSIGN(const Task task, TaskFor(batch, settings, 0));
  Results results;
  FRIT_TRY(Decode(batch, task, nullptr, pool, results).status());
  return results;
}

}  // namespace frit::generate
