#pragma once

#include <cstddef>
#include <cstdint>

#include "providers/cpu/product/matrix_view.h"
#include "src/base/tensor.h"

namespace frit {
class WeightStore;
}

namespace frit::cpu {

struct FloatMicrokernels;

enum class Packing : uint8_t {
  kFloat32,
  // For a dense matrix: in 16 bits if it has such a type, or float32 values that one holds exactly, as those from a
  // half-precision checkpoint are. The product has the same bits, and needs scratch memory.
  kNarrowest,
  // bfloat16 of even depth, for a left operand of that type. See Microkernels::bfloat16_pairs.
  kPairs,
};

// A small matrix stays in the cache, where widening it would cost more than reading it.
bool IsWorthNarrowing(const MatrixView& layout);

// A right operand in the panels that the tiles read, whose order depends on the instruction set in use.
class PackedMatrix {
 public:
  PackedMatrix() = default;
  static StatusOr<PackedMatrix> Pack(const MatrixView& source, Packing packing = Packing::kFloat32);
  // The same through a store, for a dense matrix that starts `offset` elements into `weight`. That gives the layout its
  // data and its type, and is not read if the store has the result.
  static StatusOr<PackedMatrix> Pack(WeightStore& store, const Tensor& weight, MatrixView layout, int64_t offset = 0,
                                     Packing packing = Packing::kFloat32);

  const FloatMicrokernels& kernels() const { return *kernels_; }
  DataType dtype() const { return panels_.dtype(); }
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  size_t bytes() const { return panels_.defined() ? panels_.bytes() : 0; }
  // The panel that starts at `column`, a multiple of the tile's width.
  const float* panel(int64_t column) const { return panels_.data<float>() + column * depth_ / elements_per_word_; }
  // Copies the depth() elements of one column, as float32.
  void ReadColumn(int64_t column, float* target) const;

 private:
  PackedMatrix(Tensor panels, const MatrixView& layout, Packing packing);

  Tensor panels_;
  const FloatMicrokernels* kernels_ = nullptr;
  int64_t depth_ = 0;
  int64_t columns_ = 0;
  int64_t elements_per_word_ = 1;
};

}  // namespace frit::cpu
