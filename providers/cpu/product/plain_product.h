#pragma once

#include <cstdint>

#include "providers/cpu/product/epilogue.h"
#include "providers/cpu/product/product_batch.h"
#include "src/base/thread_pool.h"

// The products that the table's tiles do not serve: matrices too small to repay setting up a task, a matrix by a
// vector, and types other than float32. Integers wrap around.
namespace frit::cpu {

inline constexpr TypeSet kPlainProductTypes = kFloat32 | kFloat64 | kInt32 | kInt64 | kUint32 | kUint64;

// Whether each result is a dot product along vectors. Its bits then differ from a tile's, so this depends on nothing
// but the right operand.
bool MultipliesByVector(const MatrixView& right);

// Whether a batch of float32 is faster here. Otherwise it must not come here.
bool IsPlain(const ProductBatch& batch);

// `right` is the batch's with its data, and may have a wider stride. Only float32 has an epilogue.
void MultiplyPlain(const ProductBatch& batch, const void* left, const MatrixView& right, void* result,
                   const Epilogue& epilogue, ThreadPool& pool);

}  // namespace frit::cpu
