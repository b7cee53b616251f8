#include "providers/cpu/conv_chain/kernel.h"

#include <limits>
#include <numeric>

#include "providers/cpu/conv/depthwise_bands.h"
#include "providers/cpu/conv_chain/tail.h"

namespace frit::cpu {
namespace {

using Stage = ConvChain::Stage;

StatusOr<Tensor> PackDepthwise(const Tensor& weights, WeightStore& store) {
  return store.Pack({&weights}, "depthwise vectors", [&]() -> StatusOr<Tensor> {
    Shape taps(ElementCount(Spatial(weights.shape())));
    std::iota(taps.begin(), taps.end(), 0);
    const FilterView view = {.data = weights.data(),
                             .taps = taps,
                             .groups = weights.shape()[0],
                             .filters = 1,
                             .channels = 1,
                             .group_stride = std::ssize(taps)};
    const ConvMethod method = DepthwiseMethod();
    FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kFloat32, {method.packed_size(view)}));
    method.pack(view, packed.mutable_data<float>());
    return packed;
  });
}

class ConvChainKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& store) {
    auto kernel = std::make_unique<ConvChainKernel>();
    FRIT_TRY(kernel->Pack(node, store));
    return kernel;
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    if (depthwise_) return PrepareDepthwise(context);
    return [tail = Tail::Alone(chain_, layers_, SourceGather(chain_, first_maps_, context), context)](
               const RunContext& run) {
      tail.Run(nullptr, run);
      return OkStatus();
    };
  }

  bool HasPacked(size_t input) const override {
    return std::ranges::any_of(chain_.stages, [&](const Stage& stage) {
      return !stage.is_map() &&
             (input == stage.operand || (stage.kind == Stage::Kind::kPointwise && input == stage.operand + 1));
    });
  }

  size_t packed_bytes() const override {
    size_t bytes = (depthwise_ ? depthwise_->weights.bytes() : 0) + (expansion_ ? expansion_->packed().bytes() : 0);
    for (const PointwiseLayer& layer : layers_) bytes += layer.packed().bytes();
    return bytes;
  }

 private:
  struct Depthwise {
    Stage stage;
    Maps maps;
    Tensor weights;
  };

  Status Pack(const Node& node, WeightStore& store) {
    chain_ = ConvChain::FromAttributes(node.attributes);
    const std::vector<Stage>& stages = chain_.stages;
    auto next = std::ranges::find_if_not(stages, &Stage::is_map);
    first_maps_.assign(stages.begin(), next);
    while (next != stages.end()) {
      const auto stage = next;
      next = std::ranges::find_if_not(stage + 1, stages.end(), &Stage::is_map);
      Maps maps(stage + 1, next);
      const Tensor& weights = *node.input(stage->operand)->constant();
      if (stage->kind == Stage::Kind::kDepthwise) {
        FRIT_ASSIGN(Tensor packed, PackDepthwise(weights, store));
        depthwise_ = {*stage, std::move(maps), std::move(packed)};
        if (!layers_.empty()) expansion_ = std::move(layers_[0]);
        layers_.clear();
        continue;
      }
      const std::vector<ChannelRange> whole = {{0, weights.shape()[0]}};
      FRIT_ASSIGN(layers_.emplace_back(), PointwiseLayer::Create(node, *stage, std::move(maps),
                                                                 next == stages.end() ? chain_.results : whole, store));
    }
    return OkStatus();
  }

  ConvProblem DepthwiseProblem(const PrepareContext& context) const {
    const auto extents = [](const Shape& image) { return Span<const int64_t>(&image[1], image.size() - 2); };
    const Shape& weights = context.input(depthwise_->stage.operand).shape;
    const Window window = ResolveWindow(context.attributes(), extents(context.input(0).shape), Spatial(weights),
                                        extents(context.output(0).shape));
    ConvProblem problem = {context.input(0).shape[0], weights[0], 1, 1};
    std::ranges::copy_backward(window, problem.window.end());
    for (size_t axis = 0; axis < kConvAxes; ++axis) problem.placement[axis].extent = problem.window[axis].output;
    return problem;
  }

  Step PrepareDepthwise(PrepareContext& context) const {
    // Only the means are left then, and they are of nothing.
    if (context.output(0).count() == 0) {
      return [count = context.output(1).count()](const RunContext& run) {
        std::fill_n(run.output<float>(1), count, std::numeric_limits<float>::quiet_NaN());
        return OkStatus();
      };
    }
    const ConvProblem problem = DepthwiseProblem(context);
    DepthwiseNeighbours neighbours = {.expansion_depth = expansion_ ? expansion_->depth() : 0, .pools = chain_.pools};
    for (const PointwiseLayer& layer : layers_) neighbours.tail_weights += layer.packed().count();
    const DepthwiseBands bands(problem, neighbours, context);
    std::optional<Tail> tail;
    size_t between = 0;
    if (bands.runs_tail()) {
      tail = Tail::Inside(chain_, layers_, bands.step_pixels(), context);
    } else if (!layers_.empty()) {
      tail = Tail::Alone(chain_, layers_, std::nullopt, context);
      const int64_t pixels = context.output(0).count() / chain_.results[0].count;
      between = context.ReserveScratch(pixels * problem.groups * sizeof(float));
    }

    return [=, this, stride = context.input(0).shape.back()](const RunContext& run) {
      const auto expand = [&](const PixelRun& pixels, int64_t channel) {
        const size_t panel = channel / kernels_.panel;
        expansion_->Multiply(panel, pixels, false, {}, expansion_->WeightsOf(panel + 1), run);
      };
      const auto adjust = [&](const PixelRun& pixels, int64_t channel) {
        ApplyMaps(kernels_, depthwise_->maps, run, pixels, channel);
      };
      const auto run_block = [&](const float* pixels, int64_t first, int64_t count, int worker) {
        tail->RunBlock(pixels, first, count, worker, run);
      };
      // An empty image has no address.
      const float* image = run.input<float>(0);
      DepthwiseBands::Operands operands = {
          .image = image != nullptr ? image + chain_.sources[0].channels.first : nullptr,
          .image_stride = stride,
          .weights = depthwise_->weights.data<float>(),
          .epilogue = {.bias = run.input<float>(depthwise_->stage.operand + 1),
                       .activation = depthwise_->stage.activation},
          .result = tail ? run.scratch<float>(between) : run.output<float>(0),
          .means = chain_.pools ? run.output<float>(1) : nullptr};
      if (expansion_) operands.expand.emplace(expand);
      if (!depthwise_->maps.empty()) operands.adjust.emplace(adjust);
      if (bands.runs_tail()) operands.tail.emplace(run_block);
      bands.Run(operands, run);
      if (tail && !bands.runs_tail()) tail->Run(operands.result, run);
      return OkStatus();
    };
  }

  PixelKernels kernels_ = CurrentPixelKernels();
  ConvChain chain_;
  Maps first_maps_;
  std::optional<PointwiseLayer> expansion_;
  std::optional<Depthwise> depthwise_;
  std::vector<PointwiseLayer> layers_;
};

}  // namespace

void AddConvChain(KernelTable& table) { table.AddFactory("last.ConvChain", kFloat32, ConvChainKernel::Create); }

}  // namespace frit::cpu
