#pragma once

#include <cstdint>

#include "providers/cpu/microkernels/float_microkernels.h"
#include "src/base/thread_pool.h"

namespace frit::cpu {

// Cuts products of one shape into tasks. Depth is never cut, so the bits of a result do not depend on the threads.
//
// Tasks go through the panels of one block of rows before the next block, so the rows stay in cache while the weights
// stream past. Where that gives the threads uneven shares, each task is cut further into pieces of rows. Where there
// are too few rows for that, as in a decoding step, tasks become narrower than a panel.
class ProductSchedule {
 public:
  struct Extents {
    int64_t products, rows, depth, columns;
  };
  // Some rows of one wide tile, one panel or part of one.
  struct Task {
    int64_t product, first_row, rows, column, columns;
  };

  // No extent but the depth may be zero. Without `may_span_panels` there are no wide tiles.
  ProductSchedule(const Extents& extents, const FloatMicrokernels& kernels, bool may_span_panels, int threads);

  int64_t tasks() const { return tasks_; }
  Task operator[](int64_t index) const;
  void Run(ThreadPool& pool, absl::FunctionRef<void(int64_t index, int worker)> body) const;

 private:
  void CutColumns(int64_t wide_columns, int64_t columns, int64_t lanes);

  int64_t rows_, columns_;
  // The columns are cut into `strips_`. The first `wide_strips_` have `wide_columns_`, and the rest `strip_columns_`.
  int64_t strips_ = 0, wide_strips_ = 0, wide_columns_ = 0, strip_columns_ = 0;
  int64_t blocks_, pieces_ = 1, tasks_;
  bool parallel_;
};

}  // namespace frit::cpu
