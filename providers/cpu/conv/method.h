#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <vector>

#include "providers/cpu/conv/patches.h"
#include "providers/cpu/product/epilogue.h"
#include "src/provider/kernel.h"

namespace frit::cpu {

// Some taps of a weight tensor, where it lies. It may be unaligned, as weights in a model file are.
struct FilterView {
  float At(int64_t group, int64_t filter, int64_t channel, int64_t tap) const {
    const int64_t index = group * group_stride + FilterOffset(filter) + channel * channel_stride + taps[tap];
    float weight = 0;
    std::memcpy(&weight, static_cast<const std::byte*>(data) + index * sizeof(float), sizeof(float));
    return weight;
  }
  int64_t FilterOffset(int64_t filter) const {
    return run == 1 ? filter * filter_stride : filter % (filters / run) * filter_stride + filter / (filters / run);
  }
  // Some of the filters, if there is one group and no run.
  FilterView Part(int64_t first, int64_t count) const {
    FilterView part = *this;
    part.data = static_cast<const std::byte*>(data) + first * filter_stride * sizeof(float);
    part.filters = count;
    return part;
  }

  const void* data;
  Span<const int64_t> taps;
  int64_t groups, filters, channels;  // The last two are per group.
  int64_t group_stride, filter_stride, channel_stride;
  // So many neighbouring taps count as one, and each has a share of the filters. See RunOfPixels.
  int64_t run = 1;
};

// An ordinary convolution. A transposed one is several of them, whose positions interleave in the result.
struct ConvProblem {
  // Position i of an axis is at index first + i * step of the result's `extent`.
  struct Placement {
    int64_t extent = 1, first = 0, step = 1;
  };

  int64_t batch, groups, filters, channels;
  ConvWindow window;
  std::array<Placement, kConvAxes> placement;
};

struct ConvOperands {
  const float* image;
  const float* packed;
  float* result;
  Epilogue epilogue;
};

using ConvStep = std::function<void(const ConvOperands&, const RunContext&)>;

// A way to convolve, with the order of weights that it reads.
struct ConvMethod {
  int64_t (*packed_size)(const FilterView& filters);  // In floats; keeps the alignment.
  void (*pack)(const FilterView& filters, float* packed);
  ConvStep (*prepare)(const ConvProblem& problem, PrepareContext& context);
};

// Any convolution, as a matrix product whose left rows are read through Patches.
ConvMethod ImplicitProductMethod();
// One channel and one filter in each group.
ConvMethod DepthwiseMethod();
// Any convolution, packed for the implicit product. It runs as that or by Winograd's method, whichever costs less for
// the image.
ConvMethod CheapestMethod();
// One group of dense 3x3 filters at stride one, packed as the points of Winograd's F(2x2, 3x3), which serve even the
// smallest image. A large image gets F(4x4, 3x3).
ConvMethod WinogradMethod();

}  // namespace frit::cpu
