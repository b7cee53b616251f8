// In a graph whose only symbol is its number of rows, the one extent of a value that is not a constant holds its rows.
// A node keeps rows apart if it keeps that axis, and is known not to compute along it.

#include "src/generate/row_independence.h"

#include <algorithm>

#include "src/graph/constants.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::generate {
namespace {

// If one of these joined rows, its result would have no axis of rows, or two.
constexpr std::string_view kShownByShape[] = {"Cast",
                                              "ConstantOfShape",
                                              "DequantizeLinear",
                                              "Expand",
                                              "MatMul",
                                              "MatMulInteger",
                                              "QuantizeLinear",
                                              "ReduceL2",
                                              "ReduceMax",
                                              "ReduceMean",
                                              "ReduceMin",
                                              "ReduceSum",
                                              "ReduceSumSquare",
                                              "Transpose",
                                              "frit.EmbedLayerNormalization",
                                              "frit.TransposedMatMul"};
constexpr std::string_view kAlongLastAxis[] = {"frit.BlockQuantizedLinear", "frit.Linear", "frit.MixtureOfExperts",
                                               "frit.RotaryEmbedding", "frit.SkipLayerNormalization"};
constexpr std::string_view kAlongTheirAxis[] = {
    "ArgMax", "Concat", "Gather", "GatherElements", "LogSoftmax", "ScatterElements", "Softmax", "Split", "TopK"};
constexpr std::string_view kFromTheirAxisOn[] = {"LayerNormalization", "RMSNormalization"};

// They run along the tokens of [batch, length, width], from a state.
constexpr std::string_view kRecurrent[] = {"LinearAttention", "frit.CausalConv"};
constexpr size_t kPastState = 3;

bool IsAmong(Span<const std::string_view> names, const Node& node) { return std::ranges::count(names, node.op()) > 0; }

bool HasRows(const Value* value) { return value != nullptr && (!value->has_shape() || !ToShape(value->shape())); }

// Empty unless just one extent varies, as a multiple of the rows.
std::optional<int64_t> RowAxis(const Value* value, const Dim& rows) {
  if (!value->has_shape()) return std::nullopt;
  const Dims& shape = value->shape();
  if (std::ranges::count(shape, false, &Dim::is_constant) != 1) return std::nullopt;
  const auto extent = std::ranges::find(shape, false, &Dim::is_constant);
  const std::optional<int64_t> factor = extent->Evaluate({{rows, 1}});
  return factor && *extent == *factor * rows ? std::optional(extent - shape.begin()) : std::nullopt;
}

// As after a quantised embedding, which numbers the rows of a step to look each up among them.
bool OnlyNumbersRows(const Value* ids) {
  return std::ranges::all_of(ids->uses(), [](const Use& use) {
    if (use.node->is("Reshape")) return use.index == 0 && OnlyNumbersRows(use.node->output());
    return use.node->is("frit.EmbedLayerNormalization") && use.index > 0 && HasRows(use.node->input(use.index - 1));
  });
}

bool NumbersRows(const Node& node) {
  return node.is("Range") && ScalarOf(node.input(0)) == 0 && ScalarOf(node.input(2)) == 1 &&
         OnlyNumbersRows(node.output());
}

// The number of rows may shape a value, but must not enter its elements.
bool OnlyShapes(const Use& use) {
  return ((use.node->is("Reshape") || use.node->is("Expand")) && use.index == 1) || use.node->is("ConstantOfShape") ||
         NumbersRows(*use.node);
}

bool SlicesOtherAxes(const Node& slice, int64_t row_axis) {
  const std::optional<Shape> axes = IntsOf(slice.input(3));
  const auto rank = static_cast<int64_t>(slice.input(0)->rank());
  return axes && std::ranges::none_of(*axes, [&](int64_t axis) { return (axis + rank) % rank == row_axis; });
}

}  // namespace

bool KeepsRowsApart(const Node& node, const Dim& rows) {
  if (node.is("frit.Dims"))
    return ToShape(node.attributes.GetDims("dims")) || std::ranges::all_of(node.output()->uses(), OnlyShapes);
  const Span<Value* const> inputs =
      absl::MakeConstSpan(node.inputs())
          .first(node.is("frit.PagedAttention") ? size_t{kKeyBlocks} : node.inputs().size());
  if (node.def().is(Trait::kRandom)) return false;
  if (IsAmong(kRecurrent, node)) {
    const Value* past = node.input(kPastState);
    return past != nullptr && past->constant() == nullptr && node.output() != nullptr &&
           RowAxis(node.output(), rows).value_or(2) < 2;
  }
  if (std::ranges::none_of(inputs, HasRows) && std::ranges::none_of(node.outputs(), HasRows)) return true;
  const auto lacks_axis = [&](const Value* output) { return output != nullptr && !RowAxis(output, rows); };
  if (std::ranges::any_of(node.outputs(), lacks_axis)) return false;
  if (node.def().is(Trait::kElementwise) || IsAmong(kShownByShape, node) || NumbersRows(node)) return true;

  const Value* first = node.input(0);
  if (node.is("Gather") && !HasRows(first)) return true;
  const std::optional<int64_t> row_axis = first != nullptr ? RowAxis(first, rows) : std::nullopt;
  if (!row_axis) return false;
  const auto rank = static_cast<int64_t>(first->rank());
  if (node.def().is(Trait::kView)) {
    const auto before_rows = [&](const Value* x) {
      return Product(absl::MakeConstSpan(x->shape()).first(*RowAxis(x, rows)));
    };
    return before_rows(first) == before_rows(node.output());
  }
  if (node.is("frit.PagedAttention")) return *row_axis == 0 || *row_axis == rank - 2;
  if (node.is("Slice")) return SlicesOtherAxes(node, *row_axis);
  if (IsAmong(kAlongLastAxis, node)) return *row_axis != rank - 1;
  const auto axis = [&] { return (node.attributes.GetInt("axis") + rank) % rank; };
  return (IsAmong(kAlongTheirAxis, node) && *row_axis != axis()) ||
         (IsAmong(kFromTheirAxisOn, node) && *row_axis < axis());
}

}  // namespace frit::generate
