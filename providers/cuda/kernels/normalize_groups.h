#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

struct GroupStatistics {
  float mean, factor;  // The factor is the reciprocal of the standard deviation.
};

// For a whole warp. `count_of(chunk)` gives the elements that a measure covers.
template <class Count>
FRIT_DEVICE GroupStatistics MergeChunks(const NormalizeGroupsArgs& args, const NormalizeGroupsArgs::Measure* measures,
                                        Count count_of) {
  const auto size = static_cast<float>(args.group_size);
  // Summed as distances from the first chunk's mean, which keeps the digits of a large one.
  float shift = 0;
  for (int64_t chunk = Lane(); chunk < args.chunks; chunk += kWarpSize) {
    shift += (measures[chunk].mean - measures[0].mean) * count_of(chunk);
  }
  const float mean = measures[0].mean + SumOfLanes(shift) / size;
  float squares = 0;
  for (int64_t chunk = Lane(); chunk < args.chunks; chunk += kWarpSize) {
    const float distance = measures[chunk].mean - mean;
    squares += measures[chunk].squares + distance * distance * count_of(chunk);
  }
  return {mean, 1 / sqrtf(SumOfLanes(squares) / size + args.epsilon)};
}

// An image has few groups and they are large, so a warp takes one chunk of a group. A first launch measures the
// chunks; in the second, each warp merges the measures of its group and normalises its chunk.
template <int kWidth>
struct NormalizeGroups : WarpPerItem {
  using Args = NormalizeGroupsArgs;

  static FRIT_DEVICE float CountOf(const Args& args, int64_t chunk) {
    return static_cast<float>(Smaller(args.group_size - chunk * kGroupChunk, int64_t{kGroupChunk}));
  }

  // Calls `visit(at, plane, pack)` for this lane's part of the chunk. A plane is one channel of one image. A pack lies
  // within one plane, or with the channels last, across the planes from that one on.
  template <class Visit>
  static FRIT_DEVICE void ForEachPack(const Args& args, int64_t item, Visit visit) {
    const int64_t group = item / args.chunks;
    const int64_t planes = args.group_size / args.plane_size;
    const int64_t first = item % args.chunks * kGroupChunk;
    const int64_t end = Smaller(first + kGroupChunk, args.group_size);
    for (int64_t i = first + Lane() * kWidth; i < end; i += kWarpSize * kWidth) {
      const int64_t plane = group * planes + (args.channels_last ? i % planes : i / args.plane_size);
      const int64_t pixel = plane / args.channels * args.plane_size + i / planes;
      const int64_t at =
          args.channels_last ? pixel * args.channels + plane % args.channels : group * args.group_size + i;
      float x[kWidth];
      LoadPack(args.input, args.type, at, x);
      if (args.skip != nullptr) {
        float skip[kWidth];
        LoadPack(args.skip, args.type, (args.skip_repeats ? plane : at) % args.skip_count, skip,
                 args.skip_repeats && !args.channels_last);
        Map(x, skip, [](float a, float b) { return a + b; });
      }
      visit(at, plane, x);
    }
  }

  static FRIT_DEVICE void Measure(const Args& args, int64_t item) {
    float sum = 0;
    ForEachPack(args, item, [&](int64_t /*at*/, int64_t /*plane*/, const float (&x)[kWidth]) {
      FRIT_UNROLL
      for (const float value : x) sum += value;
    });
    const float mean = SumOfLanes(sum) / CountOf(args, item % args.chunks);
    float squares = 0;
    ForEachPack(args, item, [&](int64_t /*at*/, int64_t /*plane*/, const float (&x)[kWidth]) {
      FRIT_UNROLL
      for (const float value : x) squares += (value - mean) * (value - mean);
    });
    squares = SumOfLanes(squares);
    if (Lane() == 0) args.measures[item] = {mean, squares};
  }

  static FRIT_DEVICE void Normalize(const Args& args, int64_t item) {
    const GroupStatistics group = MergeChunks(args, args.measures + item / args.chunks * args.chunks,
                                              [&](int64_t chunk) { return CountOf(args, chunk); });
    ForEachPack(args, item, [&](int64_t at, int64_t plane, float (&x)[kWidth]) {
      if (args.sum != nullptr) StorePack(args.sum, args.type, at, x);
      float scale[kWidth];
      float bias[kWidth];
      LoadPack(args.scale, args.type, plane % args.channels, scale, !args.channels_last);
      LoadPack(args.bias, args.type, plane % args.channels, bias, !args.channels_last);
      Map(x, scale, [=](float value, float gain) { return (value - group.mean) * (group.factor * gain); });
      Map(x, bias, [](float value, float offset) { return value + offset; });
      ApplyActivation(args.activation, x);
      StorePack(args.output, args.type, at, x);
    });
  }

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      args.is_measured ? Normalize(args, item) : Measure(args, item);
    }
  }
};

}  // namespace frit::cuda
