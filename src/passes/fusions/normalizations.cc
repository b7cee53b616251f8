// Normalisations that are spelled out in reductions and arithmetic.

#include <algorithm>

#include "src/graph/constants.h"
#include "src/passes/rules.h"

namespace frit::passes {
namespace {

// A fused node needs a scale with an entry for each element of a row, or for each channel.
constexpr int64_t kLongestScale = 1 << 22;

// The axes that a reduction keeps as units, counted from the end, sorted and distinct. Empty if it drops them, or they
// are unknown or do not fit.
Shape KeptAxes(const Node& reduction) {
  const Value* x = reduction.input(0);
  Shape axes = IntsOf(reduction.input(1)).value_or(Shape());
  if (!reduction.attributes.GetBool("keepdims") || x->has_shape() != reduction.output()->has_shape()) return {};
  for (int64_t& axis : axes) {
    if (axis >= 0 && !x->has_shape()) return {};
    if (axis >= 0) axis -= static_cast<int64_t>(x->rank());
  }
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

// The extents of the trailing axes that all the means of a match reduce.
std::optional<Shape> NormalizedShape(Rewrite& at, const Value* x, const Match& match) {
  const Node& first = **std::ranges::find(match.nodes(), "ReduceMean", &Node::op);
  const Shape axes = KeptAxes(first);
  const auto agrees = [&](const Node* node) { return !node->is("ReduceMean") || KeptAxes(*node) == axes; };
  if (axes.empty() || axes[0] != -static_cast<int64_t>(axes.size()) || !std::ranges::all_of(match.nodes(), agrees)) {
    at.Refuse(first, "the means are not over the same trailing axes, with keepdims set");
    return std::nullopt;
  }
  std::optional<Shape> shape =
      x->has_shape() ? ToShape(absl::MakeConstSpan(x->shape()).last(axes.size())) : std::nullopt;
  if (!shape) at.Refuse(first, "the normalised extents are not fixed");
  if (shape && ElementCount(*shape) > kLongestScale) {
    at.Refuse(first, "a row has over ", kLongestScale, " elements");
    return std::nullopt;
  }
  return shape;
}

Value* Ones(Builder& b, const Shape& shape, const Value* like) {
  const std::vector<float> ones(ElementCount(shape), 1);
  return b.Constant(Tensor::Of<float>(shape, ones).To(like->dtype()).value());
}

Pattern Mean(const Pattern& x) { return Pattern::Op("ReduceMean", {x}); }

// The variance as the mean square less the squared mean, which rounding can take below zero.
Pattern VarianceOfMoments(const Pattern& x) {
  const Pattern mean = Mean(x);
  const Pattern difference = Mean(x * x) - mean * mean;
  return Pattern::Either(Pattern::Op("Max", {difference, 0}), difference);
}

// centered / sqrt(variance + epsilon). Some frameworks fold the scale into the root, so that no value is just that.
class Normalization {
 public:
  Normalization(std::string_view op, Pattern x, const Pattern& centered, const Pattern& variance)
      : op_(op),
        x_(std::move(x)),
        whole_(WithAffine(centered * Power(Pattern::Either(variance + epsilon_, variance), -0.5))) {}

  // The scale and the bias stay nodes, for a later rule to fold where they fit.
  void Fuse(Rewrite& at) const {
    const std::optional<Match> match =
        at.Find(whole_, [&](const Match& found) { return found[epsilon_] == nullptr || ScalarOf(found[epsilon_]); });
    if (!match) return;
    Value* x = (*match)[x_];
    const std::optional<Shape> shape = NormalizedShape(at, x, *match);
    if (!shape) return;
    Builder& b = at.builder();
    Value* y =
        b.Op(op_, {x, Ones(b, *shape, x)},
             {{"axis", -static_cast<int64_t>(shape->size())}, {"epsilon", ScalarOf((*match)[epsilon_]).value_or(0)}});
    if ((*match)[scale_] != nullptr) y = b.Op("Mul", {y, (*match)[scale_]});
    at.Replace((*match)[bias_] != nullptr ? b.Op("Add", {y, (*match)[bias_]}) : y);
  }

 private:
  Pattern WithAffine(const Pattern& plain) const {
    return Pattern::Either(plain, Pattern::Either(plain * scale_ + bias_, plain * scale_));
  }

  std::string_view op_;
  Pattern epsilon_ = Pattern::AnyConstant(), scale_ = Pattern::AnyConstant(), bias_ = Pattern::AnyConstant();
  Pattern x_, whole_;
};

// Whether the node, whose scale is one, only normalises each entry of its axis 1 as a whole.
bool NormalizesEachChannel(const Node& norm) {
  if (!norm.output()->has_shape() || norm.output(1) != nullptr || norm.output(2) != nullptr) return false;
  if (norm.is("InstanceNormalization")) return true;
  const Dims& shape = norm.output()->shape();
  if (norm.is("LayerNormalization")) {
    return norm.input(2) == nullptr && NormalizeAxis(norm.attributes.GetInt("axis"), shape.size()).value_or(0) == 2;
  }
  return norm.input(3) == nullptr && !norm.attributes.GetBool("silu") && shape[1] == norm.attributes.GetInt("groups");
}

}  // namespace

void FuseLayerNorm(Rewrite& at) {
  static const Pattern x = Pattern::Any();
  static const Pattern centered = x - Mean(x);
  static const Normalization layer_norm(
      "LayerNormalization", x, centered,
      Pattern::Either(Mean(centered * centered), Pattern::Either(VarianceOfMoments(x), VarianceOfMoments(centered))));
  layer_norm.Fuse(at);
}

void FuseRmsNorm(Rewrite& at) {
  static const Pattern x = Pattern::Any();
  static const Normalization rms_norm("RMSNormalization", x, x, Mean(x * x));
  rms_norm.Fuse(at);
}

// Exporters normalise each group as one channel of a reshaped tensor.
void FuseGroupNorm(Rewrite& at) {
  static const Pattern x = Pattern::Any();
  static const Pattern grouped = Pattern::Op("Reshape", {x});
  static const Pattern norm = Pattern::Either(Pattern::Op("LayerNormalization", {grouped, 1}),
                                              Pattern::Either(Pattern::Op("InstanceNormalization", {grouped, 1, 0}),
                                                              Pattern::Op("frit.GroupNormalization", {grouped, 1, 0})));
  static const Pattern restored = Pattern::Op("Reshape", {norm});
  const std::optional<Match> match =
      at.Find(restored, [](const Match& found) { return NormalizesEachChannel(*found[norm]->producer()); });
  if (!match || !at.node().output()->has_shape()) return;
  const Node& inner = *(*match)[norm]->producer();
  const Dims& shape = at.node().output()->shape();
  const Dims& groups = (*match)[grouped]->shape();
  if (shape.size() < 2 || shape[0] != groups[0] || !shape[1].is_constant() || !groups[1].is_constant() ||
      Mod(shape[1], groups[1]) != 0) {
    // Between two Reshapes, that is ordinary and no near miss.
    if (inner.is("LayerNormalization")) return;
    return at.Refuse(inner, ToString(groups), " is not ", ToString(shape), " with its channels in groups");
  }
  if (shape[1].value() > kLongestScale) return at.Refuse(inner, "there are over ", kLongestScale, " channels");
  Builder& b = at.builder();
  Value* scale = Ones(b, {shape[1].value()}, (*match)[x]);
  at.Replace(b.Op("frit.GroupNormalization", {at.Reshape((*match)[x], shape), scale, b.Op("Sub", {scale, scale})},
                  {{"groups", groups[1].value()}, {"epsilon", inner.attributes.GetFloat("epsilon")}}));
}

void FuseSoftmax(Rewrite& at) {
  static const Pattern x = Pattern::Any();
  static const Pattern largest = Pattern::Op("ReduceMax", {x});
  static const Pattern powers = Pattern::Op("Exp", {Pattern::Either(Pattern::Op("Sub", {x, largest}), x)});
  static const Pattern sum = Pattern::Op("ReduceSum", {powers});
  static const Pattern softmax = powers / sum;
  const std::optional<Match> match = at.Find(softmax);
  if (!match) return;
  const Node& reduction = *(*match)[sum]->producer();
  const Shape axes = KeptAxes(reduction);
  if (axes.size() != 1 || ((*match)[largest] != nullptr && KeptAxes(*(*match)[largest]->producer()) != axes)) {
    return at.Refuse(reduction, "the reductions are not over one and the same axis, with keepdims set");
  }
  at.Replace(at.builder().Op("Softmax", {(*match)[x]}, {{"axis", axes[0]}}));
}

}  // namespace frit::passes
