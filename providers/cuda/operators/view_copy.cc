#include "providers/cuda/operators/view_copy.h"

#include <algorithm>

namespace frit::cuda {
namespace {

// Nothing, unless each side has its neighbours along another axis, and both axes fill a good part of a tile.
std::optional<TransposeArgs> PlanTranspose(const Walk<2>& walk) {
  const auto dense_axis = [&](int side) {
    for (int axis = 0; axis < walk.rank; ++axis) {
      if (walk.strides[axis][side] == 1 && walk.extents[axis] >= kTransposeTile / 4) return axis;
    }
    return -1;
  };
  const int column = dense_axis(TransposeArgs::kSource), row = dense_axis(TransposeArgs::kTarget);
  if (row < 0 || column < 0 || row == column) return std::nullopt;

  Shape extents;
  std::array<Shape, 4> strides;
  for (int axis = 0; axis < walk.rank; ++axis) {
    const int64_t step = axis == row || axis == column ? kTransposeTile : 1;
    extents.push_back(CeilDiv(walk.extents[axis], step));
    for (const int side : {0, 1}) strides[side].push_back(walk.strides[axis][side] * step);
    strides[TransposeArgs::kRow].push_back(axis == row ? step : 0);
    strides[TransposeArgs::kColumn].push_back(axis == column ? step : 0);
  }
  return TransposeArgs{.rows = walk.extents[row],
                       .columns = walk.extents[column],
                       .row_step = walk.strides[row][TransposeArgs::kSource],
                       .column_step = walk.strides[column][TransposeArgs::kTarget],
                       .tiles = MakeWalk<4>(extents, strides)};
}

}  // namespace

ViewCopy::ViewCopy(DataType dtype, const StridedView& source, const StridedView& target)
    : size_(static_cast<int>(ElementSize(dtype))),
      source_offset_(source.offset * size_),
      target_offset_(target.offset * size_),
      walk_(MakeWalk<2>(source.shape, {source.strides, target.strides})),
      widest_(WidestUnit()),
      tiled_(PlanTranspose(walk_)) {}

void ViewCopy::Run(const RunContext& run, const void* source, void* target) const {
  if (walk_.count == 0) return;
  CopyArgs args{static_cast<const std::byte*>(source) + source_offset_,
                static_cast<std::byte*>(target) + target_offset_, walk_};
  if (tiled_) {
    TransposeArgs tiled = *tiled_;
    tiled.source = args.source;
    tiled.target = args.target;
    return CommandsOf(run).Launch(TransposeKernel(size_), tiled.tiles.count, tiled);
  }
  const int width = std::max(size_, std::min(widest_, AddressAlignment(args.source, args.target)));
  if (const int elements = width / size_; elements > 1) {
    Walk<2>& walk = args.walk;
    walk.count /= elements;
    walk.extents[walk.rank - 1] /= elements;
    for (int axis = 0; axis + 1 < walk.rank; ++axis) {
      for (int64_t& stride : walk.strides[axis]) stride /= elements;
    }
  }
  CommandsOf(run).Launch(CopyKernel(width), args.walk.count, args);
}

// Elements that are neighbours on both sides can move together.
int ViewCopy::WidestUnit() const {
  const int last = walk_.rank - 1;
  if (last < 0 || walk_.strides[last][0] != 1 || walk_.strides[last][1] != 1) return size_;
  int64_t steps = walk_.extents[last];
  for (int axis = 0; axis < last; ++axis) steps |= walk_.strides[axis][0] | walk_.strides[axis][1];
  return AlignmentOf(steps * size_);
}

ViewCopy CopyOverlap(DataType dtype, const Shape& source, const Shape& target, const Shape& origin) {
  StridedView from = StridedView::Dense(source);
  StridedView to = StridedView::Dense(target);
  for (size_t axis = 0; axis < source.size(); ++axis) {
    const int64_t begin = std::max<int64_t>(origin[axis], 0);
    const int64_t extent = std::max<int64_t>(std::min(origin[axis] + source[axis], target[axis]) - begin, 0);
    from = from.Narrowed(axis, begin - origin[axis], extent);
    to = to.Narrowed(axis, begin, extent);
  }
  return {dtype, from, to};
}

void Zero(const RunContext& run, void* target, size_t bytes) {
  const bool words = std::min(AlignmentOf(bytes), AddressAlignment(target)) >= sizeof(int64_t);
  const RangeArgs args{.target = target,
                       .type = words ? Element::kInt64 : Element::kBool,
                       .count = static_cast<int64_t>(words ? bytes / sizeof(int64_t) : bytes)};
  CommandsOf(run).Launch(RangeKernel(), args.count, args);
}

}  // namespace frit::cuda
