#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// Pooling and resizing. A thread computes a result from the taps of its position on each axis, or with the channels
// last, kWidth results that share their taps. Only floats come in such runs, and the last axis is then counted in runs.
template <int kWidth>
struct Resample : ThreadPerItem {
  using Args = ResampleArgs;
  using Values = float[kWidth];

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.

  static FRIT_DEVICE void Gather(const Args& args, int64_t plane, const Args::Taps (&taps)[Args::kAxes],
                                 Values& results) {
    const auto input = [&](int axis, int tap) { return taps[axis].first + tap * args.axes[axis].step; };
    const auto weight = [&](int axis, int tap) { return args.weights[taps[axis].weight + tap]; };
    Map(results, [&](float /*unset*/) { return args.takes_maximum ? -kInfinity : 0; });
    for (int i = 0; i < taps[0].count; ++i) {
      for (int j = 0; j < taps[1].count; ++j) {
        const int64_t row = (plane * args.axes[0].input + input(0, i)) * args.axes[1].input + input(1, j);
        for (int k = 0; k < (kWidth > 1 ? 1 : taps[2].count); ++k) {
          Values x;
          LoadNumbers(args.input, args.type, (row * args.axes[2].input + input(2, k)) * kWidth, x);
          if (args.takes_maximum) {
            Map(results, x, [](float result, float value) { return Maximum(result, value); });
          } else {
            const float factor = weight(0, i) * weight(1, j) * weight(2, k);
            Map(results, x, [=](float result, float value) { return result + value * factor; });
          }
        }
      }
    }
    if (args.takes_maximum) return;
    Map(results, [scale = taps[0].scale * taps[1].scale * taps[2].scale](float sum) { return sum * scale; });
  }

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.count; item += ItemStep()) {
      Args::Taps taps[Args::kAxes];
      int64_t plane = item;
      bool empty = false;
      FRIT_UNROLL
      for (int axis = Args::kAxes - 1; axis >= 0; --axis) {
        taps[axis] = args.taps[args.axes[axis].first_taps + plane % args.axes[axis].output];
        plane /= args.axes[axis].output;
        empty |= taps[axis].count == 0;
      }
      Values results = {};
      empty ? Map(results, [&](float /*unset*/) { return args.fill; }) : Gather(args, plane, taps, results);
      StoreNumbers(args.output, args.type, item * kWidth, results);
    }
  }
};

}  // namespace frit::cuda
