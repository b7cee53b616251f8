#pragma once

#include "providers/cuda/kernels/levels.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

template <int kWidth>
struct AddLevels : ThreadPerItem {
  using Args = AddLevelsArgs;

  static FRIT_DEVICE void Add(const Levels& term, int64_t at, float (&sums)[kWidth]) {
    const Vector levels = kWidth == 1 ? Vector{{term.data[at]}} : LoadVector(term.data + at);
    const int zero_point = SignedLevel(ZeroPointAt(term, 0), term.type);
    const float scale = *term.scale;
    FRIT_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      const int level = SignedLevel(static_cast<uint8_t>(levels.words[i / 4] >> (i % 4 * 8)), term.type);
      // Adding zero keeps the compiler from fusing the product, unrounded, into the sum.
      sums[i] += fmaf(static_cast<float>(level - zero_point), scale, 0);
    }
  }

  static FRIT_DEVICE void Run(const Args& args) {
    const float scale = *args.result.scale;
    const Rounding round(args.result, scale);
    for (int64_t at = FirstItem() * kWidth; at < args.count; at += ItemStep() * kWidth) {
      float sums[kWidth] = {};
      Add(args.terms[0], at, sums);
      Add(args.terms[1], at, sums);
      Vector levels = {};
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) levels.words[i / 4] |= uint32_t{round(sums[i] / scale)} << (i % 4 * 8);
      uint8_t* target = static_cast<uint8_t*>(args.result.data) + at;
      if constexpr (kWidth == 1) {
        *target = static_cast<uint8_t>(levels.words[0]);
      } else {
        StoreVector(target, levels);
      }
    }
  }
};

// DynamicQuantizeLinear needs the range of the whole tensor before it can round one element. The first kernel leaves
// the bounds of each part. There are no more parts than threads in a block, so each block of the second joins them for
// itself, which needs neither atomics nor a third launch.
struct DynamicQuantizeBase : BlockPerItem<DynamicQuantizeArgs::kMaxParts> {
  using Args = DynamicQuantizeArgs;

  static FRIT_DEVICE Args::Bounds Join(Args::Bounds own) {
    const float low = -Across(-own.low, Largest());
    return {low, Across(own.high, Largest())};
  }
};

// The range always holds zero, and ignores NaN.
struct MeasureRange : DynamicQuantizeBase {
  static FRIT_DEVICE void Run(const Args& args) {
    const int64_t count = args.measured_count != nullptr ? *args.measured_count : args.count;
    for (int64_t part = FirstItem(); part < args.parts; part += ItemStep()) {
      const int64_t end = Smaller((part + 1) * args.part_size, count);
      Args::Bounds bounds = {0, 0};
      FRIT_UNROLL_BY_4
      for (int64_t at = part * args.part_size + Member(); at < end; at += kMembers) {
        bounds = {Smaller(bounds.low, args.input[at]), Larger(bounds.high, args.input[at])};
      }
      bounds = Join(bounds);
      if (Member() == 0) args.bounds[part] = bounds;
    }
  }
};

struct QuantizeToRange : DynamicQuantizeBase {
  static constexpr float kHighestLevel = 255;
  static constexpr int kInFlight = 4;

  static FRIT_DEVICE void Run(const Args& args) {
    const Args::Bounds range = Join(Member() < args.parts ? args.bounds[Member()] : Args::Bounds{0, 0});
    const float scale = (range.high == range.low ? 1 : range.high - range.low) / kHighestLevel;
    const float zero_point = fminf(rintf(-range.low / scale), kHighestLevel);
    if (FirstItem() == 0 && Member() == 0) {
      if (args.scale != nullptr) *args.scale = scale;
      if (args.zero_point != nullptr) *args.zero_point = static_cast<uint8_t>(zero_point);
    }
    if (args.output == nullptr) return;
    for (int64_t part = FirstItem(); part < args.parts; part += ItemStep()) {
      const int64_t end = Smaller((part + 1) * args.part_size, args.count);
      for (int64_t first = part * args.part_size + Member(); first < end; first += kInFlight * kMembers) {
        // The compiler would not move a load past a store of bytes.
        float x[kInFlight];
        FRIT_UNROLL
        for (int n = 0; n < kInFlight; ++n) x[n] = first + n * kMembers < end ? args.input[first + n * kMembers] : 0;
        FRIT_UNROLL
        for (int n = 0; n < kInFlight; ++n) {
          const float level = fminf(fmaxf(rintf(x[n] / scale) + zero_point, 0), kHighestLevel);
          if (first + n * kMembers < end) args.output[first + n * kMembers] = static_cast<uint8_t>(level);
        }
      }
    }
  }
};

}  // namespace frit::cuda
