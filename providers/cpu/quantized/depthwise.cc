// Each lane keeps the sum of one channel. The levels of two taps are interleaved and widened, so that one instruction
// multiplies both by their 16-bit weights and adds the products. That is exact, and takes any window.

#include <algorithm>

#include "providers/cpu/quantized/conv_method.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/depthwise.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/integer_tile-inl.h"
#include "providers/cpu/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using PairTag = hn::ScalableTag<int16_t>;

// From one of four interleaved vectors.
template <int kBlock = 0>
HWY_INLINE void StoreBlocks(LevelSums sums, int32_t* target) {
  hn::StoreU(hn::ExtractBlock<kBlock>(sums), hn::Full128<int32_t>(), target + 16 * kBlock);
  if constexpr (4 * (kBlock + 1) < kLanes) StoreBlocks<kBlock + 1>(sums, target);
}

// The sums of a vector of channels, for each patch of the block. `weights` is as Pack leaves it.
HWY_INLINE HWY_FLATTEN void SumTaps(const PatchBlock& block, int64_t taps, const int64_t* segments,
                                    const int16_t* weights, int32_t* result) {
  const LevelTag tag;
  const int64_t count = block.count;
  const uint8_t* levels = block.levels;
  const int64_t* rows = block.rows;
  for (int64_t row = 0; row < count; ++row, result += kLevelLanes) {
    const uint8_t* patch = levels + rows[row];
    const int16_t* next = weights;
    const auto product = [&](Levels widened, int64_t quarter) HWY_ATTR {
      return hn::WidenMulPairwiseAdd(LevelSumTag(), hn::BitCast(PairTag(), widened),
                                     hn::Load(PairTag(), next + quarter * 2 * kLanes));
    };
    LevelSums sums[4];
    const auto add = [&](Levels a, Levels b, bool is_first) HWY_ATTR {
      const Levels halves[] = {hn::InterleaveLower(tag, a, b), hn::InterleaveUpper(tag, a, b)};
#pragma GCC unroll 4
      for (int64_t q = 0; q < 4; ++q) {
        const LevelSums term = product(q % 2 == 0 ? hn::InterleaveLower(tag, halves[q / 2], hn::Zero(tag))
                                                  : hn::InterleaveUpper(tag, halves[q / 2], hn::Zero(tag)),
                                       q);
        sums[q] = is_first ? term : integer_tile::Accumulate(term, sums[q]);
      }
      next += 2 * kLevelLanes;
    };
    // The first of an odd number of taps pairs with itself.
    int64_t tap = 2 - taps % 2;
    add(hn::LoadU(tag, patch + segments[0]), hn::LoadU(tag, patch + segments[tap - 1]), true);
#pragma GCC unroll 4
    for (; tap < taps; tap += 2) {
      add(hn::LoadU(tag, patch + segments[tap]), hn::LoadU(tag, patch + segments[tap + 1]), false);
    }
#pragma GCC unroll 4
    for (int64_t q = 0; q < 4; ++q) StoreBlocks(sums[q], result + 4 * q);
  }
}

HWY_FLATTEN void SumChannels(const PatchBlock& block, int64_t taps, const int16_t* weights, int32_t* result) {
  // The places of a 3 by 3 window's taps fit in registers.
  constexpr int64_t kFewTaps = 9;
  if (taps != kFewTaps) return SumTaps(block, taps, block.segments, weights, result);
  int64_t segments[kFewTaps];
#pragma GCC unroll 9
  for (int64_t tap = 0; tap < kFewTaps; ++tap) segments[tap] = block.segments[tap];
  SumTaps(block, kFewTaps, segments, weights, result);
}

int64_t LevelLanes() { return kLevelLanes; }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(SumChannels);
HWY_EXPORT(LevelLanes);

// The pixels under a strip stay in the first-level cache while it goes through the channels.
constexpr int64_t kStripRows = 64;
constexpr int64_t kBlockRows = 1024;
constexpr int64_t kTasksPerThread = 2;
// Shorter blocks come out uneven, and stage their neighbours' rows too often. A thread then has one.
constexpr int64_t kLeastImageRows = 7;
constexpr double kLeastTaskCost = 1 << 15;  // In multiplications.

// For each vector of channels, the centred weights as int16 [pairs of taps, four interleaved vectors, lanes, 2], and
// then the total of each channel's as int32.
struct Layout {
  int64_t weight_bytes() const { return CeilDiv(taps, 2) * lanes * 4; }
  int64_t vector_bytes() const { return weight_bytes() + lanes * 4; }

  int64_t channels, taps, lanes;
};

