#include "src/ops/elementwise/shape_arithmetic.h"

#include <algorithm>
#include <limits>

#include "src/ops/tensor/operands.h"

namespace frit::ops {
namespace {

// Empty where the answer depends on the run.
using Element = std::optional<Dim>;

Element Truth(bool certainly, bool certainly_not) {
  if (!certainly && !certainly_not) return std::nullopt;
  return Dim(certainly ? 1 : 0);
}

Element Negation(const Element& truth) { return truth ? Element(1 - *truth) : std::nullopt; }

Element IsEqual(const Dim& a, const Dim& b) { return Truth(a == b, ProvablyDifferent(a, b)); }

Element IsAtMost(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return Dim(a.value() <= b.value() ? 1 : 0);
  return Truth(ProvablyLessOrEqual(a, b), ProvablyLessOrEqual(b, a) && ProvablyDifferent(a, b));
}

// Div rounds towards zero and FloorDiv downwards, so they agree on magnitudes. A divisor that is an extent is zero
// only for an empty tensor, where the standard leaves the quotient undefined.
Element TruncatedQuotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (Dim quotient = FloorDiv(a, b); quotient * b == a) return quotient;
  if (b.lower_bound() < 0 && b.upper_bound() > 0) return std::nullopt;
  const int64_t sign = b.lower_bound() < 0 ? -1 : 1;
  return (FloorDiv(Max(a, 0), b * sign) - FloorDiv(Max(-a, 0), b * sign)) * sign;
}

Element Remainder(const Dim& a, const Dim& b, bool sign_of_dividend) {
  if (b == 0 || (sign_of_dividend && (a.lower_bound() < 0 || b.lower_bound() <= 0))) return std::nullopt;
  return Mod(a, b);
}

// Exporters write "to the end" as the largest integer. The kernel would wrap a sum with it; a Dim would not.
bool NearOverflow(Span<const Dim> operands) {
  constexpr int64_t kLimit = int64_t{1} << 48;
  return std::ranges::any_of(
      operands, [](const Dim& x) { return x.is_constant() && (x.value() > kLimit || x.value() < -kLimit); });
}

Element Arithmetic(const Node& node, Span<const Dim> x) {
  if (NearOverflow(x)) return std::nullopt;
  if (node.is("Add")) return x[0] + x[1];
  if (node.is("Sub")) return x[0] - x[1];
  if (node.is("Mul")) return x[0] * x[1];
  if (node.is("Div")) return TruncatedQuotient(x[0], x[1]);
  if (node.is("Mod")) return Remainder(x[0], x[1], node.attributes.GetBool("fmod"));
  if (node.is("Neg")) return -x[0];
  if (node.is("Abs")) return Max(x[0], -x[0]);
  if (node.is("Equal")) return IsEqual(x[0], x[1]);
  if (node.is("LessOrEqual")) return IsAtMost(x[0], x[1]);
  if (node.is("GreaterOrEqual")) return IsAtMost(x[1], x[0]);
  if (node.is("Less")) return Negation(IsAtMost(x[1], x[0]));
  if (node.is("Greater")) return Negation(IsAtMost(x[0], x[1]));
  if (node.is("And")) return Min(x[0], x[1]);
  if (node.is("Or")) return Max(x[0], x[1]);
  if (node.is("Xor")) return Negation(IsEqual(x[0], x[1]));
  if (node.is("Not")) return 1 - x[0];
  return std::nullopt;
}

Element Apply(const Node& node, Span<const Dim> x, DataType result_type) {
  if (node.is("Cast")) return result_type == kBool ? Negation(IsEqual(x[0], 0)) : x[0];
  if (node.is("Where")) return x[0].is_constant() ? Element(x[x[0].value() != 0 ? 1 : 2]) : std::nullopt;
  if (node.is("Min") && x.size() == 2) return Min(x[0], x[1]);
  if (node.is("Max") && x.size() == 2) return Max(x[0], x[1]);
  return Arithmetic(node, x);
}

// Whether storing the value in this type leaves it unchanged.
bool Fits(const Dim& value, DataType dtype) {
  if (!(kIntegerTypes | kBool).contains(dtype)) return false;
  // TensorFlow computes shapes in int32. Such a model is broken for any size that overflows it.
  if (dtype == kInt32 && !value.is_constant()) return true;
  const bool is_signed = kSignedTypes.contains(dtype);
  const int magnitude_bits = std::min(StoredBits(dtype) - (is_signed ? 1 : 0), 63);
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (63 - magnitude_bits);
  return value.lower_bound() >= (is_signed ? -highest - 1 : 0) && value.upper_bound() <= highest;
}

// Element `index` of an input that is broadcast to `shape`.
Dim BroadcastElement(const ShapeContext& context, size_t input, const Shape& shape, int64_t index) {
  const Shape strides = BroadcastStrides(*ToShape(context.shape(input)), shape.size());
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) offset += index % shape[axis] * strides[axis];
  return (*context.elements(input))[offset];
}

// Files that Frit 0.1 saved spell the broadcast of two extents as a choice, and their names may make them equal.
bool ChoosesBetweenEquals(ShapeContext& context) {
  return context.node().is("Where") && context.elements(1) != nullptr && context.elements(2) != nullptr &&
         *context.elements(1) == *context.elements(2) && context.shape(1) == context.shape(2) &&
         context.output(0).shape == context.shape(1);
}

std::optional<Dims> FollowElements(ShapeContext& context) {
  if (ChoosesBetweenEquals(context)) return *context.elements(1);
  for (size_t input = 0; input < context.input_count(); ++input) {
    if (!context.has_input(input) || context.elements(input) == nullptr) return std::nullopt;
  }
  const DataType dtype = context.output(0).dtype;
  const std::optional<Shape> shape = TrackedShape(context, 0);
  if (!shape) return std::nullopt;

  Dims results;
  for (int64_t index = 0; index < ElementCount(*shape); ++index) {
    Dims operands;
    for (size_t input = 0; input < context.input_count(); ++input) {
      operands.push_back(BroadcastElement(context, input, *shape, index));
      if (!Fits(operands.back(), context.dtype(input))) return std::nullopt;
    }
    const Element result = Apply(context.node(), operands, dtype);
    if (!result || !Fits(*result, dtype)) return std::nullopt;
    const bool overflowed = !result->is_constant() && ToShape(operands).has_value();
    if (overflowed) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

}  // namespace

Status ElementwiseShapes(ShapeContext& context) {
  FRIT_TRY(BroadcastInputs(context));
  if (std::optional<Dims> elements = FollowElements(context)) context.SetElements(0, *std::move(elements));
  return OkStatus();
}

}  // namespace frit::ops
