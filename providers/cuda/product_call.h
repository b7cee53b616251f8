#pragma once

#include <vector>

#include "providers/cuda/kernels/arguments.h"
#include "src/base/data_type.h"
#include "src/base/shape.h"

// Matrix products in cuBLASLt's terms. Its epilogues need column-major matrices, and a row-major matrix is its own
// transpose in that order. So left . right is computed as right' . left': the operands swap and no data moves.
namespace frit::cuda {

inline constexpr size_t kWorkspaceAlignment = 256;

// Column-major, as stored: element [r, c] of matrix n is at n * batch_stride + c * rows + r.
struct MatrixLayout {
  int64_t rows = 0, columns = 0, batch_stride = 0;
  bool transposed = false;  // Whether the product uses its transpose.

  bool operator==(const MatrixLayout&) const = default;
};

// d = activation(alpha * a . b + c + bias), summed in fp32. c has d's layout; bias has one value per row of d.
struct ProductCall {
  DataType dtype = kUndefined;         // Of a and b.
  DataType result_dtype = kUndefined;  // Of c, the bias and d: the same, or float32.
  MatrixLayout a, b, d;
  int64_t batch = 1;
  // In bytes, of every matrix, given tensors that start at multiples of kVectorBytes.
  int alignment = kVectorBytes;
  float alpha = 1;
  bool tf32 = false;  // Whether float32 factors may be rounded to TF32.
  bool has_c = false, has_bias = false;
  // Or kGeluTanh. The library's Relu is reported to turn NaN into zero, and its manual does not say otherwise.
  Operation activation = Operation::kNone;

  bool has_epilogue() const { return has_c || has_bias || activation != Operation::kNone; }
  int64_t depth() const { return a.transposed ? a.rows : a.columns; }
  bool operator==(const ProductCall&) const = default;
};

struct ProductOperands {
  const void* a = nullptr;
  const void* b = nullptr;
  const void* c = nullptr;
  const void* bias = nullptr;
  void* d = nullptr;
  void* workspace = nullptr;  // At a multiple of kWorkspaceAlignment.
};

// A row-major operand of rank 2 or more.
struct Factor {
  Shape shape;
  bool transposed = false;
};

// One call, made once for each entry of `offsets`. Only batch axes that no single stride describes need several.
struct ProductPlan {
  struct Offsets {
    int64_t a = 0, b = 0, d = 0;  // In bytes.
    bool operator==(const Offsets&) const = default;
  };

  ProductCall call;
  std::vector<Offsets> offsets;
};

// Plans left . right, whose batch axes broadcast. `right` becomes a and `left` becomes b. No extent may be zero.
ProductPlan PlanMatMul(const Factor& left, const Factor& right, DataType dtype, DataType result_dtype);

}  // namespace frit::cuda
