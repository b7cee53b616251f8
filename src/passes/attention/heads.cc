// Attention reads and writes its heads where they lie, in place of the nodes that would split, repeat and merge them.

#include <algorithm>

#include "src/ops/attention.h"
#include "src/passes/rules.h"
#include "src/passes/symbolic_view.h"

namespace frit::passes {
namespace {

constexpr size_t kMaxChain = 12;

// A value from which frit.Attention could read an operand.
struct Source {
  Value* value;
  Dims shape;
  int64_t heads;
  int64_t offset = 0;
  double scale = 1;
};

// `view` finds an operand of shape [batch, heads, length, size] in `value`.
std::optional<Source> Locate(const SymbolicView& view, const Dims& shape, Value* value) {
  SymbolicView::Runs heads = view.axis(1);
  if (!heads.empty() && heads.back().stride == 0) heads.pop_back();
  if (heads.size() > 1 || !view.offset().is_constant()) return std::nullopt;
  const Dim distinct = heads.empty() ? 1 : heads[0].extent;
  const Dim &batch = shape[0], &length = shape[2], &size = shape[3];
  const auto has_strides = [&](const Dim& per_batch, const Dim& per_head, const Dim& per_row) {
    const auto is = [](const SymbolicView::Runs& runs, const Dim& stride) {
      return runs.empty() || (runs.size() == 1 && runs[0].stride == stride);
    };
    return is(view.axis(0), per_batch) && is(heads, per_head) && is(view.axis(2), per_row) && is(view.axis(3), 1);
  };
  const std::optional<Dim> width = Quotient(Product(value->shape()), batch * length);
  if (!distinct.is_constant() || !width || !width->is_constant()) return std::nullopt;

  const int64_t offset = view.offset().value();
  const Dim used = distinct * size;
  const bool is_dense = offset == 0 && *width == used && has_strides(length * used, length * size, size);
  if (is_dense && value->rank() != 3) return Source{value, {batch, distinct, length, size}, distinct.value()};
  if (offset >= 0 && ProvablyLessOrEqual(used + offset, *width) && has_strides(length * *width, size, *width)) {
    return Source{value, {batch, length, *width}, distinct.value(), offset};
  }
  return is_dense ? std::optional(Source{value, {batch, distinct, length, size}, distinct.value()}) : std::nullopt;
}

// Whether the value is a half-precision one, made float32 without loss.
bool IsWidened(const Value* value) {
  const Node* cast = value->ProducedBy("Cast");
  return cast != nullptr && value->dtype() == kFloat32 && kHalfTypes.contains(cast->input(0)->dtype());
}

// The earliest source comes first, and the operand itself last.
std::vector<Source> FindSources(const Rewrite& at, int operand) {
  const Attributes& attributes = at.node().attributes;
  Value* value = at.node().input(operand);
  const int64_t heads = attributes.GetInt(operand == kQuery ? "heads" : "kv_heads");
  const int64_t size = attributes.GetInt(operand == kValue ? "value_size" : "head_size");
  Dims shape = value->shape();
  std::vector<Source> sources = {{value, shape, heads, attributes.GetInts("offsets")[operand]}};
  const bool is_merged = shape.size() == 3 && shape[2] == heads * size;
  if (shape.size() != 4 && !is_merged) return sources;
  if (is_merged) shape = {shape[0], heads, shape[1], size};
  // Merged heads are read in place already, unless something moved them there.
  bool has_moved = !is_merged;

  // A cache may also be filled from elsewhere, so its keys keep their scale.
  const bool may_scale = operand == kQuery || (operand == kKey && at.node().is("frit.Attention"));
  std::vector<const Value*> chain;
  double scale = 1;
  while (chain.size() < kMaxChain) {
    if (const std::optional<Scaling> scaling = may_scale ? AsScaling(value->producer()) : std::nullopt) {
      scale *= scaling->factor;
      value = scaling->operand;
    } else if (IsWidened(value)) {
      value = value->producer()->input(0);
      continue;
    } else if (SymbolicView::IsRearranged(value)) {
      has_moved |= !value->producer()->def().is(Trait::kView);
      chain.insert(chain.begin(), value);
      value = value->producer()->input(0);
    } else {
      break;
    }
    std::optional<SymbolicView> view(value->shape());
    for (const Value* step : chain) view = view ? view->Through(step) : std::nullopt;
    if (view && is_merged) view = view->Reshaped({shape[0], shape[2], heads, size});
    if (view && is_merged) view = view->Transposed({0, 2, 1, 3});
    // The blocks of a cache have the heads that the model gave it, even if those repeat.
    if (std::optional<Source> source = view && has_moved ? Locate(*view, shape, value) : std::nullopt;
        source && (at.node().is("frit.Attention") || source->heads == sources.back().heads)) {
      source->scale = scale;
      sources.insert(sources.begin(), *std::move(source));
    }
  }
  return sources;
}

bool HasKnownOperands(const Node& node) {
  return (node.is("frit.Attention") || node.is("frit.PagedAttention")) && node.output()->has_shape() &&
         node.input(kQuery)->has_shape() && node.input(kKey)->has_shape() && node.input(kValue)->has_shape();
}

}  // namespace

void ReadHeadsInPlace(Rewrite& at) {
  const Node& node = at.node();
  if (!HasKnownOperands(node)) return;
  const std::vector<Source> queries = FindSources(at, kQuery);
  const std::vector<Source> keys = FindSources(at, kKey);
  const std::vector<Source> values = FindSources(at, kValue);
  const auto with_heads = [](const std::vector<Source>& sources, int64_t heads) {
    return std::ranges::find(sources, heads, &Source::heads);
  };
  const Source& q = *with_heads(queries, queries.back().heads);
  const Source& k =
      *std::ranges::find_if(keys, [&](const Source& key) { return with_heads(values, key.heads) != values.end(); });
  const Source& v = *with_heads(values, k.heads);
  if (&q == &queries.back() && &k == &keys.back() && &v == &values.back()) return;
  const double scale = node.attributes.GetFloat("scale") * q.scale * k.scale;
  if (!IsNormalFloat(scale)) return;

  Values inputs = node.inputs();
  Builder& b = at.builder();
  for (const auto& [operand, source] : {std::pair{kQuery, &q}, {kKey, &k}, {kValue, &v}}) {
    inputs[operand] = b.Cast(at.Reshape(source->value, source->shape), inputs[operand]->dtype());
  }
  at.Replace(Rebuild(b, node, inputs,
                     {{"kv_heads", k.heads}, {"offsets", Shape{q.offset, k.offset, v.offset}}, {"scale", scale}})[0]);
}

void WriteHeadsInPlace(Rewrite& at) {
  const Node& node = at.node();
  if (!HasKnownOperands(node) || node.attributes.GetBool("merge_heads")) return;
  const Dims& shape = node.output()->shape();
  std::optional<SymbolicView> view = SymbolicView({shape[0], shape[2], shape[1], shape[3]}).Transposed({0, 2, 1, 3});
  for (Value* value = node.output(); view && value->only_user() != nullptr;) {
    const Node& reader = *value->only_user();
    if ((!reader.is("Reshape") && !reader.is("Transpose")) || !SymbolicView::IsRearranged(reader.output())) return;
    value = reader.output();
    view = view->Through(value);
    if (view && view->Flattened() == SymbolicView({Product(shape)}).Flattened()) {
      Value* merged = Rebuild(at.builder(), node, node.inputs(), {{"merge_heads", 1}})[0];
      return at.Replace({{value, at.Reshape(merged, value->shape())}});
    }
  }
}

}  // namespace frit::passes
