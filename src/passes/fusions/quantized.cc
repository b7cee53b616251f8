// Operators between DequantizeLinear and QuantizeLinear, as "QDQ" files spell them, come to work on the bytes.

#include <cmath>
#include <limits>

#include "src/graph/constants.h"
#include "src/ops/vision/quantized_conv.h"
#include "src/passes/fusions/conversions.h"
#include "src/passes/rules.h"

namespace frit::passes {
namespace {

namespace conv = ops::quantized_conv;
using namespace conversion;

// A longer sum could overflow int32.
constexpr int64_t kMaxDepth = std::numeric_limits<int32_t>::max() / (255 * 255);

// The attributes `min` and `max` that do what a Relu or a Clip does.
std::optional<Attributes> AsBounds(const Node& activation) {
  if (activation.is("Relu")) return Attributes{{"min", 0.0}};
  Attributes bounds;
  for (const auto& [input, name] : {std::pair{1, "min"}, {2, "max"}}) {
    if (activation.input(input) == nullptr) continue;
    const std::optional<double> bound = ScalarOf(activation.input(input));
    if (!bound || std::isnan(*bound)) return std::nullopt;
    bounds.Set(name, *bound);
  }
  return bounds;
}

Value* AddLevels(Builder& b, const Node& add, Value* scale, Value* zero_point, const Attributes& bounds) {
  Values inputs;
  for (const Value* term : add.inputs()) {
    const Node* x = DequantizedBytes(term);
    if (x == nullptr || !HasOneScale(*x) || !SameShape(term, add.output())) return nullptr;
    inputs.insert(inputs.end(), {x->input(kLevels), x->input(kScale), x->input(kZeroPoint)});
  }
  inputs.insert(inputs.end(), {scale, zero_point});
  b.set_name(add.name);
  return b.Op("frit.QuantizedAdd", inputs, bounds);
}

Value* ConvolveToLevels(Builder& b, const Node& convolution, Value* scale, Value* zero_point,
                        const Attributes& bounds) {
  if (convolution.attributes.Has("min") || convolution.attributes.Has("max")) return nullptr;
  Values inputs = convolution.inputs();
  inputs.resize(conv::kBias + 1);
  inputs[conv::kResultScale] = scale;
  inputs[conv::kResultZero] = zero_point;
  return Rebuild(b, convolution, inputs, bounds)[0];
}

}  // namespace

void FuseQuantizedProduct(Rewrite& at) {
  const Node& node = at.node();
  const bool is_gemm = node.is("Gemm");
  if (!is_gemm && !node.is("MatMul")) return;
  const Node* x = DequantizedBytes(node.input(0));
  const Node* weight = DequantizedBytes(node.input(1));
  if (x == nullptr || weight == nullptr || !IsWeight(weight->input(kLevels)) || weight->input(kLevels)->rank() != 2)
    return;
  const Attributes& attributes = node.attributes;
  if (is_gemm &&
      (attributes.GetBool("transA") || attributes.GetFloat("alpha") != 1 || attributes.GetFloat("beta") != 1))
    return at.Refuse(node, "it scales its terms or transposes its left operand");
  const bool transposed = is_gemm && attributes.GetBool("transB");
  const int depth_axis = transposed ? 1 : 0;
  const bool scales_columns = NormalizeAxis(weight->attributes.GetInt("axis"), 2).value_or(depth_axis) != depth_axis;
  if (!HasOneScale(*x) || !(HasOneScale(*weight) || scales_columns))
    return at.Refuse(node, "a scale varies other than by column of the result");
  if (weight->input(kLevels)->shape()[depth_axis].upper_bound() > kMaxDepth)
    return at.Refuse(node, "its sums could overflow 32 bits");

  Builder& b = at.builder();
  Value* levels = transposed ? b.Transpose(weight->input(kLevels), {1, 0}) : weight->input(kLevels);
  Value* sums = b.Op("MatMulInteger", {x->input(kLevels), levels, x->input(kZeroPoint), weight->input(kZeroPoint)});
  Value* y = b.Op("Mul", {b.Cast(sums, kFloat32), b.Op("Mul", {x->input(kScale), weight->input(kScale)})});
  at.Replace(node.input(2) != nullptr ? b.Op("Add", {y, node.input(2)}) : y);
}

void FuseQuantizedConv(Rewrite& at) {
  const Node& node = at.node();
  if (!node.is("Conv")) return;
  const Node* x = DequantizedBytes(node.input(0));
  const Node* weight = DequantizedBytes(node.input(1));
  if (x == nullptr || weight == nullptr || !IsWeight(weight->input(kLevels))) return;
  const Dims& shape = weight->input(kLevels)->shape();
  if (shape.empty()) return;
  const bool scales_filters = NormalizeAxis(weight->attributes.GetInt("axis"), shape.size()).value_or(1) == 0;
  if (!HasOneScale(*x) || !(HasOneScale(*weight) || scales_filters))
    return at.Refuse(node, "a scale varies other than by filter");
  if (Product(Span<const Dim>(shape).subspan(1)).upper_bound() > kMaxDepth)
    return at.Refuse(node, "its sums could overflow 32 bits");
  at.Replace(at.builder().Op("frit.QuantizedConv",
                             {x->input(kLevels), x->input(kScale), x->input(kZeroPoint), weight->input(kLevels),
                              weight->input(kScale), weight->input(kZeroPoint), nullptr, nullptr, node.input(2)},
                             node.attributes));
}

void AbsorbQuantize(Rewrite& at) {
  const Node& node = at.node();
  if (!QuantizesToBytes(node)) return;
  Value* scale = node.input(kScale);
  const Value* real = node.input(0);
  const Node* activation = SoleProducer(real, real->ProducedBy("Relu") != nullptr ? "Relu" : "Clip");
  const std::optional<Attributes> bounds = activation != nullptr ? AsBounds(*activation) : Attributes();
  if (activation != nullptr) real = activation->input(0);
  const Node* source = SoleProducer(real, real->ProducedBy("Add") != nullptr ? "Add" : "frit.QuantizedConv");
  if (!bounds || source == nullptr) return;
  Builder& b = at.builder();
  Value* zero_point = node.input(kZeroPoint) != nullptr ? node.input(kZeroPoint) : b.Scalar(0, node.output());
  Value* levels = (source->is("Add") ? AddLevels : ConvolveToLevels)(b, *source, scale, zero_point, *bounds);
  if (levels != nullptr) at.Replace(activation != nullptr ? Absorb(levels, *activation) : levels);
}

}  // namespace frit::passes
