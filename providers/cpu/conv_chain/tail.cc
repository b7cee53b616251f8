#include "providers/cpu/conv_chain/tail.h"

#include <limits>

#include "providers/cpu/conv/cycles.h"
#include "src/base/part.h"

namespace frit::cpu {
namespace {

// Smaller blocks do not repay fetching the weights, and larger ones gain nothing.
constexpr int64_t kSmallestBlock = 72, kLargestBlock = 192;

}  // namespace

Tail::Tail(const ConvChain& chain, Span<const PointwiseLayer> layers, const PrepareContext& context)
    : layers_(layers),
      residual_(chain.residual),
      residual_first_(chain.residual_first),
      residual_input_(context.input_count() - 1),
      pixels_(context.output(0).count() / chain.results[0].count),
      kernels_(CurrentPixelKernels()) {
  for (const ChannelRange& result : chain.results) result_strides_.push_back(result.count);
  int64_t weights = 0;
  for (const PointwiseLayer& layer : layers) weights += layer.packed().count();
  weights_stay_ = 2 * weights <= cycles::kResident;
}

Tail Tail::Inside(const ConvChain& chain, Span<const PointwiseLayer> layers, int64_t block, PrepareContext& context) {
  Tail tail(chain, layers, context);
  tail.passes_ = {{0, layers.size()}};
  for (WorkerScratch<float>& buffer : tail.blocks_) buffer = {context, block * tail.WidestStride()};
  return tail;
}

Tail Tail::Alone(const ConvChain& chain, Span<const PointwiseLayer> layers, std::optional<SourceGather> gather,
                 PrepareContext& context) {
  Tail tail(chain, layers, context);
  tail.gather_ = std::move(gather);
  double apart = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    apart += tail.passes_.emplace_back(tail.PlanPass(i, i + 1, context.threads())).cycles;
  }
  if (const Pass together = tail.PlanPass(0, layers.size(), context.threads()); together.cycles <= apart) {
    tail.passes_ = {together};
  }

  int64_t block = 0;
  for (const Pass& pass : tail.passes_) block = std::max(block, CeilDiv(tail.pixels_, pass.blocks));
  if (tail.gather_) {
    tail.gathered_ = {context, block * tail.gather_->buffer_stride()};
    tail.gathered_first_ = {context, 1};
  }
  for (size_t i = 0; i < std::min<size_t>(layers.size() - 1, 2); ++i) {
    if (tail.passes_.size() == 1) {
      tail.blocks_[i] = {context, block * tail.WidestStride()};
    } else {
      tail.images_[i] = context.ReserveScratch(tail.pixels_ * tail.WidestStride() * sizeof(float));
    }
  }
  return tail;
}

int64_t Tail::WidestStride() const {
  int64_t widest = 0;
  for (size_t layer = 0; layer + 1 < layers_.size(); ++layer) widest = std::max(widest, StrideAfter(layer));
  return widest;
}

// Each block reads the weights of its group, and each group reads the pixels of its block.
Tail::Pass Tail::PlanPass(size_t begin, size_t end, int threads) const {
  double weights = 0;
  int64_t widest = 0;
  for (size_t i = begin; i < end; ++i) {
    weights += layers_[i].packed().count();
    widest = std::max(widest, layers_[i].depth() + layers_[i].filters());
  }
  const int64_t panels = end - begin == 1 ? std::ssize(layers_[begin].panels()) : 1;
  const int64_t fewest = CeilDiv(pixels_, std::clamp(cycles::kResident / widest, kSmallestBlock, kLargestBlock));
  Pass best = {begin, end, fewest, 1, std::numeric_limits<double>::infinity()};
  // A lone pixel needs groups of several panels.
  for (int64_t groups = 1; groups <= std::min(panels, (pixels_ == 1 ? 1 : cycles::kMostTurns) * threads); ++groups) {
    for (int64_t more = 0; more < cycles::kMostTurns; ++more) {
      // As many as fill a whole number of turns.
      const int64_t blocks = std::min((CeilDiv(fewest * groups, threads) + more) * threads / groups, pixels_);
      const double share = static_cast<double>(CeilDiv(panels, groups)) / panels;
      const double rows = CeilDiv(pixels_, blocks);
      // A thread's tasks are consecutive. It fetches their block once, and so too weights that stay in the cache.
      const int64_t turns = CeilDiv(blocks * groups, threads);
      const double fetched = share * weights / (weights_stay_ ? CeilDiv(turns, groups) : 1);
      const double moved = rows * (static_cast<double>(layers_[begin].depth()) / std::min(turns, groups) +
                                   share * layers_[end - 1].filters());
      const double task =
          cycles::OfProducts(rows * share * weights, kernels_.lanes) + cycles::kFetch * (fetched + moved);
      const double time = cycles::OfLoop(blocks * groups, task, threads);
      if (time < best.cycles) best = {begin, end, blocks, groups, time};
    }
  }
  return best;
}

