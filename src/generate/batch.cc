#include "src/generate/batch.h"

#include <algorithm>

namespace frit::generate {
namespace {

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

// Each row of `tokens`, without the padding that `mask` shows if that is defined.
std::vector<Tokens> RowsOf(const Tensor& tokens, const Tensor& mask) {
  std::vector<Tokens> rows(tokens.shape()[0]);
  for (int64_t i = 0; i < tokens.count(); ++i) {
    if (mask.defined() && mask.data<int64_t>()[i] == 0) continue;
    rows[i / tokens.shape()[1]].push_back(tokens.data<int64_t>()[i]);
  }
  return rows;
}

}  // namespace

StatusOr<Tensor> Filled(Shape shape, int64_t value) {
  FRIT_ASSIGN(Tensor tensor, Tensor::Allocate(kInt64, std::move(shape)));
  std::fill_n(tensor.mutable_data<int64_t>(), tensor.count(), value);
  return tensor;
}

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

StatusOr<Batch> Batch::Of(const Tensor& tokens, const Tensor& mask, Tensors context,
                          std::optional<int64_t> vocabulary) {
  Batch batch = {.context = std::move(context)};
  FRIT_ASSIGN(batch.tokens, AsIntegerMatrix(tokens, "the prompt"));
  FRIT_ASSIGN(batch.mask, mask.defined() ? AsIntegerMatrix(mask, "the prompt's mask") : Filled(tokens.shape(), 1));
  FRIT_TRY(CheckMask(batch.tokens, batch.mask));
  for (const int64_t token : batch.tokens.values<int64_t>()) FRIT_TRY(CheckToken(token, vocabulary));
  batch.sources = batch.prompts = RowsOf(batch.tokens, {});
  return batch;
}

Status Batch::DropPadding(bool has_encoder) {
  for (size_t row = 0; row < prompts.size(); ++row) {
    FRIT_REQUIRE(mask.data<int64_t>()[(row + 1) * mask.shape()[1] - 1] == 1, "prompt ", row,
                 " ends in padding; pad prompts on the left");
  }
  prompts = RowsOf(tokens, mask);
  sources = has_encoder ? std::vector<Tokens>() : prompts;
  if (context.contains("input_ids")) {
    FRIT_TRY(PadSourceOnTheRight(context));
    FRIT_ASSIGN(const Tensor source, AsIntegerMatrix(context["input_ids"], "input_ids"));
    sources = RowsOf(source, context.contains("attention_mask") ? context["attention_mask"] : Tensor());
  }
  sources.resize(prompts.size());
  return OkStatus();
}

Status Batch::ReplacePrompts(std::vector<Tokens> replacements) {
  prompts = std::move(replacements);
  Tokens all;
  for (const Tokens& prompt : prompts) std::ranges::copy(prompt, std::back_inserter(all));
  tokens = Tensor::Of<int64_t>({std::ssize(prompts), std::ssize(prompts[0])}, all);
  FRIT_ASSIGN(mask, Filled(tokens.shape(), 1));
  return OkStatus();
}

bool Batch::has_padding() const { return std::ranges::count(mask.values<int64_t>(), 0) > 0; }

StatusOr<Batch> Batch::Alone(int64_t row) const {
  Batch alone = {.sources = {sources[row]}, .context = context};
  FRIT_TRY(alone.ReplacePrompts({prompts[row]}));
  for (auto& [name, tensor] : alone.context) {
    if (tensor.rank() == 0 || tensor.shape()[0] != std::ssize(prompts)) continue;
    FRIT_ASSIGN(tensor, TakeRows(tensor, 0, {row}));
  }
  return alone;
}

}  // namespace frit::generate
