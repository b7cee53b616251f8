#include "providers/cpu/kernels/strided_copy.h"

#include <algorithm>
#include <array>
#include <utility>

namespace frit::cpu {
namespace {

using Axis = CopyAxis;

constexpr int64_t kWidestElement = 16;
constexpr int64_t kBlockBytes = 16 << 10;
// The elements that a transposing block takes from a line of the source, if it can.
constexpr int64_t kTransposedRows = 64;
// Axes of extent 1 are dropped, and a tensor has fewer than 2^62 elements.
constexpr size_t kMaxAxes = 64;

// Drops the axes of extent 1, and merges neighbours that both sides walk as one.
std::vector<Axis> Coalesce(const StridedView& source, const StridedView& target, int64_t width) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < source.shape.size(); ++i) {
    const Axis axis{source.shape[i], source.strides[i] * width, target.strides[i] * width};
    if (axis.extent == 1) continue;
    if (!axes.empty() && axes.back().source == axis.source * axis.extent &&
        axes.back().target == axis.target * axis.extent) {
      axes.back() = {axes.back().extent * axis.extent, axis.source, axis.target};
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

Axis TakeLast(std::vector<Axis>& axes) {
  if (axes.empty()) return {};
  const Axis last = axes.back();
  axes.pop_back();
  return last;
}

// The size of the fewest equal blocks of at most `limit` that cover `extent`, rounded up to whole vectors.
int64_t BlockExtent(int64_t extent, int64_t limit) {
  constexpr int64_t kMostLanes = 32;
  if (limit < kMostLanes) return std::clamp<int64_t>(limit, 1, extent);
  return std::min(extent, RoundUp(CeilDiv(extent, CeilDiv(extent, limit)), kMostLanes));
}

}  // namespace

const void* ZeroElement(DataType dtype) {
  static const std::string empty;
  alignas(kWidestElement) static constexpr Word<kWidestElement> kZero{};
  return dtype == kString ? static_cast<const void*>(&empty) : &kZero;
}

StridedCopy::StridedCopy(DataType dtype, const StridedView& source, const StridedView& target) {
  if (ElementCount(source.shape) == 0) return;
  auto width = static_cast<int64_t>(ElementSize(dtype));
  source_offset_ = source.offset * width;
  target_offset_ = target.offset * width;
  grid_ = Coalesce(source, target, width);

  columns_ = TakeLast(grid_);
  const int64_t run = columns_.extent * width;
  if (columns_.source == width && columns_.target == width && run <= kWidestElement && (run & (run - 1)) == 0) {
    width = run;  // A short dense row moves as one wider element.
    columns_ = TakeLast(grid_);
  }
  // Where the source is dense along another axis than the target, those two make the plane.
  const auto dense = std::find_if(grid_.begin(), grid_.end(), [&](const Axis& axis) { return axis.source == width; });
  const bool transposes = columns_.source != 0 && columns_.source != width && dense != grid_.end();
  if (transposes) std::rotate(dense, dense + 1, grid_.end());
  rows_ = TakeLast(grid_);
  copy_block_ = dtype == kString ? CopyStrings : ChooseBlockCopy(width, rows_, columns_);

  const int64_t area = kBlockBytes / width;
  if (transposes) {
    block_columns_ = BlockExtent(columns_.extent, area / std::min(rows_.extent, kTransposedRows));
    block_rows_ = BlockExtent(rows_.extent, std::max(area / block_columns_, kTransposedRows));
  } else {
    block_columns_ = BlockExtent(columns_.extent, area);
    block_rows_ = BlockExtent(rows_.extent, area / block_columns_);
  }
  block_bytes_ = block_rows_ * block_columns_ * width;
  is_cut_ = block_rows_ < rows_.extent || block_columns_ < columns_.extent;
  if (is_cut_) {
    grid_.push_back({CeilDiv(rows_.extent, block_rows_), rows_.source * block_rows_, rows_.target * block_rows_});
    grid_.push_back(
        {CeilDiv(columns_.extent, block_columns_), columns_.source * block_columns_, columns_.target * block_columns_});
  }
  blocks_ = 1;
  for (const Axis& axis : grid_) blocks_ *= axis.extent;
}

StridedCopy StridedCopy::Fill(DataType dtype, const StridedView& target) {
  return {dtype, {target.shape, Shape(target.shape.size(), 0)}, target};
}

void StridedCopy::Run(const void* source, void* target, ThreadPool& pool) const {
  if (blocks_ == 0) return;
  pool.ForRanges(blocks_, block_bytes_, [&](int64_t begin, int64_t end, int /*worker*/) {
    CopyBlocks(static_cast<const std::byte*>(source), static_cast<std::byte*>(target), begin, end);
  });
}

void StridedCopy::CopyBlocks(const std::byte* source, std::byte* target, int64_t begin, int64_t end) const {
  const size_t rank = grid_.size();
  std::array<int64_t, kMaxAxes> index;
  int64_t from = source_offset_;
  int64_t to = target_offset_;
  for (int64_t a = static_cast<int64_t>(rank) - 1, rest = begin; a >= 0; rest /= grid_[a--].extent) {
    index[a] = rest % grid_[a].extent;
    from += index[a] * grid_[a].source;
    to += index[a] * grid_[a].target;
  }
  for (int64_t block = begin; block < end; ++block) {
    Axis rows = rows_;
    Axis columns = columns_;
    if (is_cut_) {
      rows.extent = std::min(block_rows_, rows.extent - index[rank - 2] * block_rows_);
      columns.extent = std::min(block_columns_, columns.extent - index[rank - 1] * block_columns_);
    }
    copy_block_(source + from, target + to, rows, columns);
    for (size_t a = rank; a-- > 0;) {
      const Axis& axis = grid_[a];
      const int64_t steps = ++index[a] < axis.extent ? 1 : 1 - std::exchange(index[a], 0);
      from += steps * axis.source;
      to += steps * axis.target;
      if (steps == 1) break;
    }
  }
}

}  // namespace frit::cpu
