#include "providers/cpu/kernels/strided_copy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

namespace frit::cpu {
namespace {

using Axis = StridedCopy::Axis;

// These copies are bound by memory, so the one vector width that every processor has is enough.
constexpr int64_t kVectorBytes = 16;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kBlockBytes = 16 << 10;
// Axes of extent 1 are dropped, and a tensor has fewer than 2^62 elements.
constexpr size_t kMaxAxes = 64;

template <class T>
void CopyOneByOne(const std::byte* source, std::byte* target, Axis rows, Axis columns) {
  if (columns.extent < std::min<int64_t>(rows.extent, 8)) std::swap(rows, columns);
  for (int64_t row = 0; row < rows.extent; ++row) {
    const std::byte* from = source + row * rows.source;
    std::byte* to = target + row * rows.target;
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns.extent; ++column) {
      *reinterpret_cast<T*>(to + column * columns.target) = *reinterpret_cast<const T*>(from + column * columns.source);
    }
  }
}

void CopyStrings(const std::byte* source, std::byte* target, Axis rows, Axis columns) {
  for (int64_t row = 0; row < rows.extent; ++row) {
    for (int64_t column = 0; column < columns.extent; ++column) {
      CopyElements(kString, source + row * rows.source + column * columns.source,
                   target + row * rows.target + column * columns.target, 1);
    }
  }
}

// Rows are dense on both sides.
void CopyRows(const std::byte* source, std::byte* target, Axis rows, Axis columns) {
  for (int64_t row = 0; row < rows.extent; ++row) {
    std::memcpy(target + row * rows.target, source + row * rows.source, columns.extent * columns.target);
  }
}

// Each row of the target is dense, and repeats one element.
template <class T>
void FillRows(const std::byte* source, std::byte* target, Axis rows, Axis columns) {
  const int64_t last = columns.extent * static_cast<int64_t>(sizeof(T)) - kVectorBytes;
  if (last < 0) return CopyOneByOne<T>(source, target, rows, columns);
  for (int64_t row = 0; row < rows.extent; ++row) {
    std::array<T, kVectorBytes / sizeof(T)> pattern;
    pattern.fill(*reinterpret_cast<const T*>(source + row * rows.source));
    std::byte* to = target + row * rows.target;
#pragma GCC unroll 4
    for (int64_t at = 0; at < last; at += kVectorBytes) std::memcpy(to + at, &pattern, kVectorBytes);
    std::memcpy(to + last, &pattern, kVectorBytes);
  }
}

// Alternates the lanes of `a` and `b`, from lane kFirst on.
template <size_t kFirst, class Vector, size_t... kLane>
Vector Interleave(Vector a, Vector b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * sizeof...(kLane))...);
}

// Transposes a square that is one vector wide. Each round of interleaving rotates an element's index by one bit.
template <class Lane>
[[gnu::always_inline]] inline void TransposeSquare(const std::byte* source, int64_t source_stride, std::byte* target,
                                                   int64_t target_stride) {
  using Vector [[gnu::vector_size(kVectorBytes)]] = Lane;
  constexpr size_t kSide = kVectorBytes / sizeof(Lane);
  constexpr int kRounds = std::countr_zero(kSide);
  constexpr auto kLanes = std::make_index_sequence<kSide>();
  Vector now[kSide];
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i) std::memcpy(&now[i], source + i * source_stride, kVectorBytes);
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
    Vector next[kSide];
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      next[2 * i] = Interleave<0>(now[i], now[i + kSide / 2], kLanes);
      next[2 * i + 1] = Interleave<kSide / 2>(now[i], now[i + kSide / 2], kLanes);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kSide; ++i) now[i] = next[i];
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i) std::memcpy(target + i * target_stride, &now[i], kVectorBytes);
}

// Transposes a square that is one cache line wide. It reads each line at once and finishes a few lines at a time, so
// a power-of-two stride, which puts all of them in one set of the cache, evicts none that is still needed.
template <class Lane>
void TransposeLines(const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride) {
  constexpr int64_t kSize = sizeof(Lane);
  constexpr int64_t kLines = kLineBytes / kSize;
  constexpr int64_t kSide = kVectorBytes / kSize;
  alignas(kLineBytes) std::byte lines[kLines][kLineBytes];
  for (int64_t i = 0; i < kLines; ++i) std::memcpy(lines[i], source + i * source_stride, kLineBytes);
  for (int64_t row = 0; row < kLines; row += kSide) {
    for (int64_t column = 0; column < kLines; column += kSide) {
      TransposeSquare<Lane>(&lines[column][row * kSize], kLineBytes, target + row * target_stride + column * kSize,
                            target_stride);
    }
  }
}