StatusOr<Tensor> Pack(const ByteFilters& filters, const Layout& layout) {
  const auto [channels, taps, lanes] = layout;
  FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kInt8, {CeilDiv(channels, lanes), layout.vector_bytes()}));
  std::fill_n(packed.mutable_data<int8_t>(), packed.count(), 0);
  const std::vector<int32_t> zero_points = filters.ZeroPoints();
  const auto* levels = filters.levels.data<uint8_t>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    int8_t* vector = packed.mutable_data<int8_t>() + channel / lanes * layout.vector_bytes();
    const int64_t lane = channel % lanes, place = lane % 16 / 4 * (lanes / 4) + lane / 16 * 4 + lane % 4;
    uint32_t total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t slot = tap + taps % 2;
      const int weight = SignedLevel(levels[channel * taps + tap], filters.matrices.dtype) - zero_points[channel];
      reinterpret_cast<int16_t*>(vector)[2 * (slot / 2 * lanes + place) + slot % 2] = static_cast<int16_t>(weight);
      total += weight;
    }
    reinterpret_cast<uint32_t*>(vector + layout.weight_bytes())[lane] = total;
  }
  return packed;
}

class Depthwise final : public IntegerConvMethod {
 public:
  Depthwise(const Layout& layout, Tensor packed) : layout_(layout), packed_(std::move(packed)) {}

  size_t packed_bytes() const override { return packed_.bytes(); }

  IntegerConvStep Prepare(const BytePatches& patches, PrepareContext& context) const override {
    const double cost = static_cast<double>(patches.count()) * static_cast<double>(layout_.channels * layout_.taps);
    const int64_t threads = context.threads(), width = patches.window.back().output;
    const bool is_tall = patches.count() / width >= kLeastImageRows * kTasksPerThread * threads;
    const int64_t most_tasks = threads > 1 && is_tall ? kTasksPerThread * threads : threads;
    const auto tasks = static_cast<int64_t>(std::clamp(cost / kLeastTaskCost, 1.0, static_cast<double>(most_tasks)));
    // Whole rows of the image, unless that would leave threads idle.
    const int64_t share = CeilDiv(patches.count(), tasks);
    const PatchBlocks blocks(patches,
                             {.most_rows = std::min(share < width ? share : RoundUp(share, width), kBlockRows),
                              .repeats = layout_.channels / patches.channels,
                              .slack = RoundUp(layout_.channels, layout_.lanes) - layout_.channels},
                             context);
    return [=, this](const IntegerConvOperands& operands, const RunContext& run) {
      run.pool().ForEach(blocks.count(), [&](int64_t index, int worker) {
        Convolve(operands, blocks.Read(index, operands.image, operands.zero_point, run, worker));
      });
    };
  }

 private:
  void Convolve(const IntegerConvOperands& operands, const PatchBlock& block) const {
    const auto [channels, taps, lanes] = layout_;
    alignas(kAlignment) int32_t sums[kStripRows * FilterRange::kMost];
    const int64_t strip = CeilDiv(block.count, CeilDiv(block.count, kStripRows));
    for (int64_t row = 0; row < block.count; row += strip) {
      const int64_t rows = std::min(strip, block.count - row);
      const auto* vector = packed_.data<int8_t>();
      for (int64_t channel = 0; channel < channels; channel += lanes, vector += layout_.vector_bytes()) {
        const PatchBlock part = {block.first + row, rows, block.levels + channel, block.rows + row, block.segments};
        HWY_DYNAMIC_DISPATCH(SumChannels)(part, taps, reinterpret_cast<const int16_t*>(vector), sums);
        const auto* totals = reinterpret_cast<const int32_t*>(vector + layout_.weight_bytes());
        Requantize(operands.result, part.first,
                   {channel, std::min(lanes, channels - channel), operands.zero_point, totals}, {0, rows, sums, lanes});
      }
    }
  }

  Layout layout_;
  Tensor packed_;
};

}  // namespace

StatusOr<std::unique_ptr<IntegerConvMethod>> PackForDepthwise(const ByteFilters& filters, WeightStore& store) {
  const LevelMatrices& matrices = filters.matrices;
  const Layout layout = {matrices.count * matrices.columns, matrices.taps, HWY_DYNAMIC_DISPATCH(LevelLanes)()};
  std::vector<const Tensor*> sources = {&filters.levels};
  if (filters.zero_points != nullptr) sources.push_back(filters.zero_points);
  const std::string format = StrCat("integer depthwise ", ToString(Shape{layout.channels, layout.taps, layout.lanes}));
  FRIT_ASSIGN(Tensor packed, store.Pack(sources, format, [&] { return Pack(filters, layout); }));
  return std::make_unique<Depthwise>(layout, std::move(packed));
}

}  // namespace frit::cpu
#endif
