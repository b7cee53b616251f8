// Products by block-quantised weights that are spelled in standard operators. Folding would expand such a weight to
// floats, which take up to sixteen times the memory, and as much longer to read.

#include "src/ops/math/block_quantized.h"

#include <algorithm>

#include "src/graph/constants.h"
#include "src/ops/lazy_weight.h"
#include "src/passes/fusions/conversions.h"
#include "src/passes/rules.h"
#include "src/passes/symbolic_view.h"

namespace frit::passes {
namespace {

using ops::BlockFormat;

constexpr TypeSet kSignedLevels = kInt2 | kInt4 | kInt8;
constexpr TypeSet kLevelTypes = kSignedLevels | kUint2 | kUint4 | kUint8;

// The right operand of a product, as a view of the first value before it that is no mere rearrangement.
struct Weight {
  static std::optional<Weight> Of(const Node& product) {
    constexpr int kMostSteps = 4;
    Value *operand = product.input(1), *source = SymbolicView::Origin(operand, kMostSteps);
    const std::optional<Shape> shape = operand->has_shape() ? ToShape(operand->shape()) : std::nullopt;
    if (!shape || shape->size() != 2 || ElementCount(*shape) == 0) return std::nullopt;
    const std::optional<SymbolicView> view = SymbolicView::Of(operand, source);
    if (!view) return std::nullopt;
    if (product.is("Gemm") && product.attributes.GetBool("transB")) {
      return Weight{source, *view, (*shape)[0], (*shape)[1]};
    }
    return Weight{source, view->Transposed({1, 0}), (*shape)[1], (*shape)[0]};
  }

  // Whether it starts the source, with these strides.
  bool Lies(int64_t column_stride, int64_t depth_stride) const {
    using Runs = SymbolicView::Runs;
    return view.offset() == 0 && view.axis(0) == (columns == 1 ? Runs{} : Runs{{columns, column_stride}}) &&
           view.axis(1) == Runs{{depth, depth_stride}};
  }

