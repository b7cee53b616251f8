#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/tensor/operands.h"

// Einsum becomes the products that an exporter would have written for it, so that they fuse as any others do.
namespace frit::ops {
namespace {

// One character per axis: a letter, or for the axes of an ellipsis 1, 2, 3... counted from its right.
using Labels = std::string;
constexpr size_t kMaxAxes = 'A' - 1;

struct Term {
  Value* value;
  Labels labels;
};

bool Has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// These two keep the order of `a`.
Labels Common(Labels a, const Labels& b) {
  std::erase_if(a, [&](char label) { return !Has(b, label); });
  return a;
}
Labels Without(Labels a, const Labels& b) {
  std::erase_if(a, [&](char label) { return Has(b, label); });
  return a;
}

Shape Positions(const Labels& wanted, const Labels& labels) {
  Shape positions;
  for (const char label : wanted) positions.push_back(static_cast<int64_t>(labels.find(label)));
  return positions;
}

Labels EllipsisLabels(size_t axes) {
  Labels labels;
  for (; axes > 0; --axes) labels.push_back(static_cast<char>(axes));
  return labels;
}

StatusOr<Labels> ParseLabels(std::string_view text, size_t ellipsis_axes) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(text, absl::MaxSplits("...", 1));
  for (const char c : StrCat(parts.first, parts.second)) {
    FRIT_REQUIRE(absl::ascii_isalpha(c), "'", text, "' must consist of letters and at most one '...'");
  }
  return StrCat(parts.first, parts.first == text ? "" : EllipsisLabels(ellipsis_axes), parts.second);
}

struct Equation {
  std::vector<Term> operands;
  Labels result;
};

StatusOr<Equation> ParseEquation(const Node& node) {
  const std::string text = absl::StrReplaceAll(node.attributes.GetString("equation"), {{" ", ""}});
  const std::pair<std::string_view, std::string_view> sides = absl::StrSplit(text, absl::MaxSplits("->", 1));
  const std::vector<std::string_view> terms = absl::StrSplit(sides.first, ',');
  FRIT_REQUIRE(terms.size() == node.inputs().size(), "the equation has ", terms.size(), " terms, but the node has ",
               node.inputs().size(), " operands");
  Equation equation;
  Labels all;
  size_t widest_ellipsis = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    Value* operand = node.input(i);
    FRIT_ASSIGN(const Labels letters, ParseLabels(terms[i], 0));
    FRIT_REQUIRE(letters.size() <= kMaxAxes, "term ", i, " has ", letters.size(), " letters; the limit is ", kMaxAxes);
    if (letters != terms[i] && !operand->has_shape()) {
      return Unsupported("the rank of operand ", i, " is unknown, so '...' is too; declare the model's input shapes");
    }
    const size_t rank = operand->has_shape() ? operand->rank() : letters.size();
    const size_t ellipsis_axes = std::min(rank - letters.size(), kMaxAxes);
    FRIT_ASSIGN(const Labels labels, ParseLabels(terms[i], ellipsis_axes));
    FRIT_REQUIRE(labels.size() == rank, "'", terms[i], "' does not fit operand ", i, ", which has rank ", rank);
    widest_ellipsis = std::max(widest_ellipsis, ellipsis_axes);
    equation.operands.push_back({operand, labels});
    all += labels;
  }
  if (sides.first == text) {
    equation.result = EllipsisLabels(widest_ellipsis);
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (std::count(all.begin(), all.end(), letter) == 1) equation.result.push_back(letter);
    }
    return equation;
  }
  FRIT_ASSIGN(equation.result, ParseLabels(sides.second, widest_ellipsis));
  for (const char label : equation.result) {
    FRIT_REQUIRE(Has(all, label) && equation.result.find(label) == equation.result.rfind(label), "each letter of '",
                 sides.second, "' must appear once there, and in some operand");
  }
  return equation;
}

Value* Arrange(Builder& builder, const Term& term, const Labels& order) {
  return builder.Transpose(term.value, Positions(order, term.labels));
}

// The extents of the listed axes, each a vector of one element.
Values Extents(Builder& builder, const Term& term, const Labels& labels) {
  Values extents;
  for (const int64_t axis : Positions(labels, term.labels)) extents.push_back(builder.Extent(term.value, axis));
  return extents;
}

