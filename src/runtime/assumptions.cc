#include "src/runtime/assumptions.h"

#include <algorithm>

#include "src/base/hash_map.h"
#include "src/runtime/feeds.h"

namespace frit {

Assumptions::Assumptions(Span<const Port> ports) : ports_(ports) {
  HashMap<Dim, Axis> first_axes;
  for (size_t input = 0; input < ports.size(); ++input) {
    const std::optional<Dims>& shape = ports[input].fact.shape;
    if (!shape) continue;
    if (shape->empty()) scalars_.push_back(input);
    for (size_t index = 0; index < shape->size(); ++index) {
      if ((*shape)[index].is_constant()) continue;
      const auto [first, is_new] = first_axes.emplace((*shape)[index], Axis{input, index});
      if (!is_new) ties_.emplace_back(Axis{input, index}, first->second);
    }
  }
}

Status Assumptions::Check(Span<const Datum> inputs) const {
  for (const size_t input : scalars_) {
    FRIT_REQUIRE(inputs[input].tensor().rank() == 0, Mismatch(ports_[input], inputs[input]));
  }
  for (const auto& [axis, first] : ties_) {
    FRIT_REQUIRE(axis.Extent(inputs) == first.Extent(inputs), Mismatch(ports_[axis.input], inputs[axis.input]),
                 ", and input '", ports_[first.input].name, "' makes ", (*ports_[first.input].fact.shape)[first.index],
                 " ", first.Extent(inputs));
  }
  return OkStatus();
}

Loosening Assumptions::LooseningFor(Span<const Datum> inputs) const {
  Loosening loosening = {.distinct_dims = std::ranges::any_of(ties_, [&](const auto& tie) {
                           return tie.first.Extent(inputs) != tie.second.Extent(inputs);
                         })};
  for (const size_t input : scalars_) {
    if (const size_t rank = inputs[input].tensor().rank(); rank > 0) loosening.ranks[ports_[input].name] = rank;
  }
  return loosening;
}

}  // namespace frit
