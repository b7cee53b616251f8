#include "contrib_ops/longformer_attention.h"

#include "contrib_ops/attention_parts.h"
#include "contrib_ops/families.h"

namespace frit::contrib {
namespace {

enum Input : uint8_t { kX, kWeight, kLocalBias, kPadding, kGlobalWeight, kGlobalBias, kIsGlobal };

// One of the two projections, with its weights as [width, 3 * width] or as [3, width, width].
Value* Project(Builder& b, Value* x, Value* weight, Value* bias) {
  if (weight->rank() == 3) weight = MergeLastAxes(b, b.Transpose(weight, {1, 0, 2}));
  return b.Op("Add", {b.Op("MatMul", {x, weight}), bias});
}

StatusOr<Values> LowerLongformerAttention(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * x, InputOfRank(b, node, kX, 3));
  FRIT_ASSIGN(const size_t weight_rank, InputRank(node, kWeight, {2, 3}));
  FRIT_TRY(InputRank(node, kGlobalWeight, {weight_rank}).status());
  Value* local_bias = node.input(kLocalBias);
  Value* global_bias = node.input(kGlobalBias);
  if (weight_rank == 3) {
    // Here bias also holds those of the global K and V.
    Value* local_width = b.Op("Mul", {b.Extent(x, 2), b.Int(3)});
    global_bias = Concat(b, {global_bias, b.Op("Slice", {local_bias, local_width, b.Extent(local_bias, 0)})});
    local_bias = Prefix(b, local_bias, 0, local_width);
  }

  FRIT_ASSIGN(Value * y, AttendInWindows(b, node,
                                         {Project(b, x, node.input(kWeight), local_bias),
                                          Project(b, x, node.input(kGlobalWeight), global_bias), node.input(kPadding),
                                          node.input(kIsGlobal)}));
  return Values{y};
}

}  // namespace

// Every token attends both ways, and takes the result that its flag selects.
StatusOr<Value*> AttendInWindows(Builder& b, const Node& node, const LongformerOperands& operands) {
  const int64_t window = node.attributes.GetInt("window");
  FRIT_REQUIRE(window > 0, "window is ", window, ", but must be positive");
  const auto attend = [&](Value* packed, Value* mask) -> StatusOr<Value*> {
    FRIT_ASSIGN(AttentionCall call, StartCall(node));
    FRIT_TRY(UsePackedProjection(node, packed, KnownExtent(packed, 2), call));
    call.bias = b.Unsqueeze(operands.padding, {1, 2});
    call.mask = mask;
    return Attend(b, call);
  };
  Value* is_global = b.Cast(operands.is_global, kBool);
  Value* positions = Positions(b, b.Extent(operands.local, 1));
  Value* distance = b.Op("Abs", {b.Op("Sub", {positions, b.Unsqueeze(positions, {1})})});
  Value* visible = b.Op("Or", {b.Op("LessOrEqual", {distance, b.Int(window)}), b.Unsqueeze(is_global, {1, 2})});
  FRIT_ASSIGN(Value * local, attend(operands.local, visible));
  FRIT_ASSIGN(Value * global, attend(operands.global, nullptr));

  Value* zero = b.Scalar(0, operands.local);
  Value* is_padding = b.Unsqueeze(b.Op("Less", {operands.padding, zero}), {2});
  return b.Op("Where", {is_padding, zero, b.Op("Where", {b.Unsqueeze(is_global, {2}), global, local})});
}

void DefineLongformerAttention(OpRegistry& ops) {
  DefineAttentionOp(ops, "com.microsoft.LongformerAttention")
      .Input("input", kFloatTypes)
      .Input("weight", SameAs(0))
      .Input("bias", SameAs(0))
      .Input("mask", SameAs(0))
      .Input("global_weight", SameAs(0))
      .Input("global_bias", SameAs(0))
      .Input("global", kInt32)
      .Output("output")
      .RequiredAttr("window", AttributeType::kInt)
      .Decompose(LowerLongformerAttention);
}

}  // namespace frit::contrib
