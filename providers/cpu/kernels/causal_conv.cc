// With channels last, a token's result is a sum of a few earlier rows, each times a row of weights. That is one pass
// over memory, in whole vectors whether there is one token or many.

#include "providers/cpu/kernels/causal_conv.h"

#include <algorithm>

#include "src/ops/transformer/state_space.h"
#include "src/provider/weight_store.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/kernels/causal_conv.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

void SumTaps(const TapRows& given, int64_t channels, float* y) {
  const TapRows rows = given;  // No store can alias a copy, so its members stay in registers.
  ForEachVector(channels, [&](auto at) HWY_ATTR {
    Floats sum = rows.bias != nullptr ? at.Load(rows.bias) : hn::Zero(kFloats);
    const auto add = [&](const float* first_row, int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t tap = begin; tap < end; ++tap) {
        sum = hn::MulAdd(at.Load(first_row + (tap - begin) * rows.stride),
                         at.Load(rows.weights + tap * rows.weight_stride), sum);
      }
    };
    add(rows.past, 0, rows.past_taps);
    add(rows.tokens, rows.past_taps, rows.taps);
    at.Store(rows.silu ? Silu(sum) : sum, y);
  });
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

using namespace ops;

HWY_EXPORT(SumTaps);

// The channels of a task: few enough that threads can share a single token.
constexpr int64_t kBlockChannels = 512;

// [channels, 1, taps] as [taps, channels].
StatusOr<Tensor> PackTaps(const Tensor& weight) {
  const int64_t channels = weight.shape()[0], taps = weight.shape()[2];
  FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kFloat32, {taps, channels}));
  const auto* source = weight.data<float>();
  for (int64_t i = 0; i < channels * taps; ++i)
    packed.mutable_data<float>()[i % taps * channels + i / taps] = source[i];
  return packed;
}

class CausalConvKernel final : public Kernel {
 public:
  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& weights) {
    auto kernel = std::make_unique<CausalConvKernel>();
    const Tensor& weight = *node.input(kConvWeight)->constant();
    FRIT_ASSIGN(kernel->weights_, weights.Pack({&weight}, "a row per tap", [&] { return PackTaps(weight); }));
    return kernel;
  }

  bool HasPacked(size_t input) const override { return input == kConvWeight; }
  size_t packed_bytes() const override { return weights_.bytes(); }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const Shape& x = context.input(kConvTokens).shape;
    const Problem p = {.length = x[1],
                       .channels = x[2],
                       .kept = context.input(kConvPast).shape[1],
                       .dilation = context.attributes().GetInt("dilation"),
                       .silu = context.attributes().GetBool("silu")};
    const int64_t blocks = CeilDiv(p.channels, kBlockChannels);
    // The last row of each sequence's tasks keeps its state.
    const int64_t tasks = x[0] * (p.length + 1) * blocks;
    const int64_t cost = std::min(p.channels, kBlockChannels) * (4 * weights_.shape()[0] + (p.silu ? 12 : 4));
    return [=, this](const RunContext& run) {
      run.pool().ForRanges(tasks, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t row = task / blocks, first = task % blocks * kBlockChannels;
          const Block block = {row / (p.length + 1), first, std::min(kBlockChannels, p.channels - first)};
          const int64_t token = row % (p.length + 1);
          token < p.length ? Convolve(p, run, block, token) : KeepLastTokens(p, run, block);
        }
      });
      return OkStatus();
    };
  }

 private:
  struct Problem {
    int64_t length, channels, kept, dilation;
    bool silu;
  };
  struct Block {
    int64_t sequence, first_channel, channels;
  };

  // A block of one token, which lies in the past if it is negative.
  static const float* Row(const Problem& p, const RunContext& run, const Block& block, int64_t token) {
    const int64_t row = token < 0 ? (block.sequence + 1) * p.kept + token : block.sequence * p.length + token;
    return run.input<float>(token < 0 ? kConvPast : kConvTokens) + row * p.channels + block.first_channel;
  }

  void Convolve(const Problem& p, const RunContext& run, const Block& block, int64_t token) const {
    const int64_t taps = weights_.shape()[0];
    const int64_t oldest = token - (taps - 1) * p.dilation;
    const int64_t past_taps = oldest < 0 ? CeilDiv(-oldest, p.dilation) : 0;
    const auto* bias = run.input<float>(kConvBias);
    const TapRows rows = {.past = Row(p, run, block, oldest),
                          .tokens = Row(p, run, block, oldest + past_taps * p.dilation),
                          .past_taps = past_taps,
                          .taps = taps,
                          .stride = p.dilation * p.channels,
                          .weights = weights_.data<float>() + block.first_channel,
                          .weight_stride = p.channels,
                          .bias = bias != nullptr ? bias + block.first_channel : nullptr,
                          .silu = p.silu};
    float* y = run.output<float>(0) + (block.sequence * p.length + token) * p.channels + block.first_channel;
    HWY_DYNAMIC_DISPATCH(SumTaps)(rows, block.channels, y);
  }

  static void KeepLastTokens(const Problem& p, const RunContext& run, const Block& block) {
    auto* present = run.output<float>(1);
    for (int64_t slot = 0; present != nullptr && slot < p.kept; ++slot) {
      std::copy_n(Row(p, run, block, p.length - p.kept + slot), block.channels,
                  present + (block.sequence * p.kept + slot) * p.channels + block.first_channel);
    }
  }

  Tensor weights_;
};

}  // namespace

void AddCausalConv(KernelTable& table) {
  table.AddFactory("frit.CausalConv", kFloat32, CausalConvKernel::Create).accepts = [](const Node& node) {
    const Tensor* weight = node.input(kConvWeight)->constant();
    return weight != nullptr && weight->rank() == 3 && weight->shape()[1] == 1;
  };
}

}  // namespace frit::cpu
#endif
