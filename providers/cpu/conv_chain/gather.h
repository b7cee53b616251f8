#pragma once

#include "providers/cpu/conv_chain/maps.h"

namespace frit::cpu {

// Consecutive pixels, with all their channels.
struct PixelRows {
  const float* data;
  int64_t stride;
};

// Puts together what a chain's first pointwise convolution reads, a block of pixels at a time. That takes a cycle or so
// for each vector, where the convolution takes one for every two filters.
class SourceGather {
 public:
  SourceGather(const ConvChain& chain, Maps maps, const PrepareContext& context);

  // The floats of `buffer` that a pixel takes. Zero if the pixels are read where they lie.
  int64_t buffer_stride() const { return is_direct_ ? 0 : channels_; }
  PixelRows Read(int64_t first, int64_t count, float* buffer, const RunContext& run) const;
  // One of `shares` parts of the memory that these pixels come from. They may lie past the end.
  Span<const float> MemoryOf(int64_t first, int64_t count, int64_t share, int64_t shares, const RunContext& run) const;

 private:
  struct Source : ConvChain::Source {
    int64_t stride;
  };

  void ReadSource(size_t index, int64_t channel, int64_t first, int64_t count, float* target,
                  const RunContext& run) const;

  PixelKernels kernels_ = CurrentPixelKernels();
  std::vector<Source> sources_;
  Maps maps_;  // Never empty: the first does the copying.
  int64_t channels_ = 0;
  int64_t pixels_, image_pixels_, width_;
  bool is_direct_;
};

}  // namespace frit::cpu
