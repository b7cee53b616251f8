// A Softmax between two products becomes frit.Attention, with operands of rank 4. Later rules, which serve
// attention from any source, take in the layouts around it and work out what its mask means.

#include <algorithm>
#include <cmath>

#include "src/graph/constants.h"
#include "src/passes/attention/scores.h"
#include "src/passes/layout.h"
#include "src/passes/rules.h"
#include "src/passes/symbolic_view.h"

namespace frit::passes {
namespace {

bool IsOne(const Dim& extent) { return extent == 1; }

// The heads that were merged into the batch of three-dimensional queries.
int64_t MergedHeads(const Value* queries) {
  int64_t heads = 1;
  for (const Value* source = queries; SymbolicView::IsRearranged(source);) {
    source = source->producer()->input(0);
    const std::optional<SymbolicView> view = SymbolicView::Of(queries, source);
    if (!view) break;
    if (!view->axis(0).empty() && view->axis(0).back().extent.is_constant())
      heads = view->axis(0).back().extent.value();
  }
  return heads;
}

// Any division of the leading axes into batch and heads is right. The model's own spares copies.
int64_t CountHeads(const Scores& scores, const Value* queries, const Value* keys) {
  for (const ScoreLayout& layout : scores.layouts) {
    const Span<const Dim> batch = layout.batch();
    if (batch.size() < 2 || !batch.back().is_constant()) continue;
    const bool shares_keys =
        batch.size() > 2 && keys->rank() == batch.size() + 2 && keys->shape()[batch.size() - 1] == 1;
    const Dim heads = shares_keys ? Product(batch.last(2)) : batch.back();
    return heads.is_constant() ? heads.value() : batch.back().value();
  }
  const Value* unscaled = AsScaling(queries->producer()) ? AsScaling(queries->producer())->operand : queries;
  return queries->rank() == 3 ? MergedHeads(unscaled) : 1;
}

// Brings operands that broadcast against any layout of the scores into [batch, heads, rows, columns].
class Grid {
 public:
  Grid(Rewrite& at, int64_t heads) : at_(at), heads_(heads) {}

  Value* WithAllHeads(Value* x, Span<const Dim> batch) const { return Arrange(x, batch, true); }

  Value* BesideScores(Value* x, const ScoreLayout& layout) const {
    x = Arrange(x, layout.batch(), false);
    return layout.transposed ? SwapLastAxes(at_.builder(), x) : x;
  }

 private:
  Value* Arrange(Value* x, Span<const Dim> batch, bool all_heads) const {
    if (!x->has_shape()) return x;
    const Dims own = WithRank(x->shape(), batch.size() + 2);
    size_t split = batch.size();
    while (split > 0 && Product(batch.subspan(split)) != heads_) --split;
    const bool has_heads_axes = Product(batch.subspan(split)) == heads_;

    // Axes that merge into one must be repeated all or not at all. An axis that stays alone may still broadcast.
    Dims full = own;
    const auto fill = [&](size_t begin, size_t end, bool always) {
      const bool is_alone =
          has_heads_axes && end - begin - std::count_if(batch.begin() + begin, batch.begin() + end, IsOne) == 1;
      if (!always && (is_alone || std::all_of(&own[begin], &own[end], IsOne))) return;
      std::copy(batch.begin() + begin, batch.begin() + end, &full[begin]);
    };
    fill(0, split, false);
    fill(split, batch.size(), all_heads);
    if (full != own) {
      Dims repeats(full.size(), 1);
      for (size_t axis = 0; axis < batch.size(); ++axis) repeats[axis] = own[axis] == full[axis] ? 1 : full[axis];
      x = at_.builder().Op("Expand", {x, at_.builder().DimsVector(repeats)});
    }
    Dim count = Product(absl::MakeConstSpan(full).first(split));
    Dim heads = Product(absl::MakeConstSpan(full).subspan(split, batch.size() - split));
    if (!has_heads_axes && heads != 1) count = FloorDiv(std::exchange(heads, heads_), heads_);
    return at_.Reshape(x, {count, heads, own.end()[-2], own.back()});
  }

