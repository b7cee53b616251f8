#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// A product of few rows is bound by reading the weights. A warp takes one column, and each lane asks for several
// vectors of it before it uses the first. The depth is a multiple of a vector.
template <class T>
struct MultiplyFewRowsDense : WarpPerItem {
  using Args = FewRowsDenseArgs;

  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kInFlight = 4;
  static constexpr int kStride = kWarpSize * kWidth;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t column = FirstItem(); column < args.columns; column += ItemStep()) {
      const T* weights = static_cast<const T*>(args.weights) + column * args.depth;
      float sums[kFewRows] = {};
      for (int64_t first = Lane() * kWidth; first < args.depth; first += kInFlight * kStride) {
        float w[kInFlight][kWidth];
        FRIT_UNROLL
        for (int n = 0; n < kInFlight; ++n) {
          if (first + n * kStride < args.depth) LoadFloats(weights + first + n * kStride, w[n]);
        }
        FRIT_UNROLL
        for (int n = 0; n < kInFlight; ++n) {
          if (first + n * kStride < args.depth) AddProducts(args, first + n * kStride, w[n], sums);
        }
      }
      FRIT_UNROLL
      for (int row = 0; row < kFewRows; ++row) {
        if (row >= args.rows) continue;
        const float sum = SumOfLanes(sums[row]);
        if (Lane() == row) Finish(args, row * args.columns + column, column, sum);
      }
    }
  }

  static FRIT_DEVICE void AddProducts(const Args& args, int64_t at, const float (&w)[kWidth], float (&sums)[kFewRows]) {
    FRIT_UNROLL
    for (int row = 0; row < kFewRows; ++row) {
      if (row >= args.rows) continue;
      float x[kWidth];
      LoadFloats(static_cast<const T*>(args.input) + row * args.depth + at, x);
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) sums[row] += x[i] * w[i];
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
