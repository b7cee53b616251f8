#include "src/generate/generator.h"

#include <algorithm>
#include <limits>

#include "src/generate/decoding.h"
#include "src/generate/whisper_prompt.h"

namespace frit::generate {
namespace {

// As in Hugging Face.
constexpr int64_t kDefaultNewTokens = 20;

// Undefined if there is no such input.
Tensor Take(Tensors& inputs, std::string_view name) {
  const auto found = inputs.find(name);
  return found != inputs.end() ? std::move(inputs.extract(found).mapped()) : Tensor();
}

StatusOr<Tensor> Filled(Shape shape, int64_t value) {
  FRIT_ASSIGN(Tensor tensor, Tensor::Allocate(kInt64, std::move(shape)));
  std::fill_n(tensor.mutable_data<int64_t>(), tensor.count(), value);
  return tensor;
}

// A copy, as int64.
StatusOr<Tensor> AsIntegerMatrix(const Tensor& tensor, std::string_view what) {
  FRIT_REQUIRE((kIntegerTypes | kBool).contains(tensor.dtype()) && tensor.rank() == 2 && tensor.count() > 0, what,
               " is ", tensor.dtype(), ToString(tensor.shape()),
               ", expected integers of shape [batch, length], and at least one");
  return tensor.dtype() == kInt64 ? tensor.Clone() : tensor.To(kInt64);
}

Status CheckMask(const Tensor& tokens, const Tensor& mask) {
  FRIT_REQUIRE(mask.shape() == tokens.shape(), "the tokens have shape ", ToString(tokens.shape()),
               ", but their mask has shape ", ToString(mask.shape()));
  for (const int64_t flag : mask.values<int64_t>()) {
    FRIT_REQUIRE(flag == 0 || flag == 1, "the attention mask holds ", flag, ", expected 0 or 1");
  }
  return OkStatus();
}

// An encoder counts positions from its first column, so padding on the left would shift its tokens.
Status PadSourceOnTheRight(Tensors& inputs) {
  if (!inputs.contains("input_ids")) return OkStatus();
  FRIT_ASSIGN(Tensor tokens, AsIntegerMatrix(inputs["input_ids"], "input_ids"));
  FRIT_TRY(CheckToken(std::ranges::min(tokens.values<int64_t>()), std::nullopt));
  if (!inputs.contains("attention_mask")) return OkStatus();
  FRIT_ASSIGN(Tensor mask, AsIntegerMatrix(inputs["attention_mask"], "attention_mask"));
  FRIT_TRY(CheckMask(tokens, mask));
  const int64_t length = mask.shape()[1];
  for (int64_t start = 0; start < mask.count(); start += length) {
    int64_t* flags = mask.mutable_data<int64_t>() + start;
    const int64_t padding = std::find(flags, flags + length, 1) - flags;
    for (int64_t* row : {flags, tokens.mutable_data<int64_t>() + start}) std::rotate(row, row + padding, row + length);
  }
  inputs["input_ids"] = tokens;
  inputs["attention_mask"] = mask;
  return OkStatus();
}

// An encoder's inputs go by two sets of names, and its mask may be left out.
Status CompleteEncoderInputs(Tensors& context) {
  for (const std::string name : {"input_ids", "attention_mask"}) {
    if (context.contains(name)) context.emplace("encoder_" + name, context[name]);
  }
  for (const char* name : {"encoder_input_ids", "encoder_hidden_states"}) {
    if (context.contains("encoder_attention_mask") || !context.contains(name) || context[name].rank() < 2) continue;
    FRIT_ASSIGN(context["encoder_attention_mask"], Filled({context[name].shape()[0], context[name].shape()[1]}, 1));
    context.emplace("attention_mask", context["encoder_attention_mask"]);
  }
  return OkStatus();
}

StatusOr<std::vector<Tokens>> ReadPrompts(const Tensor& tokens, const Tensor& mask, std::optional<int64_t> vocabulary,
                                          bool keep_padding) {
  FRIT_TRY(CheckMask(tokens, mask));
  const int64_t length = tokens.shape()[1];
  std::vector<Tokens> prompts(tokens.shape()[0]);
  for (int64_t i = 0; i < tokens.count(); ++i) {
    const int64_t token = tokens.data<int64_t>()[i];
    const int64_t flag = mask.data<int64_t>()[i];
    FRIT_TRY(CheckToken(token, vocabulary));
    FRIT_REQUIRE(flag == 1 || (i + 1) % length != 0 || keep_padding, "prompt ", i / length,
                 " ends in padding; pad prompts on the left");
    if (flag == 1 || keep_padding) prompts[i / length].push_back(token);
  }
  return prompts;
}

// Each row of an encoder's tokens, without its padding.
StatusOr<std::vector<Tokens>> ReadSources(const Tensors& inputs, size_t rows) {
  std::vector<Tokens> sources(rows);
  if (!inputs.contains("input_ids")) return sources;
  FRIT_ASSIGN(const Tensor tokens, AsIntegerMatrix(inputs.at("input_ids"), "input_ids"));
  const auto mask = inputs.find("attention_mask");
  const int64_t length = tokens.shape()[1];
  for (int64_t i = 0; i < std::min<int64_t>(tokens.count(), rows * length); ++i) {
    const bool is_padding = mask != inputs.end() && mask->second.data<int64_t>()[i] == 0;
    if (!is_padding) sources[i / length].push_back(tokens.data<int64_t>()[i]);
  }
  return sources;
}

Status CheckLength(int64_t length, std::optional<int64_t> limit) {
  FRIT_REQUIRE(length <= limit.value_or(length), "the model has ", *limit, " positions, but generating needs ", length,
               "; shorten the prompt or ask for fewer new tokens");
  return OkStatus();
}

}  // namespace

struct Generator::Batch {
  // One prompt without its padding.
  StatusOr<Batch> Alone(int64_t row) const {
    const Shape shape = {1, std::ssize(prompts[row])};
    Batch alone = {Tensor::Of<int64_t>(shape, prompts[row]), {}, {prompts[row]}, context};
    FRIT_ASSIGN(alone.mask, Filled(shape, 1));
    for (auto& [name, tensor] : alone.context) {
      if (tensor.rank() == 0 || tensor.shape()[0] != std::ssize(prompts)) continue;
      FRIT_ASSIGN(tensor, TakeRows(tensor, 0, {row}));
    }
    return alone;
  }

