#pragma once

#include <cstddef>

#include "providers/cpu/reduce/folds.h"
#include "providers/cpu/reduce/lines.h"

namespace frit::cpu {

// Folds [outer, size, inner] into [outer, pieces, inner].
//
// A long line is cut into pieces, whose results a further pass folds. That gives any number of threads even tasks, and
// sums the accuracy of a tree. The pieces depend on the shape alone, and so do the bits of the result.
class FoldPass {
 public:
  // Takes some results that have just been written, and their number.
  using Finish = absl::FunctionRef<void(std::byte*, int64_t)>;

  // `size` is not zero.
  FoldPass(Fold fold, DataType type, const Lines& lines);

  int64_t piece_size() const { return piece_size_; }
  // The last piece of a line also takes what is left over.
  int64_t SizeOf(int64_t piece) const { return piece + 1 < pieces_ ? piece_size_ : lines_.size - piece * piece_size_; }
  Lines results() const { return {lines_.outer, pieces_, lines_.inner}; }
  int64_t result_bytes() const { return lines_.outer * pieces_ * lines_.inner * width_; }

  void Run(const std::byte* x, std::byte* y, ThreadPool& pool, Finish finish) const;

 private:
  void FoldWholeRows(const std::byte* x, int64_t rows, std::byte* y) const;
  void FoldNarrowColumns(const std::byte* x, int64_t rows, std::byte* y) const;

  FoldKernels kernels_;
  FoldKernels joining_;
  int64_t width_;
  Lines lines_;
  int64_t abreast_ = 1;  // How many rows of narrow columns may be read as one.
  int64_t piece_size_;
  int64_t pieces_;
};

}  // namespace frit::cpu
