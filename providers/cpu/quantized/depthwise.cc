#include <algorithm>

#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/quantized/conv_method.h"
#include "providers/cpu/quantized/integer_panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/depthwise.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// Positions that share each load of weights.
constexpr int64_t kRows = 8;
// A block's patches and sums stay in the first-level cache.
constexpr int64_t kBlockBytes = 16 << 10;

class Depthwise final : public IntegerConvMethod {
 public:
  // `levels` is [taps, channels], and then the slack.
  Depthwise(ByteFilters filters, Tensor levels)
      : channels_(filters.groups),
        taps_(filters.taps),
        levels_(std::move(levels)),
        zero_points_(std::move(filters.zero_points)) {
    zero_points_.resize(channels_ + kFilterSlack);
  }

  size_t packed_bytes() const override { return levels_.bytes(); }

  IntegerConvStep Prepare(const BytePatches& patches, PrepareContext& context) const override {
    const int64_t patch = taps_ * channels_;
    const int64_t stride = RoundUp(channels_, kLanes);
    const int64_t block_rows = kRows * CeilDiv(kBlockBytes, kRows * (patch + 4 * stride));
    const WorkerScratch<uint8_t> gathered(context, block_rows * patch + kFilterSlack);
    const WorkerScratch<int32_t> summed(context, block_rows * stride);
    return [=, this](const IntegerConvOperands& operands, const RunContext& run) {
      const int64_t blocks = CeilDiv(patches.count(), block_rows);
      run.pool().ForRanges(blocks, 4 * block_rows * patch, [&](int64_t begin, int64_t end, int worker) {
        uint8_t* rows = gathered.Get(run, worker);
        int32_t* sums = summed.Get(run, worker);
        for (int64_t index = begin; index < end; ++index) {
          const Part block(patches.count(), blocks, index);
          GatherPatches(patches, operands.image,
                        {block, 0, channels_, static_cast<uint8_t>(operands.zero_point), rows, patch});
          // The rows past the block's end are summed, but not read.
          for (int64_t row = 0; row < block.size; row += kRows) {
            Sum(rows + row * patch, operands.zero_point, sums + row * stride, stride);
          }
          Requantize(operands.result, block, 0, channels_, sums, stride);
        }
      });
    };
  }

 private:
  void Sum(const uint8_t* rows, int zero_point, int32_t* result, int64_t stride) const {
    const hn::RebindToSigned<FloatTag> words;
    const hn::Repartition<int16_t, FloatTag> pairs;
    const int64_t channels = channels_, patch = taps_ * channels_;
    const auto* levels = levels_.data<int8_t>();
    // The upper half of an unsigned level's lane is zero, so that the pairwise sum is a plain product.
    const auto multiply = [&](auto level, auto weight) HWY_ATTR {
      return hn::WidenMulPairwiseAdd(words, hn::BitCast(pairs, level), hn::BitCast(pairs, weight));
    };
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const auto weight_zero = hn::LoadU(words, &zero_points_[channel]);
      auto total = hn::Zero(words);
      decltype(total) sums[kRows];
#pragma GCC unroll 8
      for (auto& sum : sums) sum = hn::Zero(words);
      for (int64_t at = channel; at < patch; at += channels) {
        const auto stored = hn::LoadU(hn::Rebind<int8_t, FloatTag>(), levels + at);
        const auto weight = hn::Sub(hn::PromoteTo(words, stored), weight_zero);
        total = hn::Add(total, weight);
#pragma GCC unroll 8
        for (int64_t r = 0; r < kRows; ++r) {
          const auto level = hn::PromoteTo(words, hn::LoadU(hn::Rebind<uint8_t, FloatTag>(), rows + r * patch + at));
          sums[r] = hn::Add(sums[r], multiply(level, weight));
        }
      }
      const auto excess = hn::Mul(total, hn::Set(words, zero_point));
#pragma GCC unroll 8
      for (int64_t r = 0; r < kRows; ++r) hn::StoreU(hn::Sub(sums[r], excess), words, result + r * stride + channel);
    }
  }

  int64_t channels_, taps_;
  Tensor levels_;
  std::vector<int32_t> zero_points_;
};

std::unique_ptr<IntegerConvMethod> MakeDepthwise(ByteFilters filters, Tensor levels) {
  return std::make_unique<Depthwise>(std::move(filters), std::move(levels));
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(MakeDepthwise);

StatusOr<std::unique_ptr<IntegerConvMethod>> PackForDepthwise(ByteFilters filters) {
  FRIT_ASSIGN(Tensor levels, Tensor::Allocate(kInt8, {filters.taps * filters.groups + kFilterSlack}));
  auto* next = levels.mutable_data<int8_t>();
  for (int64_t tap = 0; tap < filters.taps; ++tap) {
    for (int64_t channel = 0; channel < filters.groups; ++channel) {
      *next++ = static_cast<int8_t>(SignedLevel(filters.levels[channel * filters.taps + tap], filters.dtype));
    }
  }
  std::fill_n(next, kFilterSlack, 0);
  return HWY_DYNAMIC_DISPATCH(MakeDepthwise)(std::move(filters), std::move(levels));
}

}  // namespace frit::cpu
#endif