  Tensor tokens, mask;
  std::vector<Tokens> prompts;
  Tensors context;
  std::vector<Tokens> sources;
  bool prompts_are_built = false;  // As Whisper's.
};

StatusOr<Generator> Generator::Compile(Graphs graphs, const CompileContext& context) {
  Generator generator;
  generator.needs_full_rows_ = graphs.needs_full_rows;
  FRIT_ASSIGN(generator.decoder_, Decoder::Compile(std::move(graphs.decoder), nullptr, context));
  if (graphs.first != nullptr) {
    FRIT_ASSIGN(generator.first_, Decoder::Compile(std::move(graphs.first), &generator.decoder_, context));
  }
  if (graphs.encoder != nullptr) {
    FRIT_ASSIGN(generator.encoder_, Network::Compile(std::move(graphs.encoder), context));
  }
  return generator;
}

size_t Generator::weight_bytes() const {
  return decoder_.weight_bytes() + (first_ ? first_->weight_bytes() : 0) + (encoder_ ? encoder_->weight_bytes() : 0);
}

bool Generator::Takes(std::string_view name) const {
  const auto takes = [&](std::string_view input) {
    return (encoder_ && FindInput(encoder_->graph(), input) != nullptr) ||
           std::ranges::count(decoder_.signature.context, input) > 0 ||
           (first_ && std::ranges::count(first_->signature.context, input) > 0);
  };
  return takes(name) || takes(StrCat("encoder_", name));
}

// Without position ids, padding would shift the tokens that follow it.
bool Generator::TakesPadding() const {
  const auto takes = [](const Signature& signature) { return !signature.mask.empty() && !signature.positions.empty(); };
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

StatusOr<Generator::Batch> Generator::ReadBatch(Tensors inputs, const Settings& settings, ThreadPool& pool) const {
  const bool plain_names = !inputs.contains("decoder_input_ids") && !Takes("input_ids");
  Batch batch = {Take(inputs, plain_names ? "input_ids" : "decoder_input_ids")};
  batch.mask = Take(inputs, plain_names && batch.tokens.defined() ? "attention_mask" : "decoder_attention_mask");
  for (const auto& [name, tensor] : inputs) {
    FRIT_REQUIRE(Takes(name) || name == "attention_mask", "the model has no use for the input '", name, "'");
    FRIT_REQUIRE((kNumberTypes | kBool).contains(tensor.dtype()), "input '", name, "' is not a tensor of numbers");
  }
  const bool has_prompt = batch.tokens.defined();
  if (!has_prompt) {
    FRIT_REQUIRE(!inputs.empty() && inputs.begin()->second.rank() > 0, "there is no prompt: give input_ids",
                 encoder_ ? ", or whatever else the encoder takes" : "");
    std::optional<int64_t> start = settings.decoder_start_token_id;
    if (!start && !settings.bos_token_id.empty()) start = settings.bos_token_id[0];
    FRIT_REQUIRE(start, "the decoder has no first token: give decoder_input_ids, or set decoder_start_token_id");
    FRIT_ASSIGN(batch.tokens, Filled({inputs.begin()->second.shape()[0], 1}, *start));
  }
  FRIT_ASSIGN(batch.tokens, AsIntegerMatrix(batch.tokens, "the prompt"));
  FRIT_ASSIGN(batch.mask, batch.mask.defined() ? AsIntegerMatrix(batch.mask, "the prompt's mask")
                                               : Filled(batch.tokens.shape(), 1));
  FRIT_ASSIGN(batch.prompts, ReadPrompts(batch.tokens, batch.mask, decoder_.vocabulary, settings.as_onnx_runtime));
  batch.sources = batch.prompts;
  if (!settings.as_onnx_runtime && (encoder_ || inputs.contains("input_ids"))) {
    FRIT_TRY(PadSourceOnTheRight(inputs));
    FRIT_ASSIGN(batch.sources, ReadSources(inputs, batch.prompts.size()));
  }
  FRIT_TRY(Annotate(Encode(inputs, pool), "the encoder"));
  batch.context = std::move(inputs);
  if (!has_prompt && settings.is_whisper) FRIT_TRY(PromptWhisper(batch, settings, pool));
  return batch;
}

Status Generator::PromptWhisper(Batch& batch, const Settings& settings, ThreadPool& pool) const {
  const auto detect = [&](const Tokens& languages) { return Likeliest(batch, languages, pool); };
  FRIT_ASSIGN(batch.prompts, WhisperPrompts(settings, batch.prompts[0][0], batch.prompts.size(), detect));
  Tokens all;
  for (const Tokens& prompt : batch.prompts) {
    FRIT_REQUIRE(prompt.size() == batch.prompts[0].size(), "lang_to_id holds a token that is no language");
    std::ranges::copy(prompt, std::back_inserter(all));
  }
  for (const int64_t token : all) FRIT_TRY(Annotate(CheckToken(token, decoder_.vocabulary), "Whisper's prompt"));
  batch.tokens = Tensor::Of<int64_t>({std::ssize(batch.prompts), std::ssize(batch.prompts[0])}, all);
  FRIT_ASSIGN(batch.mask, Filled(batch.tokens.shape(), 1));
  batch.prompts_are_built = true;
  return OkStatus();
}

StatusOr<Tokens> Generator::Likeliest(const Batch& batch, const Tokens& choices, ThreadPool& pool) const {
  const Edit ban_others = [&](Span<float> scores) {
    const std::vector<float> before(scores.begin(), scores.end());
    std::ranges::fill(scores, -std::numeric_limits<float>::infinity());
    for (const int64_t token : choices) {
      if (token >= 0 && token < scores.size()) scores[token] = before[token];
    }
  };
  Questions questions;
  for (int64_t row = 0; row < batch.prompts.size(); ++row) questions.each.push_back({row, ban_others});
  Decoding decoding(decoder_, batch.tokens, batch.mask, batch.context, pool);
  FRIT_ASSIGN(const Answers answers, decoding.Begin(first_ ? &*first_ : nullptr, std::move(questions)));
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
  int64_t length = std::ssize(*std::ranges::max_element(batch.prompts, {}, &Tokens::size));
  // The last token is never run. With an end token, the sequence may stop short of the limit.
  const bool may_stop = !settings.eos_token_id.empty() || settings.max_time;
  const int64_t certain = may_stop ? std::min(task.min_new_tokens, task.max_new_tokens) : task.max_new_tokens;
  FRIT_TRY(CheckLength(length + std::max<int64_t>(certain - 1, 0), limit));

  const std::unique_ptr<Search> search =
      settings.num_beams > 1 || settings.observe_beams ? MakeBeamSearch(task) : MakeIndependentSearch(task);
  Decoding decoding(decoder_, batch.tokens, batch.mask, batch.context, pool);
  FRIT_ASSIGN(Answers answers, decoding.Begin(first_ ? &*first_ : nullptr, search->Ask()));
  bool goes_on = true;
  while (true) {
    FRIT_ASSIGN(const Continuation next, search->Advance(answers));
    goes_on = !on_tokens || on_tokens(search->Newest());
    if (!goes_on || next.tokens.empty() || task.IsOutOfTime()) break;
    FRIT_TRY(CheckLength(++length, limit));
    StatusOr<Answers> following = decoding.Continue(next, search->Ask());
    FRIT_TRY(
        Annotate(following.status(), StrCat("the model fails on token ", length, ", which may be past its positions")));
    answers = *std::move(following);
  }
  search->Finish(results);
  for (size_t i = results.finishes.size(); i < results.sequences.size(); ++i) {
    const Finish unended = !goes_on ? Finish::kCallback : task.IsOutOfTime() ? Finish::kTime : Finish::kLength;
    results.finishes.push_back(task.IsEnd(results.sequences[i].back()) ? Finish::kEndToken : unended);
  }
  return goes_on;
}

StatusOr<Results> Generator::Run(Tensors inputs, const Settings& settings, const TokenCallback& on_tokens,
                                 ThreadPool& pool) const {
  const auto began = std::chrono::steady_clock::now();
  FRIT_TRY(settings.Check(decoder_.vocabulary));
  FRIT_ASSIGN(const Batch batch, ReadBatch(std::move(inputs), settings, pool));
  const int64_t length = batch.tokens.shape()[1];
  std::optional<int64_t> max_length = settings.max_length;
  // transformers does not count a prompt of its own making, as long as the model's positions last.
  if (max_length && batch.prompts_are_built) {
    max_length = std::min(*max_length + length, settings.positions.value_or(INT64_MAX));
  }
  Task task = {settings,
               batch.prompts,
               0,
               settings.min_new_tokens.value_or(settings.min_length.value_or(0) - length),
               settings.max_new_tokens.value_or(max_length ? *max_length - length : kDefaultNewTokens),
               batch.sources,
               began};
  FRIT_REQUIRE(task.max_new_tokens > 0, "max_length is ", *max_length, ", but the prompt alone has ", length,
               " tokens");
  Results results;
  if (TakesPadding() || std::ranges::count(batch.mask.values<int64_t>(), 0) == 0) {
    FRIT_TRY(Decode(batch, task, on_tokens, pool, results).status());
    return results;
  }

  FRIT_REQUIRE(!settings.as_onnx_runtime, "a decoder needs attention_mask and position_ids for prompts with padding");
  const size_t copies = settings.num_return_sequences;
  const auto among_all = [&](Span<const int64_t> own) {
    Tokens all(batch.prompts.size() * copies, kNoToken);
    std::ranges::copy(own, all.begin() + task.first_prompt * copies);
    return !on_tokens || on_tokens(all);
  };
  for (bool goes_on = true; task.first_prompt < batch.prompts.size(); ++task.first_prompt) {
    FRIT_ASSIGN(const Batch alone, batch.Alone(task.first_prompt));
    task.prompts = alone.prompts;
    if (goes_on) {
      FRIT_ASSIGN(goes_on, Decode(alone, task, among_all, pool, results));
    } else {
      results.sequences.insert(results.sequences.end(), copies, alone.prompts[0]);
      if (!results.scores.empty()) results.scores.resize(results.sequences.size());
    }
  }
  return results;
}

}  // namespace frit::generate
