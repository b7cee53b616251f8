#include "src/ops/transformer/choose_tokens.h"

#include <algorithm>

#include "src/ops/shape_context.h"

namespace frit {
namespace {

Status ChooseTokensShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireMinRank(kLogits, 2));
  const Dims& logits = context.shape(kLogits);
  if (context.contents(kChoiceRules) == nullptr) {
    context.SetRank(0, 3);
    return OkStatus();
  }
  const ChoiceRules rules = ChoiceRules::Read(*context.contents(kChoiceRules));
  FRIT_REQUIRE(Product(logits) == rules.rows * logits.back(), "the last position's logits have shape ",
               ToString(logits), ", expected [", rules.rows, ", 1, vocabulary]");
  context.SetShape(0, {context.shape(kQuestions)[0], Min(rules.candidates, logits.back()), 2});
  return OkStatus();
}

}  // namespace

ChoiceRules ChoiceRules::Read(const Tensor& tensor) {
  const auto* numbers = tensor.data<double>();
  const auto integer = [&](int i) { return static_cast<int64_t>(numbers[i]); };
  const auto real = [&](int i) { return static_cast<float>(numbers[i]); };
  return {integer(0), integer(1), integer(2) != 0, real(3), integer(4) != 0, real(5), integer(6), real(7), integer(8)};
}

Tensor ChoiceRules::ToTensor() const {
  const auto number = [](auto value) { return static_cast<double>(value); };
  return Tensor::Vector<double>({number(rows), number(candidates), number(normalizes), repetition_penalty,
                                 number(samples), temperature, number(top_k), top_p,
                                 number(std::clamp<int64_t>(min_tokens_to_keep, 1, kMaxChosenVocabulary))});
}

const OpDef& ChooseTokensOp() {
  static OpRegistry registry;
  static const OpDef& definition = registry.Define("frit.ChooseTokens")
                                       .Input("logits", kFloatTypes)
                                       .Input("questions", kInt64)
                                       .PlanInput("rules", kFloat64)
                                       .Output("candidates", kFloat32)
                                       .Shapes(ChooseTokensShapes);
  return definition;
}

}  // namespace frit
