#pragma once

#include <optional>

#include "providers/cuda/operators/families.h"
#include "src/ops/tensor/strided_view.h"

namespace frit::cuda {

// A copy from a view of one tensor to a view, of the same shape, of another.
class ViewCopy {
 public:
  ViewCopy(DataType dtype, const StridedView& source, const StridedView& target);

  void Run(const RunContext& run, const void* source, void* target) const;

 private:
  int WidestUnit() const;

  int size_;
  int64_t source_offset_, target_offset_;
  Walk<2> walk_;
  int widest_;
  std::optional<TransposeArgs> tiled_;
};

// Copies where a tensor of shape `source` overlaps one of shape `target`, in which it starts at `origin`.
ViewCopy CopyOverlap(DataType dtype, const Shape& source, const Shape& target, const Shape& origin);

void Zero(const RunContext& run, void* target, size_t bytes);

}  // namespace frit::cuda