// A diagonal is every (n + 1)th element of a flattened square.
Term TakeDiagonals(Builder& builder, Term term) {
  for (size_t axis = term.labels.size(); axis-- > 0;) {
    const size_t twin = term.labels.find(term.labels[axis]);
    if (twin == axis) continue;
    const char label = term.labels[axis];
    Term distinct = term;  // Labelled by position, so that each axis can be named.
    distinct.labels = EllipsisLabels(term.labels.size());
    const Labels square = {distinct.labels[twin], distinct.labels[axis]};
    const Labels others = Without(distinct.labels, square);
    Value* side = builder.Extent(term.value, static_cast<int64_t>(axis));
    Values extents = Extents(builder, distinct, others);
    extents.push_back(builder.Op("Mul", {side, side}));
    Value* flat = ReshapeTo(builder, Arrange(builder, distinct, others + square), extents);
    Value* diagonal = builder.Op("Slice", {flat, builder.Ints({0}), builder.Ints({std::numeric_limits<int64_t>::max()}),
                                           builder.Ints({-1}), builder.Op("Add", {side, builder.Ints({1})})});
    return TakeDiagonals(builder, {diagonal, term.labels.erase(axis, 1).erase(twin, 1) + label});
  }
  return term;
}

Term SumAllBut(Builder& builder, const Term& term, const Labels& kept) {
  const Shape axes = Positions(Without(term.labels, kept), term.labels);
  if (axes.empty()) return term;
  return {builder.Op("ReduceSum", {term.value, builder.Ints(axes)}, {{"keepdims", 0}}), Common(term.labels, kept)};
}

// Has an axis for each of `order`, from the first that the term has on, so that it broadcasts.
Value* Align(Builder& builder, const Term& term, Labels order) {
  order.erase(0, order.find_first_of(term.labels));
  return builder.Unsqueeze(Arrange(builder, term, Common(order, term.labels)),
                           Positions(Without(order, term.labels), order));
}

// [leading..., rows, columns], where each of the last two merges the axes listed for it.
Value* AsMatrices(Builder& builder, const Term& term, const Labels& leading, const Labels& rows,
                  const Labels& columns) {
  Value* x = Arrange(builder, term, leading + rows + columns);
  if (rows.size() <= 1 && columns.size() <= 1) {
    if (columns.empty()) x = builder.Unsqueeze(x, {-1});
    return rows.empty() ? builder.Unsqueeze(x, {-2}) : x;
  }
  Values extents = Extents(builder, term, leading);
  for (const Labels& group : {rows, columns}) {
    Value* product = builder.Ints({1});
    for (Value* extent : Extents(builder, term, group)) product = builder.Op("Mul", {product, extent});
    extents.push_back(product);
  }
  return ReshapeTo(builder, x, extents);
}

// Whether `term` must be expanded to `other`, since MatMul does not broadcast the axis that it sums. That costs a copy
// and perhaps a fusion, so between the two operands of a `lone` product, a computed extent is taken to agree. MatMul
// reports it if not, unless axes were merged.
bool MustBroadcast(const Graph& graph, const Term& term, const Term& other, const Labels& summed, bool lone) {
  const auto extent = [](const Term& of, char label) {
    return of.value->has_shape() ? of.value->shape()[of.labels.find(label)] : Dim::Unknown();
  };
  const auto is_trusted = [&](const Dim& x) {
    if (!lone || !term.value->has_shape() || !other.value->has_shape()) return false;
    return !x.is_constant() && x.upper_bound() > 1 && std::ranges::count(graph.InputSymbols(), x) == 0;
  };
  return std::ranges::any_of(summed, [&](char label) {
    const Dim x = extent(term, label), y = extent(other, label);
    if (x == y || summed.size() > 1) return x != y;
    return x == 1 || (!ProvablyDifferent(x, 1) && y != 1 && !is_trusted(x) && !is_trusted(y));
  });
}

