#pragma once

#include "src/base/datum.h"
#include "src/base/thread_pool.h"

// Cutting and joining host tensors, for sequences and for the iterations of a loop.
namespace frit {

// Positions [begin, begin + extent) of an axis. Where they lie together in memory, the piece shares it.
StatusOr<Tensor> Piece(const Tensor& whole, int axis, int64_t begin, int64_t extent);
// One position, without the axis.
StatusOr<Tensor> PieceAt(const Tensor& whole, int axis, int64_t position);

// Joins one tensor or more of one type along an axis: one that they have, or a new one.
StatusOr<Tensor> Concatenate(Span<const Datum> pieces, int64_t axis, ThreadPool& pool);
StatusOr<Tensor> Stack(Span<const Datum> pieces, int64_t axis, ThreadPool& pool);

// Stacks the tensors that a loop's iterations give, as they come, so that none need be kept.
class Stacker {
 public:
  // `most` tensors come if `is_exact`. Otherwise there may be fewer, and they must go along axis 0, in order.
  Stacker(int64_t axis, bool reversed, int64_t most, bool is_exact)
      : axis_(axis), reversed_(reversed), most_(most), is_exact_(is_exact) {}

  bool empty() const { return count_ == 0; }
  int64_t axis() const { return axis_; }

  Status Add(const Datum& piece);
  Tensor Take() &&;

 private:
  Status Grow(const Tensor& piece);

  int64_t axis_;
  bool reversed_;
  int64_t most_;
  bool is_exact_;
  Shape piece_shape_;
  Tensor whole_;
  int64_t count_ = 0, capacity_ = 0;
};

// The integer or boolean in a tensor of one element. `what` names it in the error.
StatusOr<int64_t> OnlyElement(const Datum& datum, std::string_view what);

}  // namespace frit
