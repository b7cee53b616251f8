#include <algorithm>

#include "src/graph/constants.h"
#include "src/passes/layout.h"
#include "src/passes/rules.h"
#include "src/passes/symbolic_view.h"

namespace frit::passes {
namespace {

bool JoinsLastAxis(const Node& concat) {
  const Value* result = concat.output();
  return concat.inputs().size() == 2 && result->has_shape() && result->shape().back().is_constant() &&
         NormalizeAxis(concat.attributes.GetInt("axis"), result->rank()).value_or(-1) == result->rank() - 1;
}

// How far back to look for the value that a part is cut from.
constexpr int kMostSteps = 8;

// Whether `part` holds these channels of `whole`, in whatever shape. Both may be cut from a third value.
bool HoldsChannels(const Value* part, Value* whole, int64_t first, int64_t count, int64_t step) {
  for (const Value* source : {whole, SymbolicView::Origin(whole, kMostSteps)}) {
    const std::optional<SymbolicView> found = SymbolicView::Of(part, source);
    std::optional<SymbolicView> wanted = SymbolicView::Of(whole, source);
    if (wanted) wanted = wanted->Narrowed(whole->rank() - 1, first, count, step);
    if (found && wanted && found->offset() == wanted->offset() && found->Flattened() == wanted->Flattened())
      return true;
  }
  return false;
}

// Whether the members of each pair are neighbours. Empty unless the two are the pairs of `x`, and `joined` puts
// values of their shape back in the same places.
std::optional<bool> IsInterleaved(Value* x, const Value* first, const Value* second, const Node& joined) {
  if (!x->has_shape() || x->rank() == 0 || !x->shape().back().is_constant() || !JoinsLastAxis(joined))
    return std::nullopt;
  const int64_t pairs = x->shape().back().value() / 2;
  const Dim& run = joined.input(0)->shape().back();
  if (x->shape().back() != 2 * pairs || !SameShape(joined.input(0), joined.input(1))) return std::nullopt;
  if (run == pairs && HoldsChannels(first, x, 0, pairs, 1) && HoldsChannels(second, x, pairs, pairs, 1)) return false;
  if (run == 1 && HoldsChannels(first, x, 0, pairs, 2) && HoldsChannels(second, x, 1, pairs, 2)) return true;
  return std::nullopt;
}

Pattern PerhapsReshaped(const Pattern& pattern) { return Pattern::Either(Pattern::Op("Reshape", {pattern}), pattern); }

// Whether an angle has the channels `width`, and otherwise broadcasts to `x`.
bool FitsAngle(const Value* angle, const Value* x, const Dim& width) {
  if (!angle->has_shape() || angle->rank() == 0 || angle->rank() > x->rank() || angle->shape().back() != width)
    return false;
  const auto fits = [](const Dim& own, const Dim& extent) { return own == 1 || extent != 1; };
  return std::ranges::equal(WithRank(angle->shape(), x->rank()), x->shape(), fits);
}

// x * cos + concat(-second, first) * sin
void FuseRotatedSum(Rewrite& at) {
  static const Pattern x = Pattern::Any(), cos = Pattern::Any(), sin = Pattern::Any();
  static const Pattern first = Pattern::Any(), second = Pattern::Any();
  static const Pattern joined = Pattern::Op("Concat", {PerhapsReshaped(Pattern::Op("Neg", {second})), first});
  static const Pattern rotated = PerhapsReshaped(joined);
  static const Pattern sum = Pattern::Op("Add", {Pattern::Op("Mul", {x, cos}), Pattern::Op("Mul", {rotated, sin})});
  std::optional<bool> interleaved;
  const std::optional<Match> match = at.Find(sum, [&](const Match& found) {
    interleaved = IsInterleaved(found[x], found[first], found[second], *found[joined]->producer());
    return interleaved && SameShape(found[rotated], found[x]) &&
           FitsAngle(found[cos], found[x], found[x]->shape().back()) &&
           FitsAngle(found[sin], found[x], found[x]->shape().back());
  });
  if (!match) return;
  at.Replace(at.builder().Op("frit.RotaryEmbedding", {(*match)[x], (*match)[cos], (*match)[sin]},
                             {{"interleaved", *interleaved}}));
}

// concat(first * cos - second * sin, second * cos + first * sin)
void FuseRotatedPairs(Rewrite& at) {
  static const Pattern first = Pattern::Any(), second = Pattern::Any(), cos = Pattern::Any(), sin = Pattern::Any();
  const auto times = [](const Pattern& a, const Pattern& b) { return Pattern::Op("Mul", {a, b}); };
  static const Pattern joined =
      Pattern::Op("Concat", {PerhapsReshaped(Pattern::Op("Sub", {times(first, cos), times(second, sin)})),
                             PerhapsReshaped(Pattern::Op("Add", {times(second, cos), times(first, sin)}))});
  static const Pattern result = PerhapsReshaped(joined);
  Value* x = nullptr;
  std::optional<bool> interleaved;
  const std::optional<Match> match = at.Find(result, [&](const Match& found) {
    const Value* half = found[first];
    if (!SameShape(half, found[second]) || half->rank() == 0 || !at.node().output()->has_shape()) return false;
    Dims whole = half->shape();
    whole.back() = whole.back() * 2;
    x = found[first];
    for (int step = 0; step < 4 && x->fact.shape != whole && SymbolicView::IsRearranged(x); ++step)
      x = x->producer()->input(0);
    interleaved = IsInterleaved(x, half, found[second], *found[joined]->producer());
    return interleaved && x->shape() == whole && at.node().output()->shape() == whole &&
           FitsAngle(found[cos], half, half->shape().back()) && FitsAngle(found[sin], half, half->shape().back());
  });
  if (!match) return;
  Builder& b = at.builder();
  const auto per_channel = [&](Value* per_pair) {
    Dims shape = per_pair->shape();
    shape.back() = shape.back() * 2;
    if (*interleaved) per_pair = b.Unsqueeze(per_pair, {-1});
    return at.Reshape(b.Op("Concat", {per_pair, per_pair}, {{"axis", -1}}), shape);
  };
  at.Replace(b.Op("frit.RotaryEmbedding", {x, per_channel((*match)[cos]), per_channel((*match)[sin])},
                  {{"interleaved", *interleaved}}));
}

}  // namespace

void FuseRotary(Rewrite& at) {
  if (at.node().is("Add")) return FuseRotatedSum(at);
  FuseRotatedPairs(at);
}

// The operator passes the channels beyond its angles through.
void FusePartialRotary(Rewrite& at) {
  const Node& concat = at.node();
  const Node* rotary =
      concat.is("Concat") && JoinsLastAxis(concat) ? SoleProducer(concat.input(0), "frit.RotaryEmbedding") : nullptr;
  if (rotary == nullptr || !SymbolicView::IsRearranged(rotary->input(0))) return;
  Value* x = rotary->input(0)->producer()->input(0);
  if (!SameShape(x, concat.output()) || !rotary->output()->shape().back().is_constant()) return;
  const int64_t leading = rotary->output()->shape().back().value();
  if (!HoldsChannels(rotary->input(0), x, 0, leading, 1) ||
      !HoldsChannels(concat.input(1), x, leading, x->shape().back().value() - leading, 1)) {
    return;
  }
  at.Replace(Rebuild(at.builder(), *rotary, {x, rotary->input(1), rotary->input(2)})[0]);
}

// The rotation works in any order of the leading axes. Done first, it leaves a Transpose that attention can take in.
void RotateBeforeTranspose(Rewrite& at) {
  const Node& rotary = at.node();
  const Node* transpose = rotary.is("frit.RotaryEmbedding") ? SoleProducer(rotary.input(0), "Transpose") : nullptr;
  const std::optional<Shape> permutation = transpose == nullptr ? std::nullopt : PermutationOf(*transpose);
  if (!permutation || !rotary.output()->has_shape() || permutation->back() != permutation->size() - 1) return;
  Shape inverse(permutation->size());
  for (size_t axis = 0; axis < inverse.size(); ++axis) inverse[(*permutation)[axis]] = static_cast<int64_t>(axis);
  Builder& b = at.builder();
  const auto undo = [&](Value* angle) {
    return b.Transpose(at.Reshape(angle, WithRank(angle->shape(), inverse.size())), inverse);
  };
  at.Replace(b.Transpose(Rebuild(b, rotary, {transpose->input(0), undo(rotary.input(1)), undo(rotary.input(2))})[0],
                         *permutation));
}

}  // namespace frit::passes
