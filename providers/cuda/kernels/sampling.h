#pragma once

#include "providers/cuda/kernels/sampling_catalog.h"
#include "providers/cuda/kernels/threads.h"

// Kernels that read an image at fractional coordinates. Finding the pixels costs more than reading them, so a thread
// does that once for a few channels. Neighbouring threads take neighbouring positions, whose pixels are usually close.
namespace frit::cuda {

// Which results a thread writes, in [entries, channels, positions].
struct SampledItem {
  FRIT_DEVICE SampledItem(int64_t item, int64_t channels, int64_t positions) : position(item % positions) {
    const int64_t chunks = (channels + kSampledChannels - 1) / kSampledChannels;
    entry = item / positions / chunks;
    channel = (item / positions - entry * chunks) * kSampledChannels;
    count = static_cast<int>(Smaller<int64_t>(channels - channel, kSampledChannels));
  }

  int64_t position, entry, channel;
  int count;
};

// Branches on the type once, outside the loops, so that their loads can overlap.
template <class Visit>
FRIT_DEVICE void WithFloatType(Element type, Visit visit) {
  if (type == Element::kFloat32) return visit(float{});
  if (type == Element::kFloat16) return visit(Float16{});
  visit(BFloat16{});
}

// kTaps is the most that an axis has.
template <int kAxes, int kTaps>
struct GridSample : ThreadPerItem {
  using Args = GridSampleArgs;
  using Taps = GridRule::Tap<float>[kAxes][kTaps];

  // Over the axes from kAxis down to the image's last. A tap that reads nothing must not multiply a NaN, even by zero.
  template <int kAxis, class T>
  static FRIT_DEVICE float Interpolate(const Args& args, const Taps& taps, int64_t outer, bool inside) {
    if constexpr (kAxis < 0) {
      return ToFloat(inside ? static_cast<const T*>(args.image)[outer] : T{});
    } else {
      float sum = 0;
      FRIT_UNROLL
      for (const auto& [index, weight] : taps[kAxis]) {
        const int64_t at = outer * args.extents[kAxis] + index;
        sum += weight * Interpolate<kAxis - 1, T>(args, taps, at, inside && index >= 0);
      }
      return sum;
    }
  }

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const SampledItem own(item, args.channels, args.positions);
      Taps taps;
      FRIT_UNROLL
      for (int axis = 0; axis < kAxes; ++axis) {
        const int64_t at = (own.entry * args.positions + own.position) * kAxes + axis;
        const float x = args.rule.ToPixels(LoadAs<float>(args.grid, args.grid_type, at), args.extents[axis]);
        args.rule.Locate(x, args.extents[axis], taps[axis]);
      }
      WithFloatType(args.type, [&]<class T>(T) {
        const int64_t first = own.entry * args.channels + own.channel;
        for (int64_t plane = first; plane < first + own.count; ++plane) {
          static_cast<T*>(args.output)[plane * args.positions + own.position] =
              FromFloat<T>(Interpolate<kAxes - 1, T>(args, taps, plane, true));
        }
      });
    }
  }
};

struct RoiAlign : ThreadPerItem {
  using Args = RoiAlignArgs;
  using Samples = BinSamples<float>;

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.

  template <class T>
  static FRIT_DEVICE void Pool(const Args& args, const SampledItem& own, int64_t image, const Samples& ys,
                               const Samples& xs) {
    const int64_t area = args.height * args.width;
    const T* planes = static_cast<const T*>(args.image) + (image * args.channels + own.channel) * area;
    const BinPool<float> pool(args.rule, ys, xs);
    float results[kSampledChannels];
    FRIT_UNROLL
    for (float& result : results) result = pool.initial;
    for (int64_t i = ys.first; i < ys.end; ++i) {
      const Samples::Pair y = ys.Locate(i);
      for (int64_t j = xs.first; j < xs.end; ++j) {
        const Samples::Pair x = xs.Locate(j);
        FRIT_UNROLL
        for (int c = 0; c < kSampledChannels; ++c) {
          // Past the last channel it reads that one again, as a branch would keep the loads apart.
          const T* plane = planes + Smaller(c, own.count - 1) * area;
          results[c] = pool.Add(results[c], y, x,
                                [&](int64_t row, int64_t column) { return ToFloat(plane[row * args.width + column]); });
        }
      }
    }
    const int64_t bins = args.rows * args.columns;
    T* output = static_cast<T*>(args.output) + (own.entry * args.channels + own.channel) * bins + own.position;
    FRIT_UNROLL
    for (int c = 0; c < kSampledChannels; ++c) {
      if (c < own.count) output[c * bins] = FromFloat<T>(results[c]);
    }
  }

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const SampledItem own(item, args.channels, args.rows * args.columns);
      const int64_t image = args.batch_indices[own.entry];
      if (image < 0 || image >= args.batch) {
        RaiseBadIndex(args.fault, image, args.batch);
        continue;
      }
      const auto box = [&](int part) { return LoadAs<float>(args.boxes, args.type, own.entry * 4 + part); };
      const Samples ys(args.rule, box(1), box(3), own.position / args.columns, args.rows, args.height);
      const Samples xs(args.rule, box(0), box(2), own.position % args.columns, args.columns, args.width);
      WithFloatType(args.type, [&]<class T>(T) { Pool<T>(args, own, image, ys, xs); });
    }
  }
};

struct AffineGrid : ThreadPerItem {
  using Args = AffineGridArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    int64_t points = 1;
    for (int axis = 0; axis < args.axes; ++axis) points *= args.extents[axis];
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      int64_t rest = item / args.axes;
      const int64_t row = (rest / points * args.axes + item % args.axes) * (args.axes + 1);
      auto sum = LoadAs<float>(args.theta, args.type, row + args.axes);
      for (int axis = 0; axis < args.axes; rest /= args.extents[axis++]) {
        sum += LoadAs<float>(args.theta, args.type, row + axis) *
               UnitCoordinate<float>(rest % args.extents[axis], args.extents[axis], args.align_corners);
      }
      StoreAs(args.output, args.type, item, sum);
    }
  }
};

}  // namespace frit::cuda
