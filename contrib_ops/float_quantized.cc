#include <array>

#include "contrib_ops/families.h"
#include "src/ops/deferred.h"

// Products with weights [columns, depth] in 8-bit or 4-bit floats, and a scale for each block of a row. Constant
// weights are expanded at load.
namespace frit::contrib {
namespace {

// The product of the node's input `x` with levels [columns, depth] and their scales [columns, blocks], both float32.
StatusOr<Values> MultiplyScaled(Builder& b, const Node& node, Value* x, Value* levels, Value* scales, Value* bias) {
  const int64_t block_size = node.attributes.GetInt("block_size");
  FRIT_REQUIRE(block_size > 0 && block_size <= INT32_MAX, "block_size is ", block_size,
               ", but must be positive and fit 32 bits");
  const Dim columns = KnownExtent(levels, 0), depth = KnownExtent(levels, 1);
  if (!columns.is_constant() || !depth.is_constant()) return NeedsShapeOf("B");
  FRIT_REQUIRE(depth.value() > 0, "B has no columns");
  const int64_t blocks = CeilDiv(depth.value(), block_size);
  FRIT_TRY(CheckInputShape(node, 2, {columns, blocks}));
  Value* padded = PadLastAxis(b, levels, b.Ints({blocks * std::min(block_size, depth.value())}), 0);
  Value* weights = MergeLastAxes(b, b.Op("Mul", {SplitLastAxis(b, padded, blocks), b.Unsqueeze(scales, {2})}));
  weights = b.Cast(b.Slice(weights, 1, 0, depth.value()), x->dtype());
  return Values{b.Op("frit.Linear", {x, weights, bias}, {{"transposed", 1}})};
}

StatusOr<Values> LowerFloat8Product(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * levels, InputOfRank(b, node, 1, 2));
  Value* x = node.input(0);
  if (node.input(3) != nullptr) {
    Value* scale = b.Reshape(node.input(3), {1});
    Value* rounded = b.Cast(b.Op("Div", {b.Cast(x, kFloat32), scale}), kFloat8E4M3FN);
    x = b.Cast(b.Op("Mul", {b.Cast(rounded, kFloat32), scale}), x->dtype());
  }
  return MultiplyScaled(b, node, x, b.Cast(levels, kFloat32), node.input(2), node.input(4));
}

// [256, 2]: the two E2M1 numbers in each byte. The first is in its low half.
Tensor Float4Pairs() {
  constexpr std::array<float, 16> kLevels = {0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6};
  std::vector<float> pairs;
  for (const float second : kLevels) {
    for (const float first : kLevels) pairs.insert(pairs.end(), {first, second});
  }
  return Tensor::Of<float>({256, 2}, pairs);
}

// NVFP4. The blocks' scales are the bits of E4M3 numbers, and one more scale covers them all.
StatusOr<Values> LowerFloat4Product(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * packed, InputOfRank(b, node, 1, 2));
  Value* levels = MergeLastAxes(b, Gather(b, b.Constant(Float4Pairs()), b.Cast(packed, kInt32)));
  Value* scales = b.Cast(b.Op("BitCast", {node.input(2)}, {{"to", static_cast<int>(kFloat8E4M3FN)}}), kFloat32);
  scales = b.Op("Mul", {scales, b.Reshape(node.input(3), {1})});
  return MultiplyScaled(b, node, node.input(0), levels, scales, node.input(5));
}

}  // namespace

void DefineFloatQuantized(OpRegistry& ops) {
  ops.Define("com.microsoft.MatMulBlockQuantizedFp8Weight")
      .Input("A", kFloat32 | kHalfTypes)
      .Input("B", kFloat8E4M3FN)
      .Input("b_scale", kFloat32)
      .Input("a_scale?", kFloat32)
      .Input("bias?", SameAs(0))
      .Output("Y")
      .Attr("block_size", 128)
      .Decompose(LowerFloat8Product);

  ops.Define("com.microsoft.MatMulBlockQuantizedFp4Weight")
      .Input("A", kFloat32 | kHalfTypes)
      .Input("B", kUint8)
      .Input("weight_scale", kUint8)
      .Input("weight_scale_2", kFloat32)
      .Input("input_scale?", kFloat32)
      .Input("bias?", SameAs(0))
      .Output("Y")
      .Attr("block_size", 16)
      .Decompose(LowerFloat4Product);
}

}  // namespace frit::contrib