  Value* source;
  SymbolicView view;  // [columns, depth]
  int64_t columns, depth;
};

// The operands of frit.BlockQuantizedLinear.
struct Blocks {
  BlockFormat format;
  Value *levels, *scales, *zero_points;
  bool int8_activations = false;
};

// Signed levels are raised by the format's default zero point.
Tensor PackLevels(const Tensor& levels, int depth_axis, const BlockFormat& format) {
  const int64_t depth = levels.shape()[depth_axis], columns = levels.shape()[1 - depth_axis];
  const int64_t blocks = format.blocks(depth),
                raise = kSignedLevels.contains(levels.dtype()) ? format.default_zero_point() : 0;
  const int64_t column_stride = depth_axis == 0 ? 1 : depth, depth_stride = depth_axis == 0 ? columns : 1;
  const auto fill = [=](const Tensor& source, std::byte* target) -> Status {
    FRIT_ASSIGN(const Tensor copy, source.Clone());
    const auto* bytes = static_cast<const uint8_t*>(copy.data());
    const int64_t bits = format.bits, mask = (1 << bits) - 1;
    std::fill_n(target, columns * blocks * format.block_bytes(), std::byte{0});
    // A block's rows stay in the cache while the columns pass.
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t first = block * format.block_size, count = std::min(format.block_size, depth - first);
      for (int64_t column = 0; column < columns; ++column) {
        const uint8_t* from = bytes + column * column_stride + first * depth_stride;
        std::byte* to = target + (column * blocks + block) * format.block_bytes();
        for (int64_t k = 0, bit = 0; k < count; ++k, bit += bits) {
          to[bit >> 3] |= static_cast<std::byte>(((from[k * depth_stride] + raise) & mask) << (bit & 7));
        }
      }
    }
    return OkStatus();
  };
  return ops::LazyWeight(levels, kUint8, {columns, blocks, format.block_bytes()},
                         StrCat("PackLevels ", depth_axis, " ", format.block_size), fill);
}

// As quantisers write it: DequantizeLinear with a block_size.
std::optional<Blocks> FromDequantize(Rewrite& at, const Weight& weight) {
  using namespace conversion;
  const Node* node = weight.source->ProducedBy("DequantizeLinear");
  if (node == nullptr || node->attributes.GetInt("block_size") == 0) return std::nullopt;
  Value *levels = node->input(kLevels), *scales = node->input(kScale), *zero_points = node->input(kZeroPoint);
  const auto is_matrix = [](const Value* x) { return x == nullptr || (x->constant() != nullptr && x->rank() == 2); };
  if (!std::ranges::all_of(node->inputs(), is_matrix) || !kLevelTypes.contains(levels->dtype()) ||
      scales->dtype() != weight.source->dtype()) {
    return std::nullopt;
  }
  const StatusOr<BlockFormat> format =
      BlockFormat::Read({{"bits", StoredBits(levels->dtype())}, {"block_size", node->attributes.GetInt("block_size")}});
  if (!format.ok()) {
    at.Refuse(at.node(), "the weight's ", format.status().message());
    return std::nullopt;
  }
  const int axis = NormalizeAxis(node->attributes.GetInt("axis"), 2).value_or(0);
  const auto in_order = [&](int64_t along) {
    return axis == 0 ? Dims{along, weight.columns} : Dims{weight.columns, along};
  };
  const Dims per_block = in_order(format->blocks(weight.depth));
  if (levels->shape() != in_order(weight.depth) || scales->shape() != per_block ||
      (zero_points != nullptr && zero_points->shape() != per_block) ||
      !(axis == 0 ? weight.Lies(1, weight.columns) : weight.Lies(weight.depth, 1))) {
    at.Refuse(at.node(), "the weight's blocks do not run along the depth of the product");
    return std::nullopt;
  }

  Builder& b = at.builder();
  const auto by_column = [&](Value* x) { return axis == 0 ? b.Transpose(x, {1, 0}) : x; };
  const bool is_signed = kSignedLevels.contains(levels->dtype());
  if (zero_points != nullptr) {
    zero_points = by_column(b.Cast(zero_points, scales->dtype()));
    if (is_signed) zero_points = b.Op("Add", {zero_points, b.Scalar(format->default_zero_point(), scales)});
  } else if (!is_signed) {
    zero_points = b.Op("Expand", {b.Scalar(0, scales), b.Ints({weight.columns, format->blocks(weight.depth)})});
  }
  return Blocks{*format, b.Constant(PackLevels(*levels->constant(), axis, *format)), by_column(scales), zero_points};
}

// The value if it has this type, or else the one of this type that it is cast from. Null if there is none.
Value* BeforeCast(Value* value, DataType type) {
  const Node* cast = value->ProducedBy("Cast");
  value = cast != nullptr && value->dtype() != type ? cast->input(0) : value;
  return value->dtype() == type ? value : nullptr;
}

// The constant of this shape and type, if `value` is that with a last axis of 1, and perhaps cast.
Value* BeforeUnsqueeze(Value* value, Dims shape, DataType type) {
  value = BeforeCast(value, type);
  shape.push_back(1);
  const Node* view = value != nullptr && value->fact.shape == shape ? value->ProducedBy("Unsqueeze") : nullptr;
  shape.pop_back();
  Value* before = view != nullptr ? view->input(0) : nullptr;
  return before != nullptr && before->constant() != nullptr && before->shape() == shape ? before : nullptr;
}

// The bytes and their format, if `levels` of [columns, blocks, block_size] are what UnpackLevels makes of them.
std::optional<std::pair<Value*, BlockFormat>> BeforeUnpacking(Value* levels) {
  static const Pattern bytes = Pattern::Any(), shifts = Pattern::AnyConstant(), mask = Pattern::AnyConstant();
  static const Pattern shifted = Pattern::Op("BitShift", {bytes, shifts});
  static const Pattern unpacked = Pattern::Op("Reshape", {Pattern::Op("BitwiseAnd", {shifted, mask})});
  const Shape shape = *ToShape(levels->shape());
  if (levels->constant() != nullptr) return std::pair{levels, BlockFormat{8, shape[2]}};
  const std::optional<Match> match = FindMatch(unpacked, levels, Numbers::kAny, [](const Match&) { return true; });
  if (!match || (*match)[shifted]->producer()->attributes.GetString("direction") != "RIGHT") return std::nullopt;
  const Tensor& steps = *(*match)[shifts]->constant();
  const BlockFormat format = {steps.count() == 2 ? 4 : 2, shape[2]};
  if (steps != (format.bits == 4 ? Tensor::Vector<uint8_t>({0, 4}) : Tensor::Vector<uint8_t>({0, 2, 4, 6})))
    return std::nullopt;
  Value* packed = BeforeUnsqueeze((*match)[bytes], {shape[0], shape[1], format.block_bytes()}, kUint8);
  if (packed == nullptr || ScalarOf((*match)[mask]) != (1 << format.bits) - 1) return std::nullopt;
  return std::pair{packed, format};
}

// As `frit optimize` writes it: the operator's own decomposition.
std::optional<Blocks> FromDecomposition(const Weight& weight) {
  const DataType type = weight.source->dtype();
  const Value* real = BeforeCast(weight.source, kFloat32);
  const Node* scaling = real != nullptr && real->has_shape() ? real->ProducedBy("Mul") : nullptr;
  const Node* centring = scaling != nullptr ? scaling->input(0)->ProducedBy("Sub") : nullptr;
  Value* levels = centring != nullptr ? BeforeCast(centring->input(0), kUint8) : nullptr;
  const std::optional<Shape> shape =
      levels != nullptr && SameShape(levels, real) ? ToShape(real->shape()) : std::nullopt;
  if (!shape || shape->size() != 3 || !weight.Lies((*shape)[1] * (*shape)[2], 1)) return std::nullopt;
  const auto unpacking = BeforeUnpacking(levels);
  if (!unpacking) return std::nullopt;
  const auto [bytes, format] = *unpacking;
  if (!BlockFormat::Read({{"bits", format.bits}, {"block_size", format.block_size}}).ok()) return std::nullopt;
  const Dims per_block = {weight.columns, format.blocks(weight.depth)};
  if (per_block != Dims{(*shape)[0], (*shape)[1]}) return std::nullopt;

  Value* scales = BeforeUnsqueeze(scaling->input(1), per_block, type);
  Value* zero_points = BeforeUnsqueeze(centring->input(1), per_block, type);
  const bool is_centred = ScalarOf(BeforeCast(centring->input(1), kInt64)) == format.default_zero_point();
  if (scales == nullptr || (zero_points == nullptr && !is_centred)) return std::nullopt;
  return Blocks{format, bytes, scales, zero_points, scaling->graph().int8_activations};
}

}  // namespace

