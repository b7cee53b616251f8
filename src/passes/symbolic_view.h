#pragma once

#include <climits>
#include <optional>
#include <vector>

#include "src/graph/graph.h"

namespace frit::passes {

// Where the elements of a value lie in a dense tensor that it was reshaped, transposed, sliced or repeated from.
// Two chains of such nodes that do the same give the same view, however they are spelled.
class SymbolicView {
 public:
  // An axis is a nest of runs, outermost first. An axis of extent 1 has none.
  struct Run {
    Dim extent, stride;
    bool operator==(const Run&) const = default;
  };
  using Runs = std::vector<Run>;

  explicit SymbolicView(const Dims& shape);

  // Whether the producer of `value` only rearranges its first input.
  static bool IsRearranged(const Value* value);
  // What `value` is a rearrangement of, at most so many nodes back, or else `value`.
  static Value* Origin(Value* value, int most_steps = INT_MAX);
  // The view of `value`, if it is `source` rearranged.
  static std::optional<SymbolicView> Of(const Value* value, const Value* source);

  // The view of `result`, given that this is the view of its producer's first input.
  std::optional<SymbolicView> Through(const Value* result) const;
  std::optional<SymbolicView> Reshaped(const Dims& shape) const;
  SymbolicView Transposed(const Shape& permutation) const;
  std::optional<SymbolicView> Narrowed(size_t axis, const Dim& first, const Dim& extent, int64_t step = 1) const;

  const Dim& offset() const { return offset_; }
  const Runs& axis(size_t index) const { return axes_[index]; }
  // The order of all elements, whatever the shape.
  Runs Flattened() const;

 private:
  std::optional<SymbolicView> Expanded(const Dims& from, const Dims& to) const;
  std::optional<SymbolicView> Sliced(const Node& slice) const;

  Dim offset_;
  std::vector<Runs> axes_;
};

// a / b, if that is exact in every run.
std::optional<Dim> Quotient(const Dim& a, const Dim& b);

}  // namespace frit::passes
