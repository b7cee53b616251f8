#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// A product of few rows is bound by reading the weights. A warp takes one column, and each lane asks for several
// vectors of it before it uses the first. The weights start on their way while the input is still being computed, so
// that memory does not idle between the kernels of a decoding step. The depth is a multiple of a vector.
template <class T>
struct MultiplyFewRowsDense : WarpPerItem {
  using Args = FewRowsDenseArgs;

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.
  static constexpr bool kWaitsItself = true;
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kInFlight = 4;
  static constexpr int kStride = kWarpSize * kWidth;
  // Of a column. The warps that an H100 holds at once then ask for half of its L2 cache at most.
  static constexpr int kPrefetchedBytes = 8 << 10;

  struct Column {
    FRIT_DEVICE Column(const Args& args, int64_t item) : linear(args.linears), index(item) {
      for (; index >= linear->columns; ++linear) index -= linear->columns;
      weights = static_cast<const T*>(linear->weights) + index * args.depth;
    }

    const Args::Linear* linear;
    int64_t index;
    const T* weights;
  };

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const Column column(args, item);
      if (Lane() == 0) PrefetchColumn(args, column);
      WaitForEarlierKernels();
      float sums[kFewRows] = {};
      for (int64_t first = Lane() * kWidth; first < args.depth; first += kInFlight * kStride) {
        Packed<T, kWidth> packs[kInFlight];
        FRIT_UNROLL
        for (int n = 0; n < kInFlight; ++n) {
          packs[n] = Fetch<kWidth>(column.weights + first + n * kStride, first + n * kStride < args.depth);
        }
        AddProducts(args, first, packs, sums);
      }
      FRIT_UNROLL
      for (int row = 0; row < kFewRows; ++row) {
        if (row >= args.rows) continue;
        const float sum = SumOfLanes(sums[row]);
        if (Lane() == row) Finish(*column.linear, row, column.index, sum);
      }
    }
  }

  static FRIT_DEVICE void PrefetchColumn(const Args& args, const Column& column) {
    const Args::Linear& linear = *column.linear;
    Prefetch(column.weights, args.depth * sizeof(T), kPrefetchedBytes);
    if (column.index == 0 && linear.bias != nullptr)
      Prefetch(linear.bias, linear.columns * FloatBytes(linear.result_type));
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

  static FRIT_DEVICE void Finish(const Args::Linear& linear, int row, int64_t column, float sum) {
    const int64_t at = row * linear.columns + column;
    float result[1] = {linear.bias != nullptr ? sum + LoadAs<float>(linear.bias, linear.result_type, column) : sum};
    ApplyActivation(linear.activation, result);
    if (linear.residual != nullptr) result[0] += LoadAs<float>(linear.residual, linear.result_type, at);
    StorePack(linear.output, linear.result_type, at, result);
  }
};

}  // namespace frit::cuda