void FuseBlockQuantized(Rewrite& at) {
  const Node& node = at.node();
  const bool is_gemm = node.is("Gemm");
  if ((!is_gemm && !node.is("MatMul")) || !(kFloat32 | kHalfTypes).contains(node.output()->dtype())) return;
  const Attributes& attributes = node.attributes;
  if (is_gemm && (!node.input(0)->has_shape() || node.input(0)->rank() != 2 || attributes.GetBool("transA") ||
                  attributes.GetFloat("alpha") != 1 || attributes.GetFloat("beta") != 1)) {
    return;
  }
  const std::optional<Weight> weight = Weight::Of(node);
  if (!weight) return;
  std::optional<Blocks> blocks = FromDequantize(at, *weight);
  if (!blocks) blocks = FromDecomposition(*weight);
  if (!blocks) return;
  Builder& b = at.builder();
  Value* y = b.Op("frit.BlockQuantizedLinear", {node.input(0), blocks->levels, blocks->scales, blocks->zero_points},
                  {{"depth", weight->depth},
                   {"bits", blocks->format.bits},
                   {"block_size", blocks->format.block_size},
                   {"int8_activations", blocks->int8_activations}});
  at.Replace(node.input(2) != nullptr ? b.Op("Add", {y, node.input(2)}) : y);
}

}  // namespace frit::passes
