#include "providers/cpu/quantized/byte_pool.h"

#include <algorithm>

#include "providers/cpu/quantized/byte_patches.h"
#include "providers/cpu/quantized/integer_panels.h"
#include "src/provider/channels_last.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/byte_pool.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// Reads whole vectors of channels.
void KeepMaxima(const BytePatches& patches, const PatchBlock& block, uint8_t* result) {
  const LevelTag tag;
  const int64_t channels = patches.channels, taps = patches.taps();
  const Levels flip = hn::Set(tag, UnsignedLevel(0, patches.dtype));
  const auto [first, count, levels, rows, segments] = block;
  result += first * channels;
  for (int64_t row = 0; row < count; ++row, result += channels) {
    for (int64_t channel = 0; channel < channels; channel += kLevelLanes) {
      const uint8_t* patch = levels + rows[row] + channel;
      Levels highest = hn::Zero(tag);
      for (int64_t tap = 0; tap < taps; ++tap) highest = hn::Max(highest, hn::LoadU(tag, patch + segments[tap]));
      StoreFirst(hn::Xor(highest, flip), tag, result + channel, channels - channel);
    }
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(KeepMaxima);

// That of the spatial pyramid of YOLO's earlier versions.
constexpr int64_t kLargestExtent = 13;
constexpr int64_t kBlockRows = 512;

}  // namespace

bool SuitsBytePool(const PrepareContext& context) {
  const Shape& kernel = context.attributes().GetInts("kernel_shape");
  return IsChannelsLast(context.node()) && (kInt8 | kUint8).contains(context.input(0).dtype) &&
         kernel.size() <= kConvAxes && std::ranges::max(kernel) <= kLargestExtent;
}

Step BytePoolStep(PrepareContext& context) {
  const BytePatches patches = BytePatches::Of(context, context.attributes().GetInts("kernel_shape"));
  const int64_t rows = std::min(CeilDiv(patches.count(), context.threads()), kBlockRows);
  const PatchBlocks blocks(
      patches, {.most_rows = rows, .slack = RoundUp(patches.channels, kAlignment) - patches.channels}, context);
  const int64_t cost = blocks.most_rows() * patches.taps() * patches.channels;
  return [=](const RunContext& run) {
    run.pool().ForRanges(blocks.count(), cost, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        const PatchBlock block = blocks.Read(index, run.input<uint8_t>(0), /*padding=*/0, run, worker);
        HWY_DYNAMIC_DISPATCH(KeepMaxima)(patches, block, run.output<uint8_t>(0));
      }
    });
    return OkStatus();
  };
}

}  // namespace frit::cpu
#endif
