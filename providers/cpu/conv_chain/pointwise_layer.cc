#include "providers/cpu/conv_chain/pointwise_layer.h"

#include <cstring>

namespace frit::cpu {

StatusOr<PointwiseLayer> PointwiseLayer::Create(const Node& node, const ConvChain::Stage& stage, Maps maps,
                                                Span<const ChannelRange> results, WeightStore& store) {
  const Tensor* weights = node.input(stage.operand)->constant();
  const Tensor* bias = node.input(stage.operand + 1)->constant();
  PointwiseLayer layer;
  const PixelKernels& kernels = layer.kernels_;
  const int64_t depth = layer.depth_ = weights->shape()[1];
  layer.filters_ = weights->shape()[0];
  layer.activation_ = stage.activation;
  layer.maps_ = std::move(maps);

  std::string format = "pointwise panels";
  int64_t total = 0;
  for (size_t result = 0; result < results.size(); ++result) {
    const auto [first, count] = results[result];
    absl::StrAppend(&format, " ", first, "+", count);
    for (int64_t column = 0; column < count; column += kernels.panel) {
      const int64_t filters = std::min(kernels.panel, count - column);
      const int64_t size = (1 + depth) * RoundUp(filters, kernels.lanes);
      layer.panels_.push_back({result, column, {first + column, filters}, total, size});
      total += size;
    }
  }

  const auto pack = [&]() -> StatusOr<Tensor> {
    FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kFloat32, {total}));
    for (const Panel& panel : layer.panels_) {
      const auto [first, count] = panel.filters;
      const int64_t width = RoundUp(count, kernels.lanes);
      float* target = packed.mutable_data<float>() + panel.offset;
      std::fill_n(target, width, 0);
      std::memcpy(target, bias->data<std::byte>() + first * sizeof(float), count * sizeof(float));
      kernels.pack({weights->data(), depth, first + count, depth, true}, 0, depth, first, target + width);
    }
    return packed;
  };
  FRIT_ASSIGN(layer.packed_, store.Pack({weights, bias}, format, pack));
  return layer;
}

Span<const float> PointwiseLayer::WeightsOf(size_t panel) const {
  if (panel >= panels_.size()) return {};
  return {packed_.data<float>() + panels_[panel].offset, static_cast<size_t>(panels_[panel].size)};
}

void PointwiseLayer::Multiply(size_t panel, const PixelRun& pixels, Epilogue epilogue, Span<const float> ahead,
                              const RunContext& run) const {
  const auto [first, count] = panels_[panel].filters;
  const float* bias = WeightsOf(panel).data();
  epilogue.activation = activation_;
  kernels_.multiply(pixels, {bias, bias + RoundUp(count, kernels_.lanes), depth_}, epilogue, ahead);
  if (maps_.empty()) return;
  ApplyMaps(kernels_, maps_, run, PixelRun::InPlace(pixels.target, pixels.target_stride, pixels.pixels, count), first);
}

}  // namespace frit::cpu
