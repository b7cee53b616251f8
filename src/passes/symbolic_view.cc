#include "src/passes/symbolic_view.h"

#include <algorithm>

#include "src/graph/constants.h"
#include "src/passes/layout.h"

namespace frit::passes {
namespace {

// No exporter comes near this, and it keeps the work at each node constant.
constexpr int kMaxChain = 12;

void Append(const SymbolicView::Run& inner, SymbolicView::Runs& runs) {
  if (inner.extent == 1) return;
  if (!runs.empty() && runs.back().stride == inner.extent * inner.stride) {
    runs.back() = {runs.back().extent * inner.extent, inner.stride};
  } else {
    runs.push_back(inner);
  }
}

}  // namespace

std::optional<Dim> Quotient(const Dim& a, const Dim& b) {
  const Dim quotient = FloorDiv(a, b);
  return b != 0 && quotient * b == a ? std::optional(quotient) : std::nullopt;
}

SymbolicView::SymbolicView(const Dims& shape) : axes_(shape.size()) {
  Dim stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride = stride * shape[axis])
    Append({shape[axis], stride}, axes_[axis]);
}

bool SymbolicView::IsRearranged(const Value* value) {
  const Node* node = value->producer();
  if (node == nullptr || !value->has_shape() || node->input(0) == nullptr || !node->input(0)->has_shape()) return false;
  if (node->is("Gather")) return ScalarOf(node->input(1)).has_value();
  return node->def().is(Trait::kView) || node->is("Transpose") || node->is("Expand") || node->is("Slice") ||
         node->is("Split");
}

Value* SymbolicView::Origin(Value* value, int most_steps) {
  for (int step = 0; step < most_steps && IsRearranged(value); ++step) value = value->producer()->input(0);
  return value;
}

std::optional<SymbolicView> SymbolicView::Of(const Value* value, const Value* source) {
  std::vector<const Value*> chain;
  for (; value != source; value = value->producer()->input(0)) {
    if (chain.size() == kMaxChain || !IsRearranged(value)) return std::nullopt;
    chain.push_back(value);
  }
  if (!source->has_shape()) return std::nullopt;
  std::optional<SymbolicView> view(source->shape());
  for (; view && !chain.empty(); chain.pop_back()) view = view->Through(chain.back());
  return view;
}

std::optional<SymbolicView> SymbolicView::Through(const Value* result) const {
  const Node& node = *result->producer();
  if (node.def().is(Trait::kView)) return Reshaped(result->shape());
  if (node.is("Transpose")) return Transposed(*PermutationOf(node));
  if (node.is("Expand")) return Expanded(node.input(0)->shape(), result->shape());
  if (node.is("Slice")) return Sliced(node);

  const int axis = NormalizeAxis(node.attributes.GetInt("axis"), axes_.size()).value();
  const Dim& size = node.input(0)->shape()[axis];
  if (node.is("Gather")) {
    const int64_t index = IntsOf(node.input(1))->front();
    const Dim first = index < 0 ? size + index : index;
    if (first.lower_bound() < 0 || !ProvablyLessOrEqual(first + 1, size)) return std::nullopt;
    const std::optional<SymbolicView> one = Narrowed(axis, first, 1);
    return one ? one->Reshaped(result->shape()) : std::nullopt;
  }
  Dim first;
  for (size_t part = 0; node.output(part) != result; ++part) {
    if (node.output(part) == nullptr) return std::nullopt;
    first = first + node.output(part)->shape()[axis];
  }
  return Narrowed(axis, first, result->shape()[axis]);
}

SymbolicView SymbolicView::Transposed(const Shape& permutation) const {
  SymbolicView view = *this;
  for (size_t axis = 0; axis < axes_.size(); ++axis) view.axes_[axis] = axes_[permutation[axis]];
  return view;
}

std::optional<SymbolicView> SymbolicView::Narrowed(size_t axis, const Dim& first, const Dim& extent,
                                                   int64_t step) const {
  if (axes_[axis].size() != 1) return axes_[axis].empty() && extent == 1 ? std::optional(*this) : std::nullopt;
  SymbolicView view = *this;
  const Dim& stride = axes_[axis][0].stride;
  view.offset_ = offset_ + first * stride;
  view.axes_[axis].clear();
  Append({extent, stride * step}, view.axes_[axis]);
  return view;
}

SymbolicView::Runs SymbolicView::Flattened() const {
  Runs flat;
  for (const Runs& runs : axes_) {
    for (const Run& run : runs) Append(run, flat);
  }
  return flat;
}

// Deals the runs out to the new axes, from the innermost on.
std::optional<SymbolicView> SymbolicView::Reshaped(const Dims& shape) const {
  Runs rest = Flattened();
  SymbolicView view = *this;
  view.axes_.assign(shape.size(), {});
  for (size_t axis = shape.size(); axis-- > 0;) {
    Runs& runs = view.axes_[axis];
    for (Dim needed = shape[axis]; needed != 1;) {
      if (rest.empty()) return std::nullopt;
      Run& inner = rest.back();
      if (const std::optional<Dim> remaining = Quotient(needed, inner.extent)) {
        runs.insert(runs.begin(), inner);
        rest.pop_back();
        needed = *remaining;
      } else if (const std::optional<Dim> outer = Quotient(inner.extent, needed)) {
        runs.insert(runs.begin(), {needed, inner.stride});
        inner = {*outer, inner.stride * needed};
        needed = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  return rest.empty() ? std::optional(view) : std::nullopt;
}

std::optional<SymbolicView> SymbolicView::Expanded(const Dims& from, const Dims& to) const {
  SymbolicView view = *this;
  view.axes_.insert(view.axes_.begin(), to.size() - from.size(), {});
  const Dims aligned = WithRank(from, to.size());
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (aligned[axis] == to[axis]) continue;
    if (aligned[axis] != 1) return std::nullopt;
    Append({to[axis], 0}, view.axes_[axis]);
  }
  return view;
}

std::optional<SymbolicView> SymbolicView::Sliced(const Node& slice) const {
  const std::optional<std::vector<SlicedAxis>> sliced = SlicedAxes(slice);
  if (!sliced) return std::nullopt;
  std::optional<SymbolicView> view = *this;
  for (const auto& [axis, first, step] : *sliced) {
    if (view) view = view->Narrowed(axis, first, slice.output()->shape()[axis], step);
  }
  return view;
}

}  // namespace frit::passes
