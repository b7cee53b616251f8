#pragma once

#include <cstddef>
#include <cstdint>

#include "src/base/tensor.h"
#include "src/ops/math/block_quantized.h"

namespace frit {
class WeightStore;
}

namespace frit::cpu {

// `width` columns of a block-quantised weight, as one stream. Each block along the depth is
//
//   scales [width] | zero points [width], if there are any | words [block_size * bits / 32, width]
//
// A word holds the levels of one column at consecutive depths, lowest bits first. Scales and zero points are the
// block's *parameters*. They take 16 bits if that changes none, as when the checkpoint had 16, and are else float32.
struct BlockPanel {
  const std::byte* scales(int64_t block) const { return data + block * block_bytes; }
  const std::byte* zero_points(int64_t block) const { return scales(block) + scale_bytes; }
  const int32_t* words(int64_t block) const {
    return reinterpret_cast<const int32_t*>(scales(block) + parameter_bytes);
  }
  bool has_zero_points() const { return parameter_bytes > scale_bytes; }

  const std::byte* data;
  ops::BlockFormat format;
  int64_t blocks;
  DataType parameter_type;
  int64_t scale_bytes, parameter_bytes, block_bytes;
};

// How much of a panel is dequantised at a time: whole words at every width.
inline constexpr int64_t kDequantizedDepth = 384;

// Where one panel's products go.
struct BlockResult {
  float* values;
  int64_t stride;
  int64_t columns;
  const float* bias;  // May be null.
};

// Whether the node, a frit.BlockQuantizedLinear or one made from it, multiplies by activations in int8.
bool TakesInt8Activations(const Node& node);

// The weight of such a node, in panels as wide as its kernel's tile. The last is padded with zeros.
class BlockMatrix {
 public:
  // From the node's constant inputs `levels`, and the scales and zero points after it. The result is empty if their
  // shapes are wrong, which in a body is an error only if the node runs.
  static StatusOr<BlockMatrix> Pack(const Node& node, size_t levels, WeightStore& store);

  bool defined() const { return panels_.defined(); }
  size_t bytes() const { return defined() ? panels_.bytes() : 0; }
  int64_t columns() const { return columns_; }
  int64_t width() const { return width_; }
  int64_t panels() const { return CeilDiv(columns_, width_); }
  BlockPanel panel(int64_t index) const {
    BlockPanel panel = first_;
    panel.data += index * panel.blocks * panel.block_bytes;
    return panel;
  }

  // One column's, as the node's inputs had them.
  void ReadLevels(int64_t column, std::byte* target) const;
  void ReadScales(int64_t column, float* target) const;

 private:
  Tensor panels_;  // Its type is that of the parameters.
  BlockPanel first_{};
  int64_t columns_ = 0;
  int64_t width_ = 1;
};

}  // namespace frit::cpu
