#pragma once

#include "providers/cpu/conv/shallow_tile.h"
#include "providers/cpu/conv_chain/maps.h"
#include "src/provider/weight_store.h"

namespace frit::cpu {

// A pointwise convolution of a chain, packed, with the maps after it.
class PointwiseLayer {
 public:
  // No panel crosses from one result into the next.
  struct Panel {
    size_t result;
    int64_t column;  // In that result.
    ChannelRange filters;
    int64_t offset;  // In filters, once each panel is padded to whole vectors.
  };

  static StatusOr<PointwiseLayer> Create(const Node& node, const ConvChain::Stage& stage, Maps maps,
                                         Span<const ChannelRange> results, WeightStore& store);

  int64_t depth() const { return depth_; }
  int64_t filters() const { return filters_; }
  const std::vector<Panel>& panels() const { return panels_; }
  const Tensor& packed() const { return packed_; }
  // Empty past the last panel.
  Span<const float> WeightsOf(size_t panel) const;

  // Whether a product with one pixel can take `wide` panels from this one on.
  bool StartsWide(size_t panel) const;

  // `pixels` has the filters of the panel or panels as its channels, or whole vectors of them if its target has the
  // room. `epilogue` gives only the residual, which starts at the same pixel and channel as the target. `is_lone` says
  // that the whole image is one pixel.
  void Multiply(size_t panel, const PixelRun& pixels, bool is_lone, Epilogue epilogue, Span<const float> ahead,
                const RunContext& run) const;

 private:
  int64_t WeightsOffset(int64_t filter) const {
    return RoundUp(padded_filters_, kAlignment / sizeof(float)) + filter * depth_;
  }

  PixelKernels kernels_ = CurrentPixelKernels();
  PanelProduct shallow_ = ShallowProduct();
  int64_t depth_ = 0, filters_ = 0, padded_filters_ = 0;
  Activation activation_;
  Maps maps_;
  std::vector<Panel> panels_;
  Tensor packed_;  // The biases, and then the panels.
};

}  // namespace frit::cpu
