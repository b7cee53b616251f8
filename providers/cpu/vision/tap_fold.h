#pragma once

#include <cstdint>

#include "src/ops/resampling.h"

namespace frit::cpu {

enum class Combine : uint8_t { kWeightedSum, kMaximum };

// The inner loop of pooling and of Resize: one axis of a filter, applied to whole lines, so that it is all vectors.
// Target line p combines the source lines that taps[p] names, in each of the layers. A maximum keeps NaN.
// Lines, weights and the target are float32, or float64 if the source is. Strides and offsets count elements.
struct TapFold {
  // One choice of taps along the axes that lie further out.
  struct Layer {
    int64_t offset;
    double weight;
  };

  const void* source;
  int64_t source_stride;
  Span<const Layer> layers;  // At least one.
  Span<const AxisFilter::Taps> taps;
  int64_t step;
  const void* weights;
  int64_t width;  // Of a line.
  void* target;
  int64_t target_stride;
  double fill;  // For a line without taps.
};

struct TapFolder {
  void (*fold)(const TapFold& fold);
  // Null, unless the source is bytes. Rounds to the nearest even and saturates.
  void (*round)(const float* values, int64_t count, void* bytes);
  int64_t lanes;
};

// For a source of float32, float64, int8 or uint8.
TapFolder ChooseTapFolder(DataType source, Combine combine);

}  // namespace frit::cpu
