#include "src/ops/deferred.h"

#include <algorithm>

#include "src/ops/families.h"
#include "src/ops/shape_context.h"

namespace frit {
namespace {

// Beside the attributes of the original node.
constexpr std::string_view kOperator = "frit.operator";
constexpr std::string_view kResultTypes = "frit.result_types";

Status DeferredTypes(ShapeContext& context) {
  for (size_t i = 0; i < context.output_count(); ++i) {
    context.output(i).dtype = DataTypeFromCode(context.attributes().GetInts(kResultTypes)[i]).value_or(kUndefined);
  }
  return OkStatus();
}

void DropSameResults(const Node& original, const Values& results) {
  Node* node = results[0]->producer();
  for (size_t i = 0; node != nullptr && i < results.size(); ++i) {
    if (original.output(i) == nullptr) Graph::DropResult(node, i);
  }
}

}  // namespace

bool NeedsMoreShapes(const Node& node, const Status& failure) {
  return std::ranges::any_of(node.inputs(), [&](const Value* input) {
    if (input == nullptr || input->fact.kind != Kind::kTensor) return false;
    return !input->has_shape() || (absl::IsFailedPrecondition(failure) && !ToShape(input->shape()));
  });
}

Values Defer(Builder& builder, const Node& node) {
  Shape types;
  for (const Value* output : node.outputs()) {
    types.push_back(static_cast<int64_t>(output == nullptr ? kUndefined : output->dtype()));
  }
  Attributes attributes = node.attributes;
  attributes.Set(kOperator, std::string(node.op()));
  attributes.Set(kResultTypes, types);
  Values results =
      builder.MultiOp("frit.Deferred", node.inputs(), static_cast<int>(types.size()), std::move(attributes));
  DropSameResults(node, results);
  return results;
}

Values Resume(Builder& builder, const Node& deferred, const Values& inputs) {
  Attributes attributes = deferred.attributes;
  attributes.Erase(kOperator);
  attributes.Erase(kResultTypes);
  Values results = builder.MultiOp(deferred.attributes.GetString(kOperator), inputs,
                                   static_cast<int>(deferred.outputs().size()), std::move(attributes));
  DropSameResults(deferred, results);
  return results;
}

void ops::DefineDeferred(OpRegistry& ops) {
  ops.Define("frit.Deferred")
      .Input("inputs...")
      .Output("outputs...", kAllTypes)
      .OptionalAttr("...", AttributeType::kTensor)
      .Is(Trait::kSelfSized)
      .Types(DeferredTypes)
      .Internal();
}

}  // namespace frit