void Tail::RunBlock(const float* pixels, int64_t first, int64_t count, int worker, const RunContext& run) const {
  Multiply(passes_[0], {first, count, 0, worker, {pixels, layers_[0].depth()}, pixels}, run);
}

void Tail::Run(const float* image, const RunContext& run) const {
  for (const Pass& pass : passes_) {
    const bool needs_shortcut = residual_ == ConvChain::Residual::kShortcut && pass.end == layers_.size();
    const bool keeps_blocks = gather_ && pass.groups > 1 && (pass.begin == 0 || needs_shortcut);
    for (int worker = 0; keeps_blocks && worker < run.pool().threads(); ++worker)
      *gathered_first_.Get(run, worker) = -1;
    run.pool().ForEach(pass.blocks * pass.groups, [&](int64_t task, int worker) {
      const Part part(pixels_, pass.blocks, task / pass.groups);
      Block block = {part.first, part.size, task % pass.groups, worker};
      if (pass.begin == 0 || needs_shortcut) {
        const int64_t depth = layers_[0].depth();
        const bool is_ready =
            keeps_blocks && std::exchange(*gathered_first_.Get(run, worker), part.first) == part.first;
        // A block that is ready needs no more pixels read.
        block.pixels = gather_ ? gather_->Read(part.first, is_ready ? 0 : part.size, gathered_.Get(run, worker), run)
                               : PixelRows{image + part.first * depth, depth};
        block.shortcut = block.pixels.data;
      }
      if (pass.begin > 0) {
        const int64_t stride = StrideAfter(pass.begin - 1);
        block.pixels = {run.scratch<float>(images_[(pass.begin - 1) % 2]) + part.first * stride, stride};
      }
      Multiply(pass, block, run);
    });
  }
}

void Tail::Multiply(const Pass& pass, Block block, const RunContext& run) const {
  for (size_t layer = pass.begin; layer < pass.end; ++layer) {
    float* target = nullptr;
    if (layer + 1 < pass.end) {
      target = blocks_[layer % 2].Get(run, block.worker);
    } else if (layer + 1 < layers_.size()) {
      target = run.scratch<float>(images_[layer % 2]) + block.first * StrideAfter(layer);
    }
    MultiplyLayer(pass, layer, block, target, run);
    block.pixels = {target, StrideAfter(layer)};
  }
}

// The last layer has no `target`, and writes the results.
void Tail::MultiplyLayer(const Pass& pass, size_t layer, const Block& block, float* target,
                         const RunContext& run) const {
  const PointwiseLayer& weights = layers_[layer];
  const Part group(std::ssize(weights.panels()), pass.groups, block.group);
  for (int64_t index = group.first, span = 1; index < group.first + group.size; index += span) {
    const PointwiseLayer::Panel& panel = weights.panels()[index];
    // A lone pixel waits for the weights, and several streams of them arrive faster than one.
    const bool is_wide = pixels_ == 1 && index + kernels_.wide <= group.first + group.size && weights.StartsWide(index);
    span = is_wide ? kernels_.wide : 1;
    const int64_t filters = span * panel.filters.count;
    PixelRun pixels = {.source = block.pixels.data, .source_stride = block.pixels.stride, .pixels = block.count};
    Epilogue epilogue = {.residual_first = residual_first_};
    if (target != nullptr) {
      pixels.target = target + panel.column;
      pixels.target_stride = StrideAfter(layer);
      pixels.channels = RoundUp(filters, kernels_.lanes);
    } else {
      pixels.target_stride = result_strides_[panel.result];
      const int64_t offset = block.first * pixels.target_stride + panel.column;
      pixels.target = run.output<float>(panel.result) + offset;
      pixels.channels = filters;
      if (residual_ == ConvChain::Residual::kOperand) epilogue.residual = run.input<float>(residual_input_) + offset;
      if (residual_ == ConvChain::Residual::kShortcut) epilogue.residual = block.shortcut + panel.column;
    }
    // A thread usually takes the next block too.
    Span<const float> ahead;
    if (!weights_stay_ || pass.blocks == 1) ahead = weights.WeightsOf(index + 1);
    if (weights_stay_ && gather_ && layer == 0 && pass.blocks > 1) {
      ahead = gather_->MemoryOf(block.first + block.count, block.count, index - group.first, group.size, run);
    }
    weights.Multiply(index, pixels, pixels_ == 1, epilogue, ahead, run);
  }
}

}  // namespace frit::cpu
