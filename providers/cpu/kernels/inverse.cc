#include <algorithm>
#include <cmath>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "src/base/convert.h"

namespace frit::cpu {
namespace {

// Gauss-Jordan elimination with partial pivoting, on n rows of [matrix | identity]. The inverse takes the identity's
// place. That of a singular matrix is not finite.
void Eliminate(double* rows, int64_t n) {
  const int64_t width = 2 * n;
  double* const end = rows + n * width;
  for (int64_t k = 0; k < n; ++k) {
    double* top = rows + k * width;
    double* pivot = top;
    for (double* row = top + width; row < end; row += width) {
      if (std::abs(row[k]) > std::abs(pivot[k])) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top + k, top + width, pivot + k);
    for (int64_t j = k + 1; j < width; ++j) top[j] /= top[k];
    for (double* row = rows; row < end; row += width) {
      const double factor = row[k];
      for (int64_t j = k + 1; row != top && j < width; ++j) row[j] -= factor * top[j];
    }
  }
}

StatusOr<Step> PrepareInverse(PrepareContext& context) {
  const DataType dtype = context.input(0).dtype;
  const int64_t n = context.input(0).shape.back();
  const int64_t count = context.input(0).count() / (n * n);
  const int64_t row_bytes = n * static_cast<int64_t>(ElementSize(dtype));
  const WorkerScratch<double> scratch(context, 2 * n * n);
  return [=](const RunContext& run) {
    run.pool().ForRanges(count, 4 * n * n * n, [&](int64_t begin, int64_t end, int worker) {
      double* rows = scratch.Get(run, worker);
      for (int64_t matrix = begin; matrix < end; ++matrix) {
        std::fill_n(rows, 2 * n * n, 0);
        for (int64_t r = 0; r < n; ++r) {
          ConvertElements(dtype, run.input<std::byte>(0) + (matrix * n + r) * row_bytes, kFloat64, rows + 2 * n * r, n);
          rows[2 * n * r + n + r] = 1;
        }
        Eliminate(rows, n);
        for (int64_t r = 0; r < n; ++r) {
          ConvertElements(kFloat64, rows + 2 * n * r + n, dtype,
                          run.output<std::byte>(0) + (matrix * n + r) * row_bytes, n);
        }
      }
    });
    return OkStatus();
  };
}

}  // namespace

void AddInverse(KernelTable& table) { table.Add("com.microsoft.Inverse", kFloatTypes, PrepareInverse); }

}  // namespace frit::cpu
