#include "providers/cuda/operators/planned_sort.h"

#include <algorithm>
#include <bit>

namespace frit::cuda {
namespace {

SortedRuns RunsOf(int64_t span, int64_t extent, int64_t k) {
  const int64_t kept = std::min(k, span);
  return {.span = span, .kept = kept, .per_line = extent / span * kept + std::min(extent % span, kept)};
}

}  // namespace

Lines LinesAlong(const Shape& shape, int axis) {
  Shape others = shape;
  others[axis] = 1;
  return {.count = ElementCount(others), .extent = shape[axis], .inner = Strides(shape)[axis]};
}

StatusOr<PlannedSort> PlannedSort::Plan(PrepareContext& context, DataType dtype, const Lines& lines, int64_t k,
                                        bool descending) {
  if (lines.extent > kMaxSortExtent) {
    return Unsupported("it needs a sort of ", lines.extent, " elements, but on CUDA at most ", kMaxSortExtent,
                       " can be sorted. Run the model on the CPU");
  }
  const auto span = std::min<int64_t>(kSortTile, std::bit_ceil<uint64_t>(lines.extent));
  SortArgs pass{.type = ElementOf(dtype),
                .descending = descending,
                .width = static_cast<int>(ElementSize(dtype)),
                .items = CeilDiv(lines.count * CeilDiv(lines.extent, span), kSortTile / span),
                .lines = lines,
                .to = RunsOf(span, lines.extent, k)};
  PlannedSort sort;
  sort.passes_.push_back(pass);
  while (pass.to.span < lines.extent) {
    pass.from = std::exchange(pass.to, RunsOf(pass.to.span * kMergedRuns, lines.extent, k));
    pass.items = lines.count * pass.from.per_line;
    // No pass writes more than the one before it.
    if (const size_t n = sort.passes_.size() - 1; n < sort.scratch_.size()) {
      sort.scratch_[n] = context.ReserveScratch(pass.items * SortEntryBytes(pass.type));
    }
    sort.passes_.push_back(pass);
  }
  return sort;
}

void PlannedSort::Run(const RunContext& run, const void* input, void* values, int64_t* positions) const {
  for (size_t n = 0; n < passes_.size(); ++n) {
    SortArgs args = passes_[n];
    args.input = input;
    args.values = values;
    args.positions = positions;
    if (n > 0) args.from.entries = run.scratch(scratch_[(n - 1) % 2]);
    if (n + 1 < passes_.size()) args.to.entries = run.scratch(scratch_[n % 2]);
    CommandsOf(run).Launch(n == 0 ? SortTilesKernel(args.type) : MergeRunsKernel(args.type), args.items, args);
  }
}

}  // namespace frit::cuda
