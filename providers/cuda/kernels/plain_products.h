#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

// For calls that a library refuses. One thread computes each sum.
namespace frit::cuda {

// d may be c.
struct Multiply : ThreadPerItem {
  using Args = MultiplyArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.walk.count; i += ItemStep()) {
      int64_t at[3];
      Locate(args.walk, i, at);
      float sum = 0;
      for (int64_t k = 0; k < args.depth; ++k) {
        sum += LoadAs<float>(args.a, args.type, at[0] + k * args.a_step) *
               LoadAs<float>(args.b, args.type, at[1] + k * args.b_step);
      }
      float value[1] = {args.alpha * sum};
      if (args.c != nullptr) value[0] += LoadAs<float>(args.c, args.result_type, i);
      if (args.bias != nullptr) value[0] += LoadAs<float>(args.bias, args.result_type, at[2]);
      ApplyActivation(args.activation, value);
      StorePack(args.d, args.result_type, i, value);
    }
  }
};

struct Convolve : ThreadPerItem {
  using Args = ConvolveArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    const int64_t channels = args.result_channels;
    const int64_t pixels = args.axes[0].result * args.axes[1].result * args.axes[2].result;
    for (int64_t i = FirstItem(); i < args.count; i += ItemStep()) {
      const int64_t channel = (args.channels_last ? i : i / pixels) % channels;
      const int64_t pixel = (args.channels_last ? i / channels : i) % pixels;
      const float sum[1] = {Sum(args, i / (channels * pixels), channel, pixel)};
      StorePack(args.result, args.type, i, sum);
    }
  }

 private:
  static FRIT_DEVICE float Sum(const Args& args, int64_t sample, int64_t channel, int64_t pixel) {
    const int64_t reads = args.operand_channels / args.groups, writes = args.result_channels / args.groups;
    const int64_t taps = args.axes[0].taps * args.axes[1].taps * args.axes[2].taps;
    const int64_t pixels = args.axes[0].operand * args.axes[1].operand * args.axes[2].operand;
    float sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t source = SourcePixel(args, pixel, tap);
      for (int64_t k = 0; source >= 0 && k < reads; ++k) {
        const int64_t read = channel / writes * reads + k;
        const int64_t weight = args.transposed ? Place(args, read, channel % writes, writes, tap, taps)
                                               : Place(args, channel, k, reads, tap, taps);
        sum += LoadAs<float>(args.weights, args.type, weight) *
               LoadAs<float>(args.operand, args.type, Place(args, sample, read, args.operand_channels, source, pixels));
      }
    }
    return sum;
  }

  // The operand's pixel that this tap joins to the result's; -1 if there is none.
  static FRIT_DEVICE int64_t SourcePixel(const Args& args, int64_t pixel, int64_t tap) {
    int64_t source = 0, step = 1;
    for (int n = Args::kAxes - 1; n >= 0; --n) {
      const Args::Axis& axis = args.axes[n];
      const int64_t position = pixel % axis.result, shift = tap % axis.taps * axis.dilation - axis.pad;
      if (args.transposed && (position - shift) % axis.stride != 0) return -1;
      const int64_t at = args.transposed ? (position - shift) / axis.stride : position * axis.stride + shift;
      if (at < 0 || at >= axis.operand) return -1;
      source += at * step;
      step *= axis.operand;
      pixel /= axis.result;
      tap /= axis.taps;
    }
    return source;
  }

  static FRIT_DEVICE int64_t Place(const Args& args, int64_t outer, int64_t channel, int64_t channels, int64_t pixel,
                                   int64_t pixels) {
    return outer * channels * pixels + (args.channels_last ? pixel * channels + channel : channel * pixels + pixel);
  }
};

}  // namespace frit::cuda
