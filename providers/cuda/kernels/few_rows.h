#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// A product of few rows is bound by reading the weights. A warp takes one column, and each lane asks for several
// vectors of it before it uses the first. The depth is a multiple of a vector.
template <class T>
struct MultiplyFewRowsDense : WarpPerItem {
  using Args = FewRowsDenseArgs;

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kInFlight = 4;
  static constexpr int kStride = kWarpSize * kWidth;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t column = FirstItem(); column < args.columns; column += ItemStep()) {
      const T* weights = static_cast<const T*>(args.weights) + column * args.depth;
      float sums[kFewRows] = {};
      for (int64_t first = Lane() * kWidth; first < args.depth; first += kInFlight * kStride) {
        Packed<T, kWidth> packs[kInFlight];
        FRIT_UNROLL
        for (int n = 0; n < kInFlight; ++n) {
          packs[n] = Fetch<kWidth>(weights + first + n * kStride, first + n * kStride < args.depth);
        }
        AddProducts(args, first, packs, sums);
      }
      FRIT_UNROLL
      for (int row = 0; row < kFewRows; ++row) {
        if (row >= args.rows) continue;
        const float sum = SumOfLanes(sums[row]);
        if (Lane() == row) Finish(args, row * args.columns + column, column, sum);
      }
    }
  }

  // Beyond the depth, both factors are zero.
  static FRIT_DEVICE void AddProducts(const Args& args, int64_t first, const Packed<T, kWidth> (&weights)[kInFlight],
                                      float (&sums)[kFewRows]) {
    FRIT_UNROLL
    for (int row = 0; row < kFewRows; ++row) {
      if (row > 0 && row >= args.rows) continue;
      const T* input = static_cast<const T*>(args.input) + row * args.depth + first;
      Packed<T, kWidth> packs[kInFlight];
      FRIT_UNROLL
      for (int n = 0; n < kInFlight; ++n)
        packs[n] = Fetch<kWidth>(input + n * kStride, first + n * kStride < args.depth);
      FRIT_UNROLL
      for (int n = 0; n < kInFlight; ++n) {
        float x[kWidth], w[kWidth];
        Unpack(packs[n], x);
        Unpack(weights[n], w);
        FRIT_UNROLL
        for (int i = 0; i < kWidth; ++i) sums[row] += x[i] * w[i];
      }
    }
  }

  static FRIT_DEVICE void Finish(const Args& args, int64_t at, int64_t column, float sum) {
    float result[1] = {args.bias != nullptr ? sum + LoadAs<float>(args.bias, args.result_type, column) : sum};
    ApplyActivation(args.activation, result);
    if (args.residual != nullptr) result[0] += LoadAs<float>(args.residual, args.result_type, at);
    StorePack(args.output, args.result_type, at, result);
  }
};

}  // namespace frit::cuda
