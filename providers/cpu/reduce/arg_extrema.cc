// Finds the extreme of each line, and then searches the line for it while that is still in cache. Neither loop carries
// an index from step to step, so both run at the speed of loads.

#include "providers/cpu/reduce/arg_extrema.h"

#include <optional>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/reduce/pass.h"
#include "providers/cpu/reduce/short_rows.h"
#include "src/ops/reduce/reduced_axes.h"

namespace frit::cpu {
namespace {

// Of a line this long, only the piece that holds the extreme is searched.
constexpr int64_t kLongLine = 4096;

DataType ComparedType(DataType dtype) {
  if (kHalfTypes.contains(dtype)) return kFloat32;
  return ElementSize(dtype) < 4 ? kInt32 : dtype == kUint32 ? kInt64 : dtype;
}

class ArgExtremum {
 public:
  ArgExtremum(PrepareContext& context, const Lines& lines, Fold fold, DataType type)
      : source_(context, context.input(0), type),
        lines_(lines),
        width_(static_cast<int64_t>(ElementSize(type))),
        backwards_(context.attributes().GetBool("select_last_index")),
        fold_(FindFoldKernels(fold, type)),
        search_(FindSearchKernels(type)) {
    if (lines.size < kLongLine) return;
    pieces_.emplace(fold, type, lines);
    extremes_ = context.ReserveScratch(pieces_->result_bytes());
  }

  Status operator()(const RunContext& run) const {
    const std::byte* whole = source_.Read(run, 0);
    auto* found = run.output<int64_t>(0);
    if (pieces_) pieces_->Run(whole, run.scratch<std::byte>(extremes_), run.pool(), [](std::byte*, int64_t) {});
    const std::byte* x = pieces_ ? run.scratch<std::byte>(extremes_) : whole;
    const Lines lines = pieces_ ? pieces_->results() : lines_;
    const int64_t slice_bytes = lines.size * lines.inner * width_;
    const int64_t cost = 2 * width_ * (lines.size + (pieces_ ? pieces_->piece_size() : 2));
    if (lines.inner == 1) {
      run.pool().ForRanges(lines.outer, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
        InRows(x + begin * slice_bytes, end - begin, lines.size, found + begin);
        for (int64_t row = begin; pieces_ && row < end; ++row) InPiece(run, whole, row, 0, found[row]);
      });
      return OkStatus();
    }
    lines.ForEachStrip(run.pool(), width_, cost / lines.size, [&](int64_t slice, int64_t column, int64_t columns) {
      int64_t* strip = found + slice * lines.inner + column;
      InColumns(x + slice * slice_bytes + column * width_, lines.size, lines.inner, columns, strip);
      for (int64_t i = 0; pieces_ && i < columns; ++i) InPiece(run, whole, slice, column + i, strip[i]);
    });
    return OkStatus();
  }

 private:
  void InColumns(const std::byte* x, int64_t rows, int64_t stride, int64_t columns, int64_t* found) const {
    alignas(kWidestVector) std::byte extremes[Lines::kStripBytes];
    fold_.columns(x, rows, stride, columns, extremes);
    search_.columns(x, rows, stride, columns, extremes, backwards_, found);
  }

  void InRows(const std::byte* x, int64_t rows, int64_t size, int64_t* found) const {
    alignas(kWidestVector) std::byte buffer[kBatchBytes];
    const bool is_short = size * width_ < kWidestVector;
    const int64_t batch = is_short ? BatchRows(size, width_) : CeilDiv(kBatchBytes, size * width_);
    for (int64_t row = 0; row < rows; row += batch) {
      const std::byte* first = x + row * size * width_;
      const int64_t count = std::min(batch, rows - row);
      if (is_short) {
        TransposeBatch(first, size, count, size, width_, buffer, batch);
        InColumns(buffer, size, batch, count, found + row);
      } else {
        fold_.rows(first, count, size, buffer);
        search_.rows(first, count, size, buffer, backwards_, found + row);
      }
    }
  }

  // Turns `found` from the piece that holds a line's extreme into the place of that.
  void InPiece(const RunContext& run, const std::byte* x, int64_t slice, int64_t column, int64_t& found) const {
    const int64_t piece = slice * pieces_->results().size + found;
    const std::byte* extreme = run.scratch<std::byte>(extremes_) + (piece * lines_.inner + column) * width_;
    const int64_t first = found * pieces_->piece_size();
    const int64_t size = pieces_->SizeOf(found);
    x += ((slice * lines_.size + first) * lines_.inner + column) * width_;
    if (lines_.inner == 1) {
      search_.rows(x, 1, size, extreme, backwards_, &found);
    } else {
      search_.columns(x, size, lines_.inner, 1, extreme, backwards_, &found);
    }
    found += first;
  }

  ConvertedElements source_;
  Lines lines_;
  int64_t width_;
  bool backwards_;
  FoldKernels fold_;
  SearchKernels search_;
  std::optional<FoldPass> pieces_;
  size_t extremes_ = 0;  // Of the pieces, in scratch memory.
};

StatusOr<Step> PrepareArgExtremum(PrepareContext& context) {
  const Shape& shape = context.input(0).shape;
  FRIT_ASSIGN(const Shape axes, ReducedAxes(context.attributes(), {context.attributes().GetInt("axis")}, shape.size()));
  const Lines lines = axes.empty() ? Lines{1, 1, 1} : Lines::Along(shape, static_cast<int>(axes[0]));
  return ArgExtremum(context, lines, context.node().is("ArgMax") ? Fold::kMax : Fold::kMin,
                     ComparedType(context.input(0).dtype));
}

}  // namespace

void AddArgExtrema(KernelTable& table) {
  for (const char* op : {"ArgMax", "ArgMin"}) table.Add(op, kNumberTypes, PrepareArgExtremum);
}

}  // namespace frit::cpu
