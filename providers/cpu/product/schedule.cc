#include "providers/cpu/product/schedule.h"

#include <algorithm>

#include "src/base/part.h"

namespace frit::cpu {
namespace {

// Smaller products do not repay a parallel loop.
constexpr double kMinParallelMultiplications = 1 << 17;
// Enough rows to repay fetching a panel from memory.
constexpr int64_t kTilesInBlock = 32;

}  // namespace

ProductSchedule::ProductSchedule(const Extents& extents, const FloatMicrokernels& kernels, bool may_span_panels,
                                 int threads)
    : rows_(extents.rows), columns_(extents.columns) {
  const int64_t block_rows = kTilesInBlock * kernels.tile_rows;
  blocks_ = CeilDiv(rows_, extents.depth > 4 * kBlockDepth ? block_rows / 2 : block_rows);
  // With rows of its own, a thread finds them in its cache from one product to the next. But it reads all the weights.
  if (extents.products == 1 && rows_ >= block_rows / 3 * threads && !kernels.waits_for_weights) {
    blocks_ = RoundUp(blocks_, threads);
  }
  const auto results = static_cast<double>(extents.products * rows_ * RoundUp(columns_, kernels.lanes));
  parallel_ = threads > 1 && results * static_cast<double>(extents.depth) >= kMinParallelMultiplications;
  const int64_t most_pieces = parallel_ ? std::max<int64_t>(1, rows_ / blocks_ / (2 * kernels.tile_rows)) : 1;
  const auto whole = [&] { return extents.products * blocks_ * strips_; };
  const auto leaves_threads_idle = [&] { return parallel_ && whole() * most_pieces < threads; };

  const int64_t panel = kernels.tile_columns;
  CutColumns(panel * (may_span_panels ? kernels.WidePanels(rows_) : 1), panel, kernels.lanes);
  // A GEMV waits for memory, so there even half a vector is a task.
  const int64_t narrowest = rows_ <= 2 ? kernels.lanes / 2 : kernels.lanes;
  for (int64_t width = panel; width >= narrowest && leaves_threads_idle(); width /= 2) {
    CutColumns(width, width, kernels.lanes);
  }

  const auto rounds = [&](int64_t pieces) {
    return static_cast<double>(CeilDiv(whole() * pieces, threads)) / static_cast<double>(pieces);
  };
  for (int64_t pieces = 2; pieces <= most_pieces; ++pieces) {
    if (rounds(pieces) < 0.95 * rounds(pieces_)) pieces_ = pieces;
  }
  tasks_ = whole() * pieces_;
}

void ProductSchedule::CutColumns(int64_t wide_columns, int64_t columns, int64_t lanes) {
  wide_columns_ = wide_columns;
  strip_columns_ = columns;
  wide_strips_ = wide_columns > columns ? columns_ / wide_columns : 0;
  const int64_t rest = columns_ - wide_strips_ * wide_columns;
  // Tiles read whole vectors, so no strip may start inside the last one.
  strips_ = wide_strips_ + (rest == 0 ? 0 : (RoundUp(rest, lanes) - lanes) / columns + 1);
}

ProductSchedule::Task ProductSchedule::operator[](int64_t index) const {
  const int64_t block = index / pieces_ / strips_, strip = index / pieces_ % strips_;
  const Part rows(rows_, blocks_ * pieces_, block % blocks_ * pieces_ + index % pieces_);
  const auto start = [&](int64_t at) {
    return at * strip_columns_ + std::min(at, wide_strips_) * (wide_columns_ - strip_columns_);
  };
  const int64_t end = strip + 1 < strips_ ? start(strip + 1) : columns_;
  return {block / blocks_, rows.first, rows.size, start(strip), end - start(strip)};
}

void ProductSchedule::Run(ThreadPool& pool, absl::FunctionRef<void(int64_t index, int worker)> body) const {
  if (parallel_) return pool.ForEach(tasks_, body);
  for (int64_t index = 0; index < tasks_; ++index) body(index, 0);
}

}  // namespace frit::cpu
