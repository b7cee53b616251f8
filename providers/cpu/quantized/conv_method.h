#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "providers/cpu/quantized/byte_patches.h"
#include "providers/cpu/quantized/requantize.h"

namespace frit::cpu {

// The constant weights of an integer convolution.
struct ByteFilters {
  DataType dtype;
  const uint8_t* levels;                    // [groups, filters, channels, taps]
  int64_t groups, filters, channels, taps;  // Filters and channels are per group.
  std::vector<int32_t> zero_points;         // A SignedLevel for each filter of all groups.
  bool image_is_rectified;                  // Its zero point is its lowest level, as after a Relu.
};

struct IntegerConvOperands {
  const uint8_t* image;  // With its channels last.
  int zero_point;        // An UnsignedLevel.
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

// Any convolution, as the product of a block of patches and the weights.
StatusOr<std::unique_ptr<IntegerConvMethod>> PackForPatchProduct(ByteFilters filters);
// One channel and one filter in each group.
StatusOr<std::unique_ptr<IntegerConvMethod>> PackForDepthwise(ByteFilters filters);

}  // namespace frit::cpu
