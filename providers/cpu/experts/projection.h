#pragma once

#include <vector>

#include "providers/cpu/product/packed_matrix.h"
#include "providers/cpu/quantized/block_matrix.h"
#include "src/base/thread_pool.h"
#include "src/ops/transformer/mixture_of_experts.h"

namespace frit::cpu {

// One of the two projections of a frit.MixtureOfExperts: a packed matrix for each expert.
class ExpertProjection {
 public:
  static StatusOr<ExpertProjection> Pack(WeightStore& store, const Node& node, ops::experts::Input projection,
                                         int64_t depth);

  int64_t experts() const { return std::ssize(floats_) + std::ssize(blocks_); }
  int64_t columns() const { return columns_; }
  int64_t depth() const { return depth_; }
  size_t bytes() const { return bytes_; }

  // For up to this many rows.
  uint64_t ScratchBytes(int64_t rows, int threads) const;
  // `x` is [rows, depth], `biases` null or [experts, columns], and `result` [rows, columns]. The bits of the result do
  // not depend on the threads.
  void Multiply(int64_t expert, const float* x, int64_t rows, const float* biases, float* result, ThreadPool& pool,
                std::byte* scratch) const;

 private:
  // One of these two is empty.
  std::vector<PackedMatrix> floats_;
  std::vector<BlockMatrix> blocks_;
  bool takes_int8_ = false;
  int64_t columns_ = 0, depth_ = 0;
  size_t bytes_ = 0;
};

}  // namespace frit::cpu
