#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "providers/cpu/quantized/byte_patches.h"
#include "providers/cpu/quantized/requantize.h"

namespace frit::cpu {

// The constant weights of an integer convolution or product.
struct ByteFilters {
  // A SignedLevel for each filter of all groups.
  std::vector<int32_t> ZeroPoints() const {
    std::vector<int32_t> all(matrices.count * matrices.columns, SignedLevel(0, matrices.dtype));
    if (zero_points == nullptr) return all;
    const Span<const uint8_t> bytes = zero_points->values<uint8_t>();
    for (size_t f = 0; f < all.size(); ++f) all[f] = SignedLevel(bytes[f % bytes.size()], matrices.dtype);
    return all;
  }

  const Tensor& levels;
  const Tensor* zero_points;  // One, or one for each filter. May be null.
  LevelMatrices matrices;     // One for each group, with a column for each of its filters.
  bool image_is_rectified;    // Its zero point is its lowest level, as after a Relu.
};

struct IntegerConvOperands {
  const uint8_t* image;  // With its channels last.
  uint8_t zero_point;    // An UnsignedLevel.
  Requantization result;
};

using IntegerConvStep = std::function<void(const IntegerConvOperands&, const RunContext&)>;

// A way to convolve bytes, with the weights in the order that it reads.
class IntegerConvMethod {
 public:
  virtual ~IntegerConvMethod() = default;

  virtual size_t packed_bytes() const = 0;
  virtual IntegerConvStep Prepare(const BytePatches& patches, PrepareContext& context) const = 0;
};

// Any convolution, as the product of a block of patches and the weights. A segment is a tap, or a row of them.
StatusOr<std::unique_ptr<IntegerConvMethod>> PackForPatchProduct(const ByteFilters& filters, WeightStore& store);
// One channel and a few filters in each group, whose levels are [groups, filters, taps].
StatusOr<std::unique_ptr<IntegerConvMethod>> PackForDepthwise(const ByteFilters& filters, WeightStore& store);

// Whether the node is a MatMulInteger that can run as a pointwise convolution, and so have an epilogue.
bool MultipliesByFilters(const Node& node);
StatusOr<std::unique_ptr<Kernel>> CreateIntegerConv(const Node& node, WeightStore& store);

}  // namespace frit::cpu
