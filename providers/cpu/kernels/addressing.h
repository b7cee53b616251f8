#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "hwy/cache_control.h"
#include "src/ops/tensor/strided_view.h"
#include "src/provider/kernel.h"

namespace frit::cpu {

// Turns the indices of a gather or a scatter (input 1) into checked offsets into its data (input 0). Each offset
// counts bytes, and starts a dense row of the data.
class Addressing {
 public:
  // As Gather reads them. The offsets are those of the first position before `axis`.
  static Addressing OfAxis(const PrepareContext& context, int axis);
  // As GatherElements and ScatterElements do.
  static Addressing OfElements(const PrepareContext& context, int axis);
  // The same, for a run in which RepeatsAlongRows: exporters move whole rows by expanding their indices.
  // Nothing if that could not pay.
  static std::optional<Addressing> OfExpandedElements(const PrepareContext& context, int axis);
  // As GatherND and ScatterND do.
  static Addressing OfTuples(const PrepareContext& context, int64_t batch_axes);

  // For a gather. Where each line of indices jumps about in a short line of the data, which the processor cannot
  // foresee, the next line is then fetched into the cache meanwhile.
  Addressing FetchingAhead() &&;

  int64_t count() const { return count_; }
  int64_t row_bytes() const { return row_bytes_; }
  // The offsets fall into this many equal runs, of which no two share an element.
  int64_t disjoint_runs() const { return disjoint_runs_; }

  bool RepeatsAlongRows(const RunContext& run) const;

  // Calls `use(number, offset)` for each, from several threads, and stops at an index that is out of range.
  template <class Use>
  Status ForEach(const RunContext& run, const Use& use) const {
    return InRanges(run, row_bytes_, [&](int64_t begin, int64_t end) { return Walk(run, begin, end, use); });
  }
  // Writes all count() offsets.
  Status Resolve(const RunContext& run, int64_t* offsets) const;
  // Hands the offsets over in runs that stay in the cache, from several threads.
  Status Visit(const RunContext& run, absl::FunctionRef<void(int64_t first, Span<const int64_t> offsets)> use) const;

 private:
  // `bases` and `row` count elements.
  Addressing(const PrepareContext& context, const StridedView& bases, int64_t first_axis, int64_t depth, int64_t row);

  // `walk` returns the position of an index that is out of range, or -1.
  Status InRanges(const RunContext& run, int64_t cost, absl::FunctionRef<int64_t(int64_t, int64_t)> walk) const;

  template <class Use>
  int64_t Walk(const RunContext& run, int64_t begin, int64_t end, const Use& use) const {
    return index_type_ == kInt64 ? Walk(run.input<std::byte>(0), run.input<int64_t>(1), begin, end, use)
                                 : Walk(run.input<std::byte>(0), run.input<int32_t>(1), begin, end, use);
  }
  template <class Index, class Use>
  int64_t Walk(const std::byte* data, const Index* indices, int64_t begin, int64_t end, Use use) const;

  // Counts a negative position from the end.
  static bool IsInRange(int64_t& position, int64_t extent) {
    if (static_cast<uint64_t>(position) < static_cast<uint64_t>(extent)) [[likely]]
      return true;
    if (position < -extent || position >= 0) return false;
    position += extent;
    return true;
  }

  StridedView bases_;  // What each tuple of indices adds to, by its position. Has at least two axes.
  Shape extents_;      // Of the axes that a tuple indexes.
  Shape strides_;
  DataType index_type_;
  int64_t tuple_step_;  // In indices.
  int64_t count_;
  int64_t row_bytes_;
  int64_t disjoint_runs_ = 1;
  int64_t fetched_bytes_ = 0;
};

// Members are copied to locals, as the compiler must assume that `use` writes to them.
template <class Index, class Use>
int64_t Addressing::Walk(const std::byte* data, const Index* indices, int64_t begin, int64_t end, Use use) const {
  if (begin == end) return -1;
  const size_t rank = bases_.shape.size();
  const int64_t line = bases_.shape[rank - 1], lines = bases_.shape[rank - 2];
  const int64_t along = bases_.strides[rank - 1], across = bases_.strides[rank - 2];
  const int64_t depth = std::ssize(extents_), step = tuple_step_;
  const int64_t *extents = extents_.data(), *strides = strides_.data();
  const Index* tuple = indices + begin * step;
  int64_t column = begin % line;
  int64_t lines_left = lines - begin / line % lines;
  int64_t line_base = bases_.OffsetOf(begin - column);
  for (int64_t i = begin;; column = 0) {
    const int64_t last = std::min(end, i + line - column);
    int64_t base = line_base + column * along;
    for (int64_t at = lines_left > 1 && column == 0 ? 0 : fetched_bytes_; at < fetched_bytes_; at += kAlignment) {
      hwy::Prefetch(data + line_base + across + at);
    }
    if (depth == 1) {
      const int64_t extent = extents[0], stride = strides[0];
#pragma GCC unroll 4
      for (; i < last; ++i, tuple += step, base += along) {
        int64_t position = *tuple;
        if (!IsInRange(position, extent)) [[unlikely]]
          return tuple - indices;
        use(i, base + position * stride);
      }
    } else if (depth == 2) {
      const int64_t rows = extents[0], row_stride = strides[0], columns = extents[1], stride = strides[1];
      for (; i < last; ++i, tuple += 2, base += along) {
        int64_t y = tuple[0], x = tuple[1];
        if (!IsInRange(y, rows) || !IsInRange(x, columns)) [[unlikely]]
          break;  // The next loop says which.
        use(i, base + y * row_stride + x * stride);
      }
    }
    for (; i < last; ++i, tuple += step, base += along) {
      int64_t offset = base;
      for (int64_t part = 0; part < depth; ++part) {
        int64_t position = tuple[part];
        if (!IsInRange(position, extents[part])) [[unlikely]]
          return tuple + part - indices;
        offset += position * strides[part];
      }
      use(i, offset);
    }
    if (i == end) return -1;
    line_base += across;
    if (--lines_left > 0) continue;
    lines_left = lines;
    line_base = bases_.OffsetOf(i);
  }
}

}  // namespace frit::cpu
