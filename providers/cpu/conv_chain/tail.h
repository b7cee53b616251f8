#pragma once

#include "providers/cpu/conv_chain/gather.h"
#include "providers/cpu/conv_chain/pointwise_layer.h"
#include "providers/cpu/kernels/worker_scratch.h"

namespace frit::cpu {

// The pointwise convolutions that end a chain. A block of pixels goes through all of them while it is in the cache.
// Where pixels are few beside the weights or the threads, each convolution is a loop of its own instead, whose tasks
// also divide the panels.
class Tail {
 public:
  // For a caller that has a loop already, and brings up to `block` pixels at a time to RunBlock.
  static Tail Inside(const ConvChain& chain, Span<const PointwiseLayer> layers, int64_t block, PrepareContext& context);
  // For Run, which reads through `gather` if there is one.
  static Tail Alone(const ConvChain& chain, Span<const PointwiseLayer> layers, std::optional<SourceGather> gather,
                    PrepareContext& context);

  void RunBlock(const float* pixels, int64_t first, int64_t count, int worker, const RunContext& run) const;
  // `image` stands in for the gather.
  void Run(const float* image, const RunContext& run) const;

 private:
  // One parallel loop, over blocks of pixels times groups of panels. Only one layer can be cut into groups.
  struct Pass {
    size_t begin, end;  // Layers.
    int64_t blocks = 1, groups = 1;
    double cycles = 0;
  };

  struct Block {
    int64_t first, count, group;
    int worker;
    PixelRows pixels;
    const float* shortcut;
  };

  Tail(const ConvChain& chain, Span<const PointwiseLayer> layers, const PrepareContext& context);

  // Of the pixels that a layer passes on: whole vectors.
  int64_t StrideAfter(size_t layer) const { return RoundUp(layers_[layer].filters(), kernels_.lanes); }
  int64_t WidestStride() const;
  Pass PlanPass(size_t begin, size_t end, int threads) const;
  void Multiply(const Pass& pass, Block block, const RunContext& run) const;
  void MultiplyLayer(const Pass& pass, size_t layer, const Block& block, float* target, const RunContext& run) const;

  Span<const PointwiseLayer> layers_;
  ConvChain::Residual residual_;
  bool residual_first_;
  size_t residual_input_;
  Shape result_strides_;
  int64_t pixels_;
  PixelKernels kernels_;
  bool weights_stay_;  // In the cache, from one block to the next.
  std::optional<SourceGather> gather_;
  std::vector<Pass> passes_;
  WorkerScratch<float> gathered_;
  WorkerScratch<int64_t> gathered_first_;  // A worker gathers a block once for all its groups.
  // Layers write these two in turn: a block within a pass, or all pixels between passes.
  std::array<WorkerScratch<float>, 2> blocks_;
  std::array<size_t, 2> images_{};
};

}  // namespace frit::cpu
