#pragma once

#include <vector>

#include "providers/cuda/kernels/sort_catalog.h"
#include "providers/cuda/operators/families.h"

namespace frit::cuda {

Lines LinesAlong(const Shape& shape, int axis);

// The passes that find the first `k` elements of each line in sorted order. Of equal elements the earlier comes first.
class PlannedSort {
 public:
  // `k` is from 1 to the lines' extent.
  static StatusOr<PlannedSort> Plan(PrepareContext& context, DataType dtype, const Lines& lines, int64_t k,
                                    bool descending);

  // Either result may be null.
  void Run(const RunContext& run, const void* input, void* values, int64_t* positions) const;

 private:
  std::vector<SortArgs> passes_;
  std::array<size_t, 2> scratch_ = {};  // The passes write to these in turn.
};

}  // namespace frit::cuda
