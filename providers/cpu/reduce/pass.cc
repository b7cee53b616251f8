#include "providers/cpu/reduce/pass.h"

#include "providers/cpu/reduce/short_rows.h"

namespace frit::cpu {
namespace {

// In a piece of either kind, no float has more than a few dozen others added to it in turn.
constexpr int64_t kRowPieceBytes = 4096;
constexpr int64_t kColumnPieceRows = 64;
// Rows of narrow columns are read side by side, up to this width.
constexpr int64_t kAbreastBytes = 1024;
constexpr int64_t kNarrowBytes = 256;

}  // namespace

FoldPass::FoldPass(Fold fold, DataType type, const Lines& lines)
    : kernels_(FindFoldKernels(fold, type)),
      joining_(FindFoldKernels(Joining(fold), type)),
      width_(static_cast<int64_t>(ElementSize(type))),
      lines_(lines) {
  if (lines.inner * width_ < kNarrowBytes) abreast_ = kAbreastBytes / (lines.inner * width_);
  piece_size_ = std::min(lines.size, lines.inner == 1 ? kRowPieceBytes / width_ : kColumnPieceRows * abreast_);
  pieces_ = lines.size / piece_size_;
}

void FoldPass::Run(const std::byte* x, std::byte* y, ThreadPool& pool, Finish finish) const {
  const int64_t row_bytes = lines_.inner * width_;
  const auto piece_at = [&](int64_t slice, int64_t piece) {
    return x + (slice * lines_.size + piece * piece_size_) * row_bytes;
  };
  if (lines_.inner > 1) {
    const Lines pieces = {lines_.outer * pieces_, piece_size_, lines_.inner};
    return pieces.ForEachStrip(pool, width_, width_, [&](int64_t index, int64_t column, int64_t columns) {
      const int64_t slice = pieces_ == 1 ? index : index / pieces_;
      const int64_t piece = index - slice * pieces_;
      std::byte* result = y + index * row_bytes + column * width_;
      if (abreast_ > 1) {
        FoldNarrowColumns(piece_at(slice, piece), SizeOf(piece), result);
      } else {
        kernels_.columns(piece_at(slice, piece) + column * width_, SizeOf(piece), lines_.inner, columns, result);
      }
      finish(result, columns);
    });
  }
  if (pieces_ > 1) {
    return pool.ForRanges(lines_.outer * pieces_, piece_size_ * width_, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t piece = index % pieces_;
        kernels_.rows(piece_at(index / pieces_, piece), 1, SizeOf(piece), y + index * width_);
      }
      finish(y + begin * width_, end - begin);
    });
  }
  // Short rows are shared out by the batch, so that each falls in the same place of one whatever the threads.
  const int64_t batch = lines_.size * width_ < kWidestVector ? BatchRows(lines_.size, width_) : 1;
  const int64_t cost = batch * (lines_.size * width_ + 16);
  pool.ForRanges(CeilDiv(lines_.outer, batch), cost, [&](int64_t begin, int64_t end, int) {
    const int64_t first = begin * batch;
    const int64_t rows = std::min(end * batch, lines_.outer) - first;
    FoldWholeRows(piece_at(first, 0), rows, y + first * width_);
    finish(y + first * width_, rows);
  });
}

void FoldPass::FoldWholeRows(const std::byte* x, int64_t rows, std::byte* y) const {
  const int64_t size = lines_.size;
  if (size * width_ >= kWidestVector) return kernels_.rows(x, rows, size, y);
  alignas(kWidestVector) std::byte columns[kBatchBytes];
  const int64_t batch = BatchRows(size, width_);
  for (int64_t row = 0; row < rows; row += batch) {
    const int64_t count = std::min(batch, rows - row);
    TransposeBatch(x + row * size * width_, size, count, size, width_, columns, batch);
    kernels_.columns(columns, size, batch, count, y + row * width_);
  }
}

// Several rows side by side make one that fills vectors. Folding those leaves a few rows, which are folded in turn.
void FoldPass::FoldNarrowColumns(const std::byte* x, int64_t rows, std::byte* y) const {
  alignas(kWidestVector) std::byte buffers[2][2 * kAbreastBytes];
  const int64_t inner = lines_.inner;
  auto fold = kernels_.columns;
  for (int turn = 0; rows >= 16; turn ^= 1, fold = joining_.columns) {
    const int64_t abreast = std::min(abreast_, rows / 8);
    const int64_t wide = abreast * inner;
    const int64_t left = rows % abreast;
    fold(x, rows / abreast, wide, wide, buffers[turn]);
    fold(x + (rows - left) * inner * width_, 1, 0, left * inner, buffers[turn] + wide * width_);
    x = buffers[turn];
    rows = abreast + left;
  }
  fold(x, rows, inner, inner, y);
}

}  // namespace frit::cpu
