#pragma once

#include <string_view>

#include "src/ops/builder.h"

// cuBLASLt's orders of a matrix in memory. A tensor in any of them has the shape [..., rows, columns].
namespace frit::contrib {

// The values of cublasLtOrder_t.
enum class MatrixOrder : uint8_t { kColumns, kRows, kColumns32, kTiles8By32, kTiles32By32 };

StatusOr<MatrixOrder> OrderAttribute(const Node& node, std::string_view name);

// These fail if the matrix is known not to be made of whole tiles.
StatusOr<Value*> ToRowMajor(Builder& b, Value* x, MatrixOrder order);
StatusOr<Value*> FromRowMajor(Builder& b, Value* x, MatrixOrder order);

// The right operand of a product, [..., depth, columns]. In tiles, it is its transpose that is stored.
StatusOr<Value*> WeightToRowMajor(Builder& b, Value* weight, MatrixOrder order);

}  // namespace frit::contrib
