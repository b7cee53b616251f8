#pragma once

#include "providers/cuda/kernels/catalog.h"
#include "providers/cuda/kernels/threads.h"

// The kernels of frit.BlockQuantizedLinear for any format; int4_product.h has a faster one for the usual format.
// A run is eight neighbouring weights: whole bytes, within one block.
namespace frit::cuda {

// Each half of a run lies in one word, whatever the number of bits.
struct RunLevels {
  uint32_t words[2];
};

// `first` is the run's place in the column.
FRIT_DEVICE RunLevels FetchLevels(const BlockWeights& weights, int64_t column, int first, bool is_aligned) {
  RunLevels levels;
  FRIT_UNROLL
  for (uint32_t half = 0; half < 2; ++half) {
    const uint32_t word = (first + half * kRunLength / 2) * weights.bits / 32;
    const uint8_t* bytes = weights.levels + column * weights.column_bytes + word * sizeof(uint32_t);
    levels.words[half] = is_aligned ? *reinterpret_cast<const uint32_t*>(bytes)
                                    : bytes[0] | bytes[1] << 8 | bytes[2] << 16 | uint32_t{bytes[3]} << 24;
  }
  return levels;
}

// Gives level - zero.
FRIT_DEVICE void CenterLevels(RunLevels levels, int bits, int first, float zero, float (&values)[kRunLength]) {
  // As the lowest bits of 2^23, a level needs no conversion, which is slower than an addition.
  constexpr float kMagic = 0x1p23F;
  FRIT_UNROLL
  for (uint32_t i = 0; i < kRunLength; ++i) {
    const uint32_t level = levels.words[i / (kRunLength / 2)] >> ((first + i) * bits % 32);
    values[i] = BitCast<float>(MergeBits(level, (1U << bits) - 1, BitCast<uint32_t>(kMagic))) - kMagic - zero;
  }
}

FRIT_DEVICE float DefaultZeroPoint(const BlockWeights& weights) { return static_cast<float>(1 << (weights.bits - 1)); }

// Writes the weights as [columns, depth], for the library to multiply. An item is a run.
struct Dequantize : ThreadPerItem {
  using Args = DequantizeArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    const BlockWeights& weights = args.weights;
    const int runs = (weights.depth + kRunLength - 1) / kRunLength;
    for (int64_t item = FirstItem(); item < weights.columns * runs; item += ItemStep()) {
      const int64_t column = item / runs;
      const int first = static_cast<int>(item % runs) * kRunLength;
      const bool is_aligned = reinterpret_cast<uintptr_t>(weights.levels) % sizeof(uint32_t) == 0;
      const RunLevels levels = FetchLevels(weights, column, first, is_aligned);
      const int64_t block = column * weights.blocks + (first >> weights.block_shift);
      float scale[1];
      float zero[1] = {DefaultZeroPoint(weights)};
      LoadPack(weights.scales, weights.type, block, scale);
      if (weights.zero_points != nullptr) LoadPack(weights.zero_points, weights.type, block, zero);
      float values[kRunLength];
      CenterLevels(levels, weights.bits, first, zero[0], values);
      FRIT_UNROLL
      for (float& value : values) value *= scale[0];

      const int64_t at = column * weights.depth + first;
      if (weights.depth % kRunLength == 0) {
        StorePack(args.output, weights.type, at, values);
        continue;
      }
      FRIT_UNROLL
      for (int i = 0; i < kRunLength; ++i) {
        if (first + i < weights.depth) StorePack(args.output, weights.type, at + i, {values[i]});
      }
    }
  }
};

// The scale and the zero point of one block, as they are stored.
template <class T>
struct BlockScale {
  T scale, zero;
};

template <class T>
FRIT_DEVICE BlockScale<T> FetchScale(const BlockWeights& weights, int64_t column, int first) {
  const int64_t block = column * weights.blocks + (first >> weights.block_shift);
  const auto* zero_points = static_cast<const T*>(weights.zero_points);
  return {static_cast<const T*>(weights.scales)[block],
          zero_points != nullptr ? zero_points[block] : FromFloat<T>(DefaultZeroPoint(weights))};
}

