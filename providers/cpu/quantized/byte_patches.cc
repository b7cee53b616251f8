#include "providers/cpu/quantized/byte_patches.h"

#include <algorithm>

#include "providers/cpu/quantized/integer_panels.h"
#include "src/provider/channels_last.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/byte_patches.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// In the widest vectors that fit, of which the last overlaps its neighbour.
template <int64_t kWidth = 4 * kLanes>
HWY_INLINE void CopyFlipped(const uint8_t* source, int64_t count, uint8_t flip, uint8_t* target) {
  if constexpr (kWidth > 1) {
    if (count < kWidth) return CopyFlipped<kWidth / 2>(source, count, flip, target);
  }
  const hn::CappedTag<uint8_t, kWidth> bytes;
  for (int64_t next = 0; next < count; next += kWidth) {
    const int64_t at = std::min(next, count - kWidth);
    hn::StoreU(hn::Xor(hn::LoadU(bytes, source + at), hn::Set(bytes, flip)), bytes, target + at);
  }
}

bool KeepsPixels(const WindowAxis& axis) { return axis.kernel == 1 && axis.stride == 1 && axis.output == axis.input; }

void GatherPatches(const BytePatches& patches, const uint8_t* image, const PatchRows& target) {
  const auto [depth, height, width] = patches.window;
  const auto [positions, first_channel, channels, padding, rows, stride] = target;
  const int64_t pixel = patches.channels;
  const int64_t line = width.kernel * channels;
  const bool taps_adjoin = width.dilation == 1 && channels == pixel;
  const uint8_t flip = UnsignedLevel(0, patches.dtype);
  if (taps_adjoin && stride == pixel && std::ranges::all_of(patches.window, KeepsPixels)) {
    return CopyFlipped(image + positions.first * pixel, positions.size * pixel, flip, rows);
  }
  for (int64_t done = 0; done < positions.size;) {
    // Positions along one row of the result read the same rows of the image.
    const int64_t position = positions.first + done;
    const int64_t first_x = position % width.output;
    const int64_t end_x = std::min(width.output, first_x + positions.size - done);
    const int64_t top = height.start(position / width.output % height.output);
    const int64_t plane = position / width.output / height.output;
    for (int64_t tap = 0; tap < depth.kernel * height.kernel; ++tap) {
      const int64_t z = depth.start(plane % depth.output) + tap / height.kernel * depth.dilation;
      const int64_t y = top + tap % height.kernel * height.dilation;
      const bool inside = z >= 0 && z < depth.input && y >= 0 && y < height.input;
      const int64_t origin = inside ? ((plane / depth.output * depth.input + z) * height.input + y) * width.input : 0;
      uint8_t* part = rows + done * stride + tap * line;
      for (int64_t x = first_x; x < end_x; ++x, part += stride) {
        const int64_t first = width.first_tap(x);
        const int64_t count = inside ? width.end_tap(x) - first : 0;
        if (count < width.kernel) std::fill_n(part, line, padding);
        if (count == 0) continue;
        const uint8_t* source = image + (origin + width.start(x) + first * width.dilation) * pixel + first_channel;
        for (int64_t i = 0; i < (taps_adjoin ? 1 : count); ++i) {
          CopyFlipped(source + i * width.dilation * pixel, (taps_adjoin ? count : 1) * channels, flip,
                      part + (first + i) * channels);
        }
      }
    }
    done += end_x - first_x;
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(GatherPatches);

BytePatches BytePatches::Of(const PrepareContext& context, Span<const int64_t> kernel) {
  const Image x(context.node(), context.input(0).shape);
  const Image y(context.node(), context.output(0).shape);
  BytePatches patches = {.dtype = context.input(0).dtype, .batch = x.batch, .channels = x.channels};
  std::ranges::copy_backward(ResolveWindow(context.attributes(), x.extents, kernel, y.extents), patches.window.end());
  return patches;
}

void GatherPatches(const BytePatches& patches, const uint8_t* image, const PatchRows& target) {
  HWY_DYNAMIC_DISPATCH(GatherPatches)(patches, image, target);
}

}  // namespace frit::cpu
#endif
