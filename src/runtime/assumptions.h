#pragma once

#include <vector>

#include "src/onnx/import.h"
#include "src/runtime/port.h"

namespace frit {

// What the passes take on trust from a model's declared inputs, although exporters get it wrong and ONNX Runtime does
// not mind: that dimensions of one name are equal, and that a scalar has no axes.
class Assumptions {
 public:
  Assumptions() = default;
  // `ports` must outlive this.
  explicit Assumptions(Span<const Port> ports);

  bool empty() const { return ties_.empty() && scalars_.empty(); }
  // These take inputs as BindFeeds gives them.
  Status Check(Span<const Datum> inputs) const;
  // The least that must be set aside for the inputs.
  Loosening LooseningFor(Span<const Datum> inputs) const;

 private:
  struct Axis {
    int64_t Extent(Span<const Datum> inputs) const { return inputs[input].tensor().shape()[index]; }

    size_t input;
    size_t index;
  };

  Span<const Port> ports_;
  std::vector<std::pair<Axis, Axis>> ties_;  // An axis, and the first of its name.
  std::vector<size_t> scalars_;
};

}  // namespace frit
