#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// Pooling and resizing. A thread computes one result from the taps of its position on each axis.
struct Resample : ThreadPerItem {
  using Args = ResampleArgs;

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.

  static FRIT_DEVICE float Gather(const Args& args, int64_t plane, const Args::Taps (&taps)[Args::kAxes]) {
    const auto input = [&](int axis, int tap) { return taps[axis].first + tap * args.axes[axis].step; };
    const auto weight = [&](int axis, int tap) { return args.weights[taps[axis].weight + tap]; };
    float result = args.takes_maximum ? -kInfinity : 0;
    for (int i = 0; i < taps[0].count; ++i) {
      for (int j = 0; j < taps[1].count; ++j) {
        const int64_t row = (plane * args.axes[0].input + input(0, i)) * args.axes[1].input + input(1, j);
        for (int k = 0; k < taps[2].count; ++k) {
          const auto x = LoadAs<float>(args.input, args.type, row * args.axes[2].input + input(2, k));
          result = args.takes_maximum ? Maximum(result, x) : result + x * (weight(0, i) * weight(1, j) * weight(2, k));
        }
      }
    }
    return args.takes_maximum ? result : result * (taps[0].scale * taps[1].scale * taps[2].scale);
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
      StoreAs(args.output, args.type, item, empty ? args.fill : Gather(args, plane, taps));
    }
  }
};

}  // namespace frit::cuda