// The source's columns and the target's rows are dense.
template <class Lane>
void TransposeBlock(const std::byte* source, std::byte* target, Axis rows, Axis columns) {
  constexpr int64_t kSize = sizeof(Lane);
  constexpr int64_t kSide = kVectorBytes / kSize;
  if (rows.extent < kSide || columns.extent < kSide) return CopyOneByOne<Word<kSize>>(source, target, rows, columns);
  const bool has_lines = std::min(rows.extent, columns.extent) >= kLineBytes / kSize;
  const int64_t side = has_lines ? kLineBytes / kSize : kSide;
  // The last square of a row or a column overlaps its neighbour.
  for (int64_t c = 0; c < columns.extent; c += side) {
    const int64_t column = std::min(c, columns.extent - side);
    for (int64_t r = 0; r < rows.extent; r += side) {
      const int64_t row = std::min(r, rows.extent - side);
      const std::byte* from = source + column * columns.source + row * kSize;
      std::byte* to = target + row * rows.target + column * kSize;
      if (has_lines) {
        TransposeLines<Lane>(from, columns.source, to, rows.target);
      } else {
        TransposeSquare<Lane>(from, columns.source, to, rows.target);
      }
    }
  }
}

StridedCopy::BlockFunction ChooseTransposition(int64_t width) {
  switch (width) {
    case 1:
      return TransposeBlock<uint8_t>;
    case 2:
      return TransposeBlock<uint16_t>;
    case 4:
      return TransposeBlock<uint32_t>;
    case 8:
      return TransposeBlock<uint64_t>;
    default:
      return CopyOneByOne<Word<16>>;
  }
}

StridedCopy::BlockFunction ChooseBlockFunction(int64_t width, const Axis& rows, const Axis& columns) {
  const bool dense_target = columns.target == width;
  if (dense_target && columns.source == width && columns.extent > 4) return CopyRows;
  if (dense_target && columns.source != 0 && rows.source == width) return ChooseTransposition(width);
  return DispatchWidth(width, [&]<class T>() -> StridedCopy::BlockFunction {
    return dense_target && columns.source == 0 ? FillRows<T> : CopyOneByOne<T>;
  });
}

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
  if (limit < kVectorBytes) return std::clamp<int64_t>(limit, 1, extent);
  return std::min(extent, RoundUp(CeilDiv(extent, CeilDiv(extent, limit)), kVectorBytes));
}

}  // namespace

const void* ZeroElement(DataType dtype) {
  static const std::string empty;
  alignas(kVectorBytes) static constexpr Word<kVectorBytes> kZero{};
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
  if (columns_.source == width && columns_.target == width && run <= kVectorBytes && (run & (run - 1)) == 0) {
    width = run;  // A short dense row moves as one wider element.
    columns_ = TakeLast(grid_);
  }
  // Where the source is dense along another axis than the target, those two make the plane.
  const auto dense = std::find_if(grid_.begin(), grid_.end(), [&](const Axis& axis) { return axis.source == width; });
  const bool transposes = columns_.source != 0 && columns_.source != width && dense != grid_.end();
  if (transposes) std::rotate(dense, dense + 1, grid_.end());
  rows_ = TakeLast(grid_);
  copy_block_ = dtype == kString ? CopyStrings : ChooseBlockFunction(width, rows_, columns_);

  const int64_t area = kBlockBytes / width;
  block_columns_ = BlockExtent(columns_.extent, transposes ? area / std::min<int64_t>(rows_.extent, 64) : 4 * area);
  block_rows_ = BlockExtent(rows_.extent, area / block_columns_);
  block_bytes_ = block_rows_ * block_columns_ * width;
  grid_.push_back({CeilDiv(rows_.extent, block_rows_), rows_.source * block_rows_, rows_.target * block_rows_});
  grid_.push_back(
      {CeilDiv(columns_.extent, block_columns_), columns_.source * block_columns_, columns_.target * block_columns_});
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
    rows.extent = std::min(block_rows_, rows.extent - index[rank - 2] * block_rows_);
    columns.extent = std::min(block_columns_, columns.extent - index[rank - 1] * block_columns_);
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