Term BroadcastAlong(Builder& builder, const Term& term, const Term& other, const Labels& summed) {
  Values extents;
  for (const char label : term.labels) {
    extents.push_back(Has(summed, label) ? Extents(builder, other, {label})[0] : builder.Ints({1}));
  }
  return {builder.Op("Expand", {term.value, builder.Op("Concat", extents, {{"axis", 0}})}), term.labels};
}

// Multiplies two terms, and sums the axes that `kept` lacks, which both must have. Follows its order where that is
// free.
Term Contract(Builder& builder, Term a, Term b, Labels kept, bool lone) {
  kept = Common(kept, a.labels + b.labels);
  const Labels summed = Without(a.labels, kept);
  if (summed.empty()) return {builder.Op("Mul", {Align(builder, a, kept), Align(builder, b, kept)}), kept};

  const Labels batch = Common(Common(kept, a.labels), b.labels);
  if (const Labels free = Without(kept, batch); !free.empty() && Has(b.labels, free[0])) std::swap(a, b);
  const bool expands_b = MustBroadcast(builder.graph(), b, a, summed, lone);
  if (MustBroadcast(builder.graph(), a, b, summed, lone)) a = BroadcastAlong(builder, a, b, summed);
  if (expands_b) b = BroadcastAlong(builder, b, a, summed);
  const Labels a_only = Without(kept, b.labels);
  const Labels columns = Without(kept, a.labels);
  // One matrix on the right serves any number of axes on the left.
  const Labels leading = batch.empty() && a_only.size() > 1 ? a_only.substr(0, a_only.size() - 1) : batch;
  const Labels rows = Without(a_only, leading);
  Term product{builder.Op("MatMul", {AsMatrices(builder, a, leading, rows, summed),
                                     AsMatrices(builder, b, batch, summed, columns)}),
               leading + rows + columns};
  if (rows.size() == 1 && columns.size() == 1) return product;
  if (product.labels.empty()) return {builder.Op("Squeeze", {product.value, builder.Ints({0, 1})}), ""};
  Values extents = Extents(builder, product, leading);
  for (Value* extent : Extents(builder, a, rows)) extents.push_back(extent);
  for (Value* extent : Extents(builder, b, columns)) extents.push_back(extent);
  return {ReshapeTo(builder, product.value, extents), product.labels};
}

StatusOr<Values> DecomposeEinsum(Builder& builder, const Node& node) {
  FRIT_ASSIGN(Equation equation, ParseEquation(node));
  std::vector<Term>& terms = equation.operands;
  // Products and sums take no integer below 32 bits. The low bits of the result are the same in a wider one.
  const DataType dtype = node.input(0)->dtype();
  const bool widens = kIntegerTypes.contains(dtype) && ElementSize(dtype) < 4;
  for (Term& term : terms) {
    if (widens) term.value = builder.Cast(term.value, kInt32);
    term = TakeDiagonals(builder, term);
  }
  // The labels of the result, and then those of the terms that remain besides the one at `skipped`.
  const auto needed = [&](size_t first, size_t skipped) {
    Labels labels = equation.result;
    for (size_t i = first; i < terms.size(); ++i) labels += i == skipped ? "" : Without(terms[i].labels, labels);
    return labels;
  };
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = SumAllBut(builder, terms[i], needed(0, i));
  while (terms.size() > 1) {
    // A partner with a label in common avoids an outer product.
    const auto partner = std::find_if(terms.begin() + 1, terms.end(),
                                      [&](const Term& term) { return !Common(term.labels, terms[0].labels).empty(); });
    const size_t index = partner == terms.end() ? 1 : partner - terms.begin();
    terms[0] = Contract(builder, terms[0], terms[index], needed(1, index), node.inputs().size() == 2);
    terms.erase(terms.begin() + index);
  }
  Value* result = builder.Cast(Arrange(builder, terms[0], equation.result), dtype);
  return Values{result == node.input(0) ? builder.Op("Identity", {result}) : result};
}

}  // namespace

void DefineEinsum(OpRegistry& ops) {
  ops.Define("Einsum")
      .Input("Inputs...", kNumberTypes)
      .Output("Output")
      .RequiredAttr("equation", AttributeType::kString)
      .Decompose(DecomposeEinsum);
}

}  // namespace frit::ops
