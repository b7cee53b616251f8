#pragma once

#include <cstddef>
#include <cstdint>

#include "providers/cpu/product/epilogue.h"
#include "providers/cpu/product/packed_matrix.h"
#include "src/base/thread_pool.h"

// The matrix product in float32: result[rows, columns] = left[rows, depth] . right[depth, columns].
namespace frit::cpu {

struct Product {
  int64_t rows = 0;
  // Beside pairs of bfloat16, two neighbours in depth stand in the place of each float here too.
  const float* left = nullptr;
  int64_t left_stride = 0;
  float* result = nullptr;
  int64_t result_stride = 0;
  Epilogue epilogue;
};

// The bits of a result depend neither on the threads nor on the other rows. Called from inside one of the pool's
// loops, a product runs on its caller. Packing::kNarrowest may need ProductScratchBytes() of `scratch`.
void Multiply(const Product& product, const PackedMatrix& right, ThreadPool& pool, float* scratch = nullptr);

// For right operands that change from run to run: `count` products of one shape, which `describe` fills in by index.
// They are packed piece by piece into `scratch`, which holds ProductScratchBytes(). bfloat16 is multiplied in pairs.
using ProductDescriber = absl::FunctionRef<void(int64_t index, Product& product, MatrixView& right)>;
void MultiplyEach(int64_t count, ProductDescriber describe, float* scratch, ThreadPool& pool);
uint64_t ProductScratchBytes(int64_t depth, int threads);

}  // namespace frit::cpu
