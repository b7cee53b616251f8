#include "providers/cpu/quantized/byte_pool.h"

#include <algorithm>

#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/quantized/byte_patches.h"
#include "providers/cpu/quantized/integer_panels.h"
#include "src/provider/channels_last.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/byte_pool.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// Reads up to a vector past the last row.
void KeepMaxima(const BytePatches& patches, const uint8_t* rows, int64_t count, uint8_t* result) {
  const hn::ScalableTag<uint8_t> bytes;
  const int64_t channels = patches.channels, patch = patches.taps() * channels;
  const auto flip = hn::Set(bytes, UnsignedLevel(0, patches.dtype));
  for (; count > 0; --count, rows += patch, result += channels) {
    for (int64_t channel = 0; channel < channels; channel += 4 * kLanes) {
      auto highest = hn::Zero(bytes);
      for (int64_t at = channel; at < patch; at += channels) highest = hn::Max(highest, hn::LoadU(bytes, rows + at));
      hn::StoreN(hn::Xor(highest, flip), bytes, result + channel, channels - channel);
    }
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(KeepMaxima);

constexpr int64_t kLargestExtent = 8;
constexpr int64_t kBlockBytes = 16 << 10;

}  // namespace

bool SuitsBytePool(const PrepareContext& context) {
  const Shape& kernel = context.attributes().GetInts("kernel_shape");
  return IsChannelsLast(context.node()) && (kInt8 | kUint8).contains(context.input(0).dtype) &&
         kernel.size() <= kConvAxes && std::ranges::max(kernel) <= kLargestExtent;
}

Step BytePoolStep(PrepareContext& context) {
  const BytePatches patches = BytePatches::Of(context, context.attributes().GetInts("kernel_shape"));
  const int64_t patch = patches.taps() * patches.channels;
  const int64_t block_rows = CeilDiv(kBlockBytes, patch);
  const int64_t blocks = CeilDiv(patches.count(), block_rows);
  const WorkerScratch<uint8_t> gathered(context, block_rows * patch + kAlignment);
  return [=](const RunContext& run) {
    run.pool().ForRanges(blocks, block_rows * patch, [&](int64_t begin, int64_t end, int worker) {
      uint8_t* rows = gathered.Get(run, worker);
      for (int64_t index = begin; index < end; ++index) {
        const Part block(patches.count(), blocks, index);
        GatherPatches(patches, run.input<uint8_t>(0), {block, 0, patches.channels, /*padding=*/0, rows, patch});
        HWY_DYNAMIC_DISPATCH(KeepMaxima)
        (patches, rows, block.size, run.output<uint8_t>(0) + block.first * patches.channels);
      }
    });
    return OkStatus();
  };
}

}  // namespace frit::cpu
#endif