// A tile may reach beyond the last column.
template <class T>
FRIT_DEVICE void StoreSum(const FewRowsArgs& args, int row, int64_t column, float sum) {
  if (column >= args.weights.columns) return;
  if (args.bias != nullptr) sum += ToFloat(static_cast<const T*>(args.bias)[column]);
  static_cast<T*>(args.output)[row * args.weights.columns + column] = FromFloat<T>(sum);
}

// A product of few rows is bound by reading the weights, so they stay packed. An item is a tile of the result, whose
// columns share each load of the input, and a block's threads share out the depth, which is a multiple of kRunLength.
// kWidth is kRunLength if the input and the levels start at whole vectors, and otherwise 1.
template <class T, int kWidth>
struct MultiplyFewRows : BlockPerItem<128> {
  using Args = FewRowsArgs;

  static constexpr int kRows = kScalarTile.rows, kColumns = kScalarTile.columns;
  static constexpr int kInFlight = kWidth > 1 ? 2 : 1;  // Runs of each column.
  static constexpr int kStride = kThreads * kRunLength;

  struct Runs {
    RunLevels levels[kColumns];
    BlockScale<T> scales[kColumns];
  };

  static FRIT_DEVICE void Run(const Args& args) {
    const BlockWeights& weights = args.weights;
    const int row_tiles = (args.rows + kRows - 1) / kRows;
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const int first_row = static_cast<int>(item % row_tiles) * kRows;
      const int64_t first_column = item / row_tiles * kColumns;
      float sums[kRows][kColumns] = {};
      for (int start = Member() * kRunLength; start < weights.depth; start += kInFlight * kStride) {
        Runs runs[kInFlight];
        FRIT_UNROLL
        for (int n = 0; n < kInFlight; ++n) {
          runs[n] = FetchRuns(weights, first_column, Smaller(start + n * kStride, weights.depth - kRunLength));
        }
        FRIT_UNROLL
        for (int n = 0; n < kInFlight; ++n) {
          if (start + n * kStride < weights.depth) AddProducts(args, first_row, start + n * kStride, runs[n], sums);
        }
      }
      FRIT_UNROLL
      for (int row = 0; row < kRows; ++row) {
        if (first_row + row < args.rows) FinishRow(args, first_row + row, first_column, sums[row]);
      }
    }
  }

  static FRIT_DEVICE Runs FetchRuns(const BlockWeights& weights, int64_t first_column, int first) {
    Runs runs;
    FRIT_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      const int64_t column = Smaller(first_column + c, weights.columns - 1);
      runs.levels[c] = FetchLevels(weights, column, first, kWidth > 1);
      runs.scales[c] = FetchScale<T>(weights, column, first);
    }
    return runs;
  }

  static FRIT_DEVICE void AddProducts(const Args& args, int first_row, int first, const Runs& runs,
                                      float (&sums)[kRows][kColumns]) {
    float w[kColumns][kRunLength];
    FRIT_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      CenterLevels(runs.levels[c], args.weights.bits, first, ToFloat(runs.scales[c].zero), w[c]);
      FRIT_UNROLL
      for (float& weight : w[c]) weight *= ToFloat(runs.scales[c].scale);
    }
    FRIT_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (first_row + row >= args.rows) continue;
      const T* input = static_cast<const T*>(args.input) + int64_t{first_row + row} * args.weights.depth + first;
      FRIT_UNROLL
      for (int part = 0; part < kRunLength; part += kWidth) {
        float x[kWidth];
        LoadFloats(input + part, x);
        FRIT_UNROLL
        for (int i = 0; i < kWidth * kColumns; ++i) {
          sums[row][i % kColumns] += x[i / kColumns] * w[i % kColumns][part + i / kColumns];
        }
      }
    }
  }

  static FRIT_DEVICE void FinishRow(const Args& args, int row, int64_t first_column, const float (&sums)[kColumns]) {
    float own = 0;
    FRIT_UNROLL
    for (int c = 0; c < kColumns; ++c) {
      const float sum = Across(sums[c], Plus());
      if (Member() == c) own = sum;
    }
    if (Member() < kColumns) StoreSum<T>(args, row, first_column + Member(), own);
  }
};

}  // namespace frit::cuda
