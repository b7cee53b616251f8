#include "providers/cpu/vision/pixel_blender.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/vision/pixel_blender.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// Makes a row of the tile for each point. A pixel is at least a vector, so its last can overlap the one before.
template <class Tag>
void BlendWith(Tag tag, const float* image, int64_t channels, const SampleList<float> list, float* tile,
               int64_t pitch) {
  constexpr int64_t kVectors = 4;
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  const Sample<float>* first = list.samples;
  for (int64_t point = 0; point < list.points; ++point, tile += pitch) {
    const Sample<float>* last = list.samples + list.ends[point];
    for (int64_t channel = 0; channel < channels; channel += kVectors * kStep) {
      int64_t at[kVectors];
      hn::Vec<Tag> sums[kVectors];
#pragma GCC unroll 4
      for (int64_t i = 0; i < kVectors; ++i) {
        at[i] = std::min(channel + i * kStep, channels - kStep);
        sums[i] = hn::Zero(tag);
      }
      for (const Sample<float>* sample = first; sample != last; ++sample) {
        const float* pixel = image + sample->index * channels;
        const auto weight = hn::Set(tag, sample->weight);
#pragma GCC unroll 4
        for (int64_t i = 0; i < kVectors; ++i) sums[i] = hn::MulAdd(hn::LoadU(tag, pixel + at[i]), weight, sums[i]);
      }
#pragma GCC unroll 4
      for (int64_t i = 0; i < kVectors; ++i) hn::StoreU(sums[i], tag, tile + at[i]);
    }
    first = last;
  }
}

void BlendPixels(const float* image, int64_t channels, const SampleList<float>& list, float* tile, int64_t pitch) {
  if (channels >= kLanes) return BlendWith(kFloats, image, channels, list, tile, pitch);
  BlendWith(hn::Full128<float>(), image, channels, list, tile, pitch);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(BlendPixels);

constexpr int64_t kTileElements = 8192;
constexpr int64_t kLineElements = 16;
// A list takes no further point once it has more than this.
constexpr int64_t kListSamples = 2048;

// Blends kPlanes planes that follow each other.
template <int64_t kPlanes, class T>
void BlendPlanes(const T* planes, int64_t pixels, const SampleList<T> list, T* target, int64_t target_stride) {
  const Sample<T>* sample = list.samples;
  for (int64_t point = 0; point < list.points; ++point) {
    T sums[kPlanes] = {};
    for (const Sample<T>* last = list.samples + list.ends[point]; sample != last; ++sample) {
#pragma GCC unroll 3
      for (int64_t i = 0; i < kPlanes; ++i) sums[i] += sample->weight * planes[i * pixels + sample->index];
    }
#pragma GCC unroll 3
    for (int64_t i = 0; i < kPlanes; ++i) target[i * target_stride + point] = sums[i];
  }
}

}  // namespace

template <class T>
PixelBlender<T>::PixelBlender(PrepareContext& context, const Sizes& sizes)
    : sizes_(sizes),
      block_(std::min(std::clamp<int64_t>(kTileElements / sizes.channels, 64, 256), sizes.points)),
      samples_(context, kListSamples + sizes.most_samples),
      ends_(context, block_) {
  const int64_t usual_samples = std::min<int64_t>(sizes.most_samples, 16);
  cost_ = block_ * (usual_samples + 1) * (2 * sizes.channels + 32);
  const int64_t pixels = sizes.images * sizes.pixels;
  if (!std::is_same_v<T, float> || sizes.channels < 4 || pixels == 0) return;
  if (sizes.groups * sizes.points < pixels / (2 * usual_samples)) return;
  to_channels_last_.emplace(kFloat32, TransposeView({sizes.images, sizes.channels, sizes.pixels}, {0, 2, 1}));
  images_at_ = context.ReserveScratch(pixels * sizes.channels * sizeof(T));
  // An odd number of lines spreads a column over all the sets of the cache.
  pitch_ = (CeilDiv(sizes.channels, kLineElements) | 1) * kLineElements;
  tiles_ = WorkerScratch<T>(context, block_ * pitch_);
  transpose_ = Transposer(sizeof(T));
}

template <class T>
void PixelBlender<T>::Run(const RunContext& run, const T* images, T* result, Locate locate) const {
  if (to_channels_last_) {
    to_channels_last_->Run(images, run.scratch(images_at_), run.pool());
    images = run.scratch<T>(images_at_);
  }
  const int64_t blocks = CeilDiv(sizes_.points, block_);
  run.pool().ForRanges(sizes_.groups * blocks, cost_, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t last = std::min((task % blocks + 1) * block_, sizes_.points);
      for (int64_t first = task % blocks * block_; first < last;) {
        SampleList<T> list = {.group = task / blocks,
                              .first = first,
                              .most_points = last - first,
                              .most_used = kListSamples,
                              .samples = samples_.Get(run, worker),
                              .ends = ends_.Get(run, worker)};
        locate(list, worker);
        Blend(images + list.image * sizes_.channels * sizes_.pixels, list, tiles_.Get(run, worker),
              result + list.group * sizes_.channels * sizes_.points + first);
        first += list.points;
      }
    }
  });
}

template <class T>
void PixelBlender<T>::Blend(const T* image, const SampleList<T>& list, T* tile, T* target) const {
  const int64_t channels = sizes_.channels, pixels = sizes_.pixels, points = sizes_.points;
  if constexpr (std::is_same_v<T, float>) {
    if (to_channels_last_) {
      HWY_DYNAMIC_DISPATCH(BlendPixels)(image, channels, list, tile, pitch_);
      return transpose_(tile, pitch_, list.points, channels, target, points);
    }
  }
  int64_t c = 0;
  for (; c + 3 <= channels; c += 3) BlendPlanes<3>(image + c * pixels, pixels, list, target + c * points, points);
  for (; c < channels; ++c) BlendPlanes<1>(image + c * pixels, pixels, list, target + c * points, points);
}

template class PixelBlender<float>;
template class PixelBlender<double>;

}  // namespace frit::cpu
#endif
