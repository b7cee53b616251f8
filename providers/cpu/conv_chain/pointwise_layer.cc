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
  int64_t& total = layer.padded_filters_;
  for (size_t result = 0; result < results.size(); ++result) {
    const auto [first, count] = results[result];
    absl::StrAppend(&format, " ", first, "+", count);
    for (int64_t column = 0; column < count; column += kernels.panel) {
      const int64_t filters = std::min(kernels.panel, count - column);
      layer.panels_.push_back({result, column, {first + column, filters}, total});
      total += RoundUp(filters, kernels.lanes);
    }
  }

  const auto pack = [&]() -> StatusOr<Tensor> {
    FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kFloat32, {layer.WeightsOffset(total)}));
    auto* target = packed.mutable_data<float>();
    std::fill_n(target, layer.WeightsOffset(0), 0);
    for (const Panel& panel : layer.panels_) {
      const auto [first, count] = panel.filters;
      std::memcpy(target + panel.offset, bias->data<std::byte>() + first * sizeof(float), count * sizeof(float));
      kernels.pack({weights->data(), depth, first + count, depth, true}, 0, depth, first,
                   target + layer.WeightsOffset(panel.offset));
    }
    return packed;
  };
  FRIT_ASSIGN(layer.packed_, store.Pack({weights, bias}, format, pack));
  return layer;
}

Span<const float> PointwiseLayer::WeightsOf(size_t panel) const {
  if (panel >= panels_.size()) return {};
  return {packed_.data<float>() + WeightsOffset(panels_[panel].offset),
          static_cast<size_t>(RoundUp(panels_[panel].filters.count, kernels_.lanes) * depth_)};
}

bool PointwiseLayer::StartsWide(size_t panel) const {
  const size_t last = panel + kernels_.wide - 1;
  return last < panels_.size() && panels_[last].result == panels_[panel].result &&
         panels_[last].filters.count == kernels_.panel;
}

void PointwiseLayer::Multiply(size_t panel, const PixelRun& pixels, bool is_lone, Epilogue epilogue,
                              Span<const float> ahead, const RunContext& run) const {
  const float* packed = packed_.data<float>();
  const int64_t offset = panels_[panel].offset;
  const PanelWeights weights = {packed + offset, packed + WeightsOffset(offset), depth_};
  // The ways round differently, so the choice must not depend on how the threads cut the work.
  const bool is_whole = (pixels.channels & (kernels_.lanes - 1)) == 0;
  const bool activates_later =
      is_whole && !IsCheap(activation_) && (epilogue.residual == nullptr || epilogue.residual_first);
  epilogue.activation = activates_later ? Activation() : activation_;
  const bool is_shallow =
      !is_lone && depth_ <= kShallowDepth && IsCheap(epilogue.activation) && (is_whole || epilogue.residual == nullptr);
  (is_shallow ? shallow_ : kernels_.multiply)(pixels, weights, epilogue, ahead);
  if (activates_later) kernels_.activate(pixels.InPlace(), activation_);

  if (maps_.empty()) return;
  PixelRun results = pixels;
  if (pixels.channels <= kernels_.panel) results.channels = panels_[panel].filters.count;
  ApplyMaps(kernels_, maps_, run, results, panels_[panel].filters.first);
}

}  // namespace frit::cpu