  Rewrite& at_;
  int64_t heads_;
};

// Null if nothing is added to the scores.
Value* BuildBias(Builder& b, const Grid& grid, const Scores& scores, DataType storage) {
  Values terms;
  for (const auto& [value, layout, factor] : scores.addends) {
    Value* term = grid.BesideScores(value, layout);
    terms.push_back(factor == 1 ? term : b.Op("Mul", {term, b.Scalar(factor, term)}));
  }
  for (const auto& [condition, layout, keeps, fill] : scores.added_covers) {
    Value* branches[] = {b.Scalar(fill, layout.scores), b.Scalar(0, layout.scores)};
    terms.push_back(b.Op("Where", {grid.BesideScores(condition, layout), branches[keeps], branches[!keeps]}));
  }
  const bool is_stored = std::ranges::all_of(terms, [&](const Value* term) { return term->dtype() == storage; });
  Value* bias = nullptr;
  for (Value* term : terms) {
    term = b.Cast(term, is_stored ? storage : kFloat32);
    bias = bias == nullptr ? term : b.Op("Add", {bias, term});
  }
  return bias != nullptr && scores.floor != nullptr ? b.Op("Max", {bias, b.Cast(scores.floor, bias->dtype())}) : bias;
}

Value* BuildMask(Builder& b, const Grid& grid, const Scores& scores) {
  Value* mask = nullptr;
  for (const Cover& cover : scores.covers) {
    Value* visible = grid.BesideScores(cover.keeps ? cover.condition : b.Op("Not", {cover.condition}), cover.layout);
    mask = mask == nullptr ? visible : b.Op("And", {mask, visible});
  }
  return mask;
}

// Whether a constant of shape [batch, heads, queries, 1] has one number for each head.
bool VariesByHeadAlone(const Value* column) {
  if (column->constant() == nullptr) return false;
  const StatusOr<Tensor> aligned = column->constant()->Owned();
  if (!aligned.ok() || aligned->count() == 0) return false;
  const std::vector<double> logits = aligned->ToDoubles();
  const int64_t heads = aligned->shape()[1], queries = aligned->shape()[2];
  for (int64_t i = 0; i < std::ssize(logits); ++i) {
    if (logits[i] != logits[i / queries % heads * queries]) return false;
  }
  return true;
}

// Null unless the column holds one logit for each head.
Value* BuildSink(Builder& b, Value* column, int64_t heads) {
  if (column->shape()[1] != heads) return nullptr;
  const Node* expand = column->ProducedBy("Expand");
  Value* logits = expand != nullptr && expand->input(0)->has_shape() ? expand->input(0) : column;
  if (const Dims shape = WithRank(logits->shape(), 4); shape[0] != 1 || shape[2] != 1) {
    if (!VariesByHeadAlone(column)) return nullptr;
    logits = b.Slice(b.Slice(column, 0, 0, 1), 2, 0, 1);
  }
  return b.Cast(b.Op("Expand", {b.Reshape(logits, {-1}), b.Ints({heads})}), kFloat32);
}

// An operand of the first product as [..., length, head size].
Value* Rows(Builder& b, const Node& product, int side) {
  const bool is_swapped =
      !product.is("MatMul") && product.attributes.GetBool(side == 0 ? "transpose_a" : "transpose_b");
  return is_swapped == (side == 0) ? SwapLastAxes(b, product.input(side)) : product.input(side);
}

void Fuse(Rewrite& at, const Scores& scores, const Weights& weights) {
  Node& second = *weights.product;
  const bool is_swapped = weights.layout.transposed;
  Builder& b = at.BuildBefore(second);
  Value* q = Rows(b, *scores.product, scores.transposed ? 1 : 0);
  Value* k = Rows(b, *scores.product, scores.transposed ? 0 : 1);
  Value* v = is_swapped ? SwapLastAxes(b, second.input(0)) : second.input(1);
  const Dim& head_size = q->shape().back().is_constant() ? q->shape().back() : k->shape().back();
  const Dim& value_size = v->shape().back();
  const int64_t heads = CountHeads(scores, q, k);
  if (!head_size.is_constant() || !value_size.is_constant() || heads == 0) {
    return at.Refuse(at.node(), "the sizes of the heads, ", head_size, " and ", value_size, ", are not fixed");
  }
  if (!IsNormalFloat(scores.scale) || (scores.softcap != 0 && !IsNormalFloat(scores.softcap))) {
    return at.Refuse(at.node(), "the scale or the soft cap is beyond the range of float32");
  }
  const ScoreLayout result{second.output(), is_swapped};
  const auto stays = [](const Dim& before, const Dim& after) { return before != 1 || after == 1; };
  if (!std::ranges::equal(weights.layout.batch(), result.batch(), stays)) {
    return at.Refuse(at.node(), "several sets of values share the attention weights");
  }
  Value* sink = scores.sink != nullptr ? BuildSink(b, scores.sink, heads) : nullptr;
  if (scores.sink != nullptr && sink == nullptr) {
    return at.Refuse(at.node(), "the logit that is appended to the scores is not one for each head");
  }

  const Grid grid(at, heads);
  const DataType storage = q->dtype() == v->dtype() ? q->dtype() : kFloat32;
  Attributes attributes = {{"heads", heads},
                           {"kv_heads", heads},
                           {"head_size", head_size.value()},
                           {"value_size", value_size.value()},
                           {"scale", scores.scale},
                           {"softcap", scores.softcap},
                           {"nan_to_zero", weights.nan_to_zero}};
  if (!scores.covers.empty()) {
    attributes.Set("mask_value", scores.covers[0].fill);
    attributes.Set("mask_replaces", 1);
  }
  const Span<const Dim> batch = scores.layouts.front().batch();
  Value* y = b.Op("frit.Attention",
                  {grid.WithAllHeads(b.Cast(q, storage), batch), grid.WithAllHeads(b.Cast(k, storage), batch),
                   grid.WithAllHeads(b.Cast(v, storage), result.batch()), BuildBias(b, grid, scores, storage),
                   BuildMask(b, grid, scores), nullptr, sink},
                  std::move(attributes));
  if (is_swapped) y = SwapLastAxes(b, y);
  if (result.batch().size() != 2 || result.batch()[1] != heads) y = at.Reshape(y, second.output()->shape());
  at.Replace({{second.output(), b.Cast(y, second.output()->dtype())}});
}

}  // namespace

// TensorFlow's converter spells Where as arithmetic. The two differ only in hidden scores that are not finite.
void RecoverMaskSelect(Rewrite& at) {
  static const Pattern scores = Pattern::Any(), visible = Pattern::Any(), fill = Pattern::AnyConstant();
  static const Pattern select =
      Pattern::Op("Add", {Pattern::Op("Mul", {Pattern::Op("Cast", {visible}), scores}),
                          Pattern::Op("Mul", {Pattern::Op("Cast", {Pattern::Op("Not", {visible})}), fill})});
  const Node* reader = at.node().output()->only_user();
  if (reader == nullptr || !reader->is("Softmax")) return;
  // Layers share the mask's nodes, so these need not die.
  const auto is_finite = [](const Match& found) { return std::isfinite(ScalarOf(found[fill]).value_or(NAN)); };
  if (const std::optional<Match> match = FindMatch(select, at.node().output(), Numbers::kAsRounded, is_finite)) {
    at.Replace(at.builder().Op("Where", {(*match)[visible], (*match)[scores], (*match)[fill]}));
  }
}

void FuseAttention(Rewrite& at) {
  const Node& softmax = at.node();
  if (!softmax.is("Softmax")) return;
  if (!softmax.output()->has_shape()) {
    const Node* reader = softmax.output()->only_user();
    if (reader != nullptr && reader->is("MatMul")) at.Refuse(softmax, "the rank of the scores is unknown");
    return;
  }
  const size_t rank = softmax.output()->rank();
  const size_t from_end = rank - NormalizeAxis(softmax.attributes.GetInt("axis"), rank).value();
  if (rank < 2 || from_end > 2) return;

  StatusOr<Scores> scores = TraceScores(softmax, from_end == 2);
  if (absl::IsNotFound(scores.status())) return;
  Scores unknown;
  const StatusOr<Weights> weights = TraceWeights(softmax, from_end == 2, scores.ok() ? *scores : unknown);
  if (absl::IsNotFound(weights.status())) return;
  if (!scores.ok() || !weights.ok())
    return at.Refuse(softmax, (scores.ok() ? weights.status() : scores.status()).message());
  Fuse(at, *scores, *weights);
}

}  // namespace frit::passes
