// Gives the phase of a real signal's Fourier transform as PyTorch does.
//
// PyTorch's exporters write atan2(im, re) as atan(im / re), plus or minus pi where re < 0, and choose the sign by
// im > 0. That gives -pi where im is zero, and PyTorch gives +pi. The first and the Nyquist bin of a real signal always
// have such an im, so a vocoder would get a phase that it was not trained on. This is the one rewrite that changes a
// finite result. It is no optimisation, so nothing switches it off, and a comparison's reference has it too.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "src/graph/constants.h"
#include "src/ops/builder.h"
#include "src/passes/passes.h"

namespace frit::passes {
namespace {

constexpr std::string_view kRule = "spectrum_phase";
constexpr int kMaxSteps = 16;

bool OnlyConverts(const Node* node) {
  return node != nullptr &&
         (node->is("Identity") || (node->is("Cast") && kFloatTypes.contains(node->output()->dtype())));
}

// Constants need not have been folded, nor duplicates merged.
const Value* Unconverted(const Value* value) {
  for (int step = 0; step < kMaxSteps && OnlyConverts(value->producer()); ++step) value = value->producer()->input(0);
  return value;
}

std::optional<double> NumberOf(const Value* value) { return ScalarOf(Unconverted(value)); }

// The operand that the node rearranges or scales by a positive number, so that each element keeps its sign; or null.
const Value* SourceOf(const Node& node) {
  if (node.is("Mul") && NumberOf(node.input(0)) > 0) return node.input(1);
  if (node.is("Mul") || node.is("Div")) {
    const Node* root = Unconverted(node.input(1))->ProducedBy("Sqrt");
    return root != nullptr || NumberOf(node.input(1)) > 0 ? node.input(0) : nullptr;
  }
  const bool rearranges =
      node.def().is(Trait::kView) || node.is("Transpose") || node.is("Gather") || node.is("Slice") || node.is("Split");
  return rearranges || OnlyConverts(&node) ? node.input(0) : nullptr;
}

// The real parts of a transform's result, or the imaginary ones.
struct Part {
  const Node* transform;
  int64_t index;
  bool operator==(const Part&) const = default;
};

// Which element of each pair along `axis` of its operand the node puts in `result`, if it picks one.
std::optional<int64_t> PickedIndex(const Node& node, const Value* result, int axis) {
  const auto is_axis = [&](int64_t named) { return NormalizeAxis(named, node.input(0)->rank()).value_or(-1) == axis; };
  if (node.is("Gather") && is_axis(node.attributes.GetInt("axis"))) {
    const std::optional<Shape> indices = IntsOf(node.input(1));
    return indices && indices->size() == 1 ? std::optional(indices->front() & 1) : std::nullopt;
  }
  if ((!node.is("Split") && !node.is("Slice")) || result->shape()[axis] != 1) return std::nullopt;
  if (node.is("Split")) return result == node.output(0) ? 0 : 1;
  const std::optional<Shape> starts = IntsOf(node.input(1));
  const std::optional<Shape> axes = IntsOf(node.input(3));
  for (size_t i = 0; starts && (axes || node.input(3) == nullptr) && i < starts->size(); ++i) {
    if (is_axis(axes ? (*axes)[i] : static_cast<int64_t>(i))) return (*starts)[i] == -1 || (*starts)[i] > 0 ? 1 : 0;
  }
  return std::nullopt;
}

// Where the axis of pairs is in `result`, given where it is in `operand`.
std::optional<int> FollowAxis(const Node& node, const Value* operand, const Value* result, int axis) {
  const auto from_end = static_cast<int>(operand->rank()) - axis;
  int moved = static_cast<int>(result->rank()) - from_end;
  if (node.is("Transpose")) {
    if (!node.attributes.Has("perm")) return from_end - 1;
    const Shape& permutation = node.attributes.GetInts("perm");
    moved = static_cast<int>(std::ranges::find(permutation, axis) - permutation.begin());
  } else if (node.is("Gather") || node.is("Slice")) {
    // Neither may reorder the pair itself.
    const std::optional<Shape> axes = node.is("Gather") ? Shape{node.attributes.GetInt("axis")} : IntsOf(node.input(3));
    const auto is_pair = [&](int64_t named) { return named == axis || named == -from_end; };
    if (node.is("Gather") ? from_end > 1 || is_pair(axes->front())
                          : node.input(4) != nullptr && (!axes || std::ranges::any_of(*axes, is_pair))) {
      return std::nullopt;
    }
  } else if (node.def().is(Trait::kView) && from_end > 1 && operand->shape() != result->shape()) {
    return std::nullopt;
  }
  const bool is_kept = moved >= 0 && moved < std::ssize(result->shape()) && result->shape()[moved] == 2;
  return is_kept ? std::optional(moved) : std::nullopt;
}

// The values from a transform's result to `value`, if signs stay on the way; else none.
std::vector<const Value*> PathFromTransform(const Value* value) {
  std::vector<const Value*> path;
  while (value != nullptr && value->has_shape() && value->producer() != nullptr && path.size() < kMaxSteps) {
    path.insert(path.begin(), value);
    if (value->ProducedBy("STFT") != nullptr || value->ProducedBy("DFT") != nullptr) return path;
    value = SourceOf(*value->producer());
  }
  return {};
}

// A transform over several axes is a chain, whose first link reads the signal.
bool HasRealSignal(const Node* transform) {
  for (int step = 0; step < kMaxSteps; ++step) {
    const Value* signal = transform->input(0);
    if ((transform->is("STFT") && signal->rank() == 2) || signal->shape().back() == 1) return true;
    const std::vector<const Value*> path = PathFromTransform(signal);
    if (path.empty()) break;
    transform = path.front()->producer();
  }
  return false;
}

std::optional<Part> PartOf(const Value* value) {
  const std::vector<const Value*> path = PathFromTransform(value);
  if (path.empty() || path[0]->shape().back() != 2 || !HasRealSignal(path[0]->producer())) return std::nullopt;
  std::optional<int> axis = static_cast<int>(path[0]->rank()) - 1;
  for (size_t i = 1; i < path.size() && axis; ++i) {
    const Node& node = *path[i]->producer();
    if (const std::optional<int64_t> index = PickedIndex(node, path[i], *axis))
      return Part{path[0]->producer(), *index};
    axis = FollowAxis(node, path[i - 1], path[i], *axis);
  }
  return std::nullopt;
}

// A Where that chooses by the sign of a value.
struct Choice {
  Value* tested;
  Value* zero;
  Value* if_negative;
  Value* if_positive;
  bool zero_is_positive;
};

std::optional<Choice> AsChoice(const Node* where) {
  const Node* test = where != nullptr && where->is("Where") ? where->input(0)->producer() : nullptr;
  if (test == nullptr) return std::nullopt;
  const bool is_greater = test->is("Greater") || test->is("GreaterOrEqual");
  if (!is_greater && !test->is("Less") && !test->is("LessOrEqual")) return std::nullopt;
  const int side = NumberOf(test->input(1)) == 0 ? 0 : 1;
  if (NumberOf(test->input(1 - side)) != 0) return std::nullopt;
  const bool holds_if_positive = is_greater == (side == 0);
  return Choice{.tested = test->input(side),
                .zero = test->input(1 - side),
                .if_negative = where->input(holds_if_positive ? 2 : 1),
                .if_positive = where->input(holds_if_positive ? 1 : 2),
                .zero_is_positive = holds_if_positive == test->op().ends_with("OrEqual")};
}

// Whether `value` is `angle` plus `sign` times pi, to the rounding of a half type.
bool IsTurned(const Value* value, const Value* angle, double sign) {
  const Node* node = value->producer();
  if (node == nullptr || !(node->is("Add") || node->is("Sub"))) return false;
  const int side = node->is("Add") && Unconverted(node->input(1)) == angle ? 1 : 0;
  const double turn = NumberOf(node->input(1 - side)).value_or(0) * (node->is("Sub") ? -1 : 1);
  return Unconverted(node->input(side)) == angle && std::abs(turn - sign * std::numbers::pi) < 2e-3;
}

}  // namespace

Status CorrectSpectrumPhase(Graph& graph, const PassContext& context) {
  for (Node* node : graph.nodes()) {
    const std::optional<Choice> half_plane = node->erased() ? std::nullopt : AsChoice(node);
    if (!half_plane || half_plane->if_negative->only_user() == nullptr) continue;
    Node* left_half = half_plane->if_negative->producer();
    const std::optional<Choice> quadrant = AsChoice(left_half);
    if (!quadrant || quadrant->zero_is_positive) continue;
    const Value* angle = Unconverted(half_plane->if_positive);
    const Node* slope =
        angle->ProducedBy("Atan") ? Unconverted(angle->producer()->input(0))->ProducedBy("Div") : nullptr;
    if (slope == nullptr || !IsTurned(quadrant->if_positive, angle, 1) || !IsTurned(quadrant->if_negative, angle, -1)) {
      continue;
    }
    const std::optional<Part> imaginary = PartOf(slope->input(0));
    if (!imaginary || imaginary->index != 1 || PartOf(quadrant->tested) != imaginary) continue;
    const Part real = {imaginary->transform, 0};
    if (PartOf(slope->input(1)) != real || PartOf(half_plane->tested) != real) continue;

    Builder builder(graph, left_half, kRule);
    Value* is_below = builder.Op("Less", {quadrant->tested, quadrant->zero});
    Value* turned = builder.Op("Where", {is_below, quadrant->if_negative, quadrant->if_positive});
    FRIT_TRY(builder.status());
    context.log.Applied(kRule, *node);
    Replace(graph, left_half, {turned});
  }
  return OkStatus();
}

}  // namespace frit::passes
