#pragma once

#include "providers/cpu/quantized/block_matrix.h"
#include "src/base/thread_pool.h"

// Products with a block-quantised matrix for which only the run need know the number of rows, as an expert's.
// Scratch memory for some rows serves any fewer.
namespace frit::cpu {

struct BlockRows {
  const float* x;  // [rows, depth]
  int64_t rows, depth;
  const float* bias;  // May be null.
  float* result;      // [rows, columns]
};

uint64_t FloatRowsScratchBytes(const BlockMatrix& matrix, int64_t rows, int threads);
void MultiplyFloatRows(const BlockRows& product, const BlockMatrix& matrix, ThreadPool& pool, std::byte* scratch);

// For a matrix that was packed for int8 activations.
uint64_t Int8RowsScratchBytes(const BlockMatrix& matrix, int64_t rows, int threads);
void MultiplyInt8Rows(const BlockRows& product, const BlockMatrix& matrix, ThreadPool& pool, std::byte* scratch);

}  // namespace frit::cpu
