#include "src/ops/math/block_quantized.h"

#include <algorithm>
#include <array>

#include "contrib_ops/families.h"

// Tensors of small integers with a scale and a zero point per block.
namespace frit::contrib {
namespace {

enum MatMulInput : uint8_t { kA, kPacked, kScales, kZeroPoints, kBlockOfColumn, kProductBias };

constexpr int64_t kInt8Accuracy = 4;

// An input under this shape, whichever shape of the same size the file gives it. Null if it is left out.
StatusOr<Value*> InputAs(Builder& b, const Node& node, MatMulInput index, const Shape& shape) {
  Value* input = node.input(index);
  if (input == nullptr) return nullptr;
  // Compared exactly when it is an integer, since the other product may have overflowed.
  const Dim count = input->has_shape() ? Product(input->shape()) : Dim::Unknown();
  FRIT_REQUIRE(!count.is_constant() || count == Product(ToDims(shape)), "input '", node.def().input(index)->name,
               "' has shape ", ToString(input->shape()), ", but K, N, bits and block_size call for ", ToString(shape));
  return b.Reshape(input, shape);
}

// [columns, blocks], in A's type. In bytes, each row of them is packed and padded to a whole byte.
StatusOr<Value*> ZeroPoints(Builder& b, const Node& node, const BlockFormat& format, int64_t columns, int64_t blocks) {
  if (node.input(kZeroPoints) == nullptr) return nullptr;
  const bool packed = node.input(kZeroPoints)->dtype() == kUint8;
  FRIT_ASSIGN(Value * zero_points,
              InputAs(b, node, kZeroPoints, {columns, packed ? CeilDiv(blocks, format.per_byte()) : blocks}));
  if (packed) zero_points = b.Slice(UnpackLevels(b, zero_points, format), 1, 0, blocks);
  return b.Cast(zero_points, node.input(kA)->dtype());
}

StatusOr<Values> LowerMatMulNBits(Builder& b, const Node& node) {
  if (node.attributes.GetBool("weight_prepacked")) {
    return Unsupported("weights prepacked for a device are not supported: save the model with weight_prepacked=0");
  }
  FRIT_ASSIGN(const BlockFormat format, BlockFormat::Read(node.attributes));
  const int64_t depth = node.attributes.GetInt("K");
  const int64_t columns = node.attributes.GetInt("N");
  FRIT_REQUIRE(depth > 0 && columns > 0, "K and N must be positive, but are ", depth, " and ", columns);
  const int64_t blocks = format.blocks(depth);
  FRIT_ASSIGN(Value * packed, InputAs(b, node, kPacked, {columns, blocks, format.block_bytes()}));
  FRIT_ASSIGN(Value * scales, InputAs(b, node, kScales, {columns, blocks}));
  FRIT_ASSIGN(Value * zero_points, ZeroPoints(b, node, format, columns, blocks));
  if (node.input(kBlockOfColumn) == nullptr) {
    return Values{b.Op("frit.BlockQuantizedLinear",
                       {node.input(kA), packed, scales, zero_points, node.input(kProductBias)},
                       {{"depth", depth},
                        {"bits", format.bits},
                        {"block_size", format.block_size},
                        {"int8_activations", node.attributes.GetInt("accuracy_level") == kInt8Accuracy}})};
  }

  // With a block's weights scattered over the row, they are expanded.
  Value* block_of = b.Slice(node.input(kBlockOfColumn), 0, 0, depth);
  Value* levels = b.Slice(MergeLastAxes(b, UnpackLevels(b, packed, format)), 1, 0, depth);
  zero_points = zero_points != nullptr ? Gather(b, zero_points, block_of, 1) : b.Int(format.default_zero_point());
  Value* weight = Dequantize(b, levels, Gather(b, scales, block_of, 1), zero_points);
  return Values{b.Op("frit.Linear", {node.input(kA), weight, node.input(kProductBias)}, {{"transposed", 1}})};
}

// What each code of bitsandbytes' two 4-bit formats stands for, as a share of its block's largest magnitude.
constexpr std::array<float, 16> kFp4 = {0, 1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
                                        0, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
constexpr std::array<float, 16> kNf4 = {
    -1,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1};

// [256, 2]: the two weights in each byte. The first is in its high half.
Tensor PairsOf(const std::array<float, 16>& codebook) {
  std::vector<float> pairs;
  for (const float first : codebook) {
    for (const float second : codebook) pairs.insert(pairs.end(), {first, second});
  }
  return Tensor::Of<float>({256, 2}, pairs);
}

// Blocks run through the flattened weights, across the ends of their rows. Constant weights are expanded at load.
StatusOr<Values> LowerMatMulBnb4(Builder& b, const Node& node) {
  const Attributes& attributes = node.attributes;
  const int64_t depth = attributes.GetInt("K"), columns = attributes.GetInt("N");
  const int64_t block_size = attributes.GetInt("block_size"), type = attributes.GetInt("quant_type");
  FRIT_REQUIRE(type == 0 || type == 1, "quant_type is ", type, ", but must be 0 (FP4) or 1 (NF4)");
  FRIT_REQUIRE(depth > 0 && columns > 0, "K and N must be positive, but are ", depth, " and ", columns);
  FRIT_TRY(CheckedByteSize({depth, columns}, sizeof(float)).status());
  FRIT_TRY(BlockFormat::Read({{"bits", 4}, {"block_size", block_size}}).status());
  const int64_t count = depth * columns, bytes = CeilDiv(count, 2), blocks = (count - 1) / block_size + 1;
  FRIT_ASSIGN(Value * packed, InputAs(b, node, kPacked, {bytes}));
  FRIT_ASSIGN(Value * scales, InputAs(b, node, kScales, {blocks, 1}));

  const int64_t block_bytes = std::min(block_size / 2, bytes);
  Value* padded = PadLastAxis(b, packed, b.Ints({blocks * block_bytes}), 0);
  Value* shares = Gather(b, b.Constant(PairsOf(type == 0 ? kFp4 : kNf4)), b.Cast(padded, kInt32));
  Value* weights =
      b.Cast(b.Op("Mul", {b.Reshape(shares, {blocks, 2 * block_bytes}), b.Cast(scales, kFloat32)}), scales->dtype());
  weights = b.Reshape(b.Slice(b.Reshape(weights, {-1}), 0, 0, count), {columns, depth});
  return Values{b.Op("frit.Linear", {node.input(kA), weights}, {{"transposed", attributes.GetBool("transB")}})};
}

// Only the gathered entries are dequantised, so a large table stays small.
StatusOr<Values> LowerGatherBlockQuantized(Builder& b, const Node& node) {
  FRIT_ASSIGN(const BlockFormat format, BlockFormat::Read(node.attributes));
  FRIT_ASSIGN(const size_t rank, InputRank(node, 0));
  FRIT_ASSIGN(const int gather_axis, NormalizeAxis(node.attributes.GetInt("gather_axis"), rank));
  FRIT_ASSIGN(const int block_axis, NormalizeAxis(node.attributes.GetInt("quantize_axis"), rank));
  Value* data = node.input(0);
  const bool in_bytes = data->dtype() == kUint8;
  const bool packed = in_bytes && format.bits < 8;
  FRIT_REQUIRE(!packed || (gather_axis == 0 && block_axis > 0 && block_axis + 1 == rank),
               "packed uint8 data must be gathered along its first axis and quantized along its last");
  Dims per_block = data->shape();
  per_block[block_axis] = CeilDiv(per_block[block_axis] * (packed ? format.per_byte() : 1), format.block_size);
  FRIT_TRY(CheckInputShape(node, 2, per_block));
  if (packed) per_block.back() = CeilDiv(per_block.back(), format.per_byte());
  FRIT_TRY(CheckInputShape(node, 3, per_block));

  Value* indices = b.Cast(node.input(1), kInt64);
  // The standard Gather takes no 4-bit types, and in memory they fill a byte anyway.
  const auto as_bytes = [&](Value* x) { return b.Cast(x, x->dtype() == kInt4 ? kInt8 : kUint8); };
  Value* values = Gather(b, as_bytes(data), indices, gather_axis);
  if (packed) values = UnpackLevels(b, values, format);

  // A parameter of each block, for each gathered value.
  const auto spread = [&](Value* parameter, bool is_packed) {
    Value* block_size = b.Int(format.block_size);
    if (gather_axis == block_axis) {
      Value* wrapped = b.Op("Mod", {indices, b.Op("Squeeze", {b.Extent(data, gather_axis)})});
      return Gather(b, parameter, b.Op("Div", {wrapped, block_size}), gather_axis);
    }
    const int64_t axis = block_axis < gather_axis ? block_axis : block_axis - static_cast<int64_t>(rank);
    Value* gathered = Gather(b, parameter, indices, gather_axis);
    return Gather(b, is_packed ? UnpackLevels(b, gathered, format) : gathered,
                  b.Op("Div", {Positions(b, b.Extent(values, axis)), block_size}), axis);
  };
  Value* zero_points = in_bytes ? b.Int(format.default_zero_point()) : nullptr;
  if (node.input(3) != nullptr) zero_points = spread(as_bytes(node.input(3)), packed);
  return Values{Dequantize(b, values, spread(node.input(2), false), zero_points)};
}

}  // namespace

void DefineBlockQuantized(OpRegistry& ops) {
  ops.Define("com.microsoft.MatMulNBits")
      .Input("A", kFloat32 | kHalfTypes)
      .Input("B", kUint8)
      .Input("scales", SameAs(kA))
      .Input("zero_points?", kFloat32 | kHalfTypes | kUint8)
      .Input("g_idx?", kInt32)
      .Input("bias?", SameAs(kA))
      .Output("Y")
      .RequiredAttr("K", AttributeType::kInt)
      .RequiredAttr("N", AttributeType::kInt)
      .RequiredAttr("block_size", AttributeType::kInt)
      .Attr("bits", 4)
      .Attr("accuracy_level", 0)
      .Attr("weight_prepacked", 0)
      .Decompose(LowerMatMulNBits);

  ops.Define("com.microsoft.MatMulBnb4")
      .Input("A", kFloat32 | kHalfTypes)
      .Input("B", kUint8)
      .Input("absmax", SameAs(kA))
      .Output("Y")
      .RequiredAttr("K", AttributeType::kInt)
      .RequiredAttr("N", AttributeType::kInt)
      .RequiredAttr("block_size", AttributeType::kInt)
      .RequiredAttr("quant_type", AttributeType::kInt)
      .Attr("training_mode", 0)
      .Attr("transB", 1)
      .Decompose(LowerMatMulBnb4);

  ops.Define("com.microsoft.GatherBlockQuantized")
      .Input("data", kInt4 | kUint4 | kUint8)
      .Input("indices", kIndexTypes)
      .Input("scales", kFloat32 | kHalfTypes)
      .Input("zero_points?", SameAs(0))
      .Output("output", SameAs(2))
      .Attr("gather_axis", 0)
      .Attr("quantize_axis", 1)
      .Attr("block_size", 128)
      .Attr("bits", 4)
      .Decompose(LowerGatherBlockQuantized);
}

}  // namespace frit::contrib
