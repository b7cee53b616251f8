#pragma once

#include <type_traits>

#include "providers/cuda/kernels/block_quantized.h"

namespace frit::cuda {

// Turns int4 levels into weights of a half type, two at a time and without a conversion: a level in the lowest bits of
// kMagic, whose last place is worth one, makes the number kMagic + level. The whole part of the zero point is
// subtracted with kMagic, exactly, and its fraction in the FMA that scales. So a weight with a whole zero point is
// rounded once, as the operator defines.
template <class T>
class Int4Unpacker {
 public:
  FRIT_DEVICE explicit Int4Unpacker(BlockScale<T> block) : scale_(Twice(block.scale)) {
    const uint32_t zero = Twice(block.zero);
    shift_ = Add(zero ^ kSigns, Twice(kMagic) ^ kSigns);
    const uint32_t fraction = Add(zero, Add(shift_, Twice(kMagic)));
    offset_ = MultiplyAddPairs(T{}, fraction, scale_ ^ kSigns, 0);
  }

  // The weights of one byte of `levels`.
  FRIT_DEVICE uint32_t Pair(uint32_t levels, int byte) const {
    const uint32_t spread = PickBytes(levels, levels >> 4, byte * 0x1111 | 0x4400);
    return MultiplyAddPairs(T{}, Add(MergeBits(spread, 0x000f000f, Twice(kMagic)), shift_), scale_, offset_);
  }

 private:
  static constexpr bool kIsFloat16 = std::is_same_v<T, Float16>;
  static constexpr uint16_t kMagic = kIsFloat16 ? 0x6400 : 0x4300;  // 1,024 or 128.
  static constexpr uint16_t kOne = kIsFloat16 ? 0x3c00 : 0x3f80;
  static constexpr uint32_t kSigns = 0x80008000;

  static FRIT_DEVICE uint32_t Twice(uint16_t bits) { return PickBytes(bits, 0, 0x1010); }
  static FRIT_DEVICE uint32_t Twice(T value) { return Twice(value.bits); }
  static FRIT_DEVICE uint32_t Add(uint32_t a, uint32_t b) { return MultiplyAddPairs(T{}, a, Twice(kOne), b); }

  uint32_t scale_, shift_, offset_;
};

inline constexpr int kInt4Warps = 8;

// frit.BlockQuantizedLinear on tensor cores, straight from int4 levels. It is bound by reading them.
//
// An item is a tile of kRows by kColumns of the result. The weights are the 16 x 16 operand of each mma, and up to
// eight rows of the input the other, so that one row wastes little. A sum may take its terms in any order, so nothing
// is rearranged into the mma's layout: a lane loads kInt4Run neighbouring weights of each of its columns as one vector,
// and the same stretch of each of its rows, and feeds both to successive mmas. The warps share out the depth, which
// keeps a narrow matrix from idling the GPU, and add their sums in shared memory.
//
// The depth and the block size are multiples of kInt4Run, and the input and the levels start at whole vectors.
template <class T, int kRows, int kColumns>
class MultiplyInt4 : public BlockPerItem<kInt4Warps * kWarpSize, float[kInt4Warps][kRows][kColumns + 4]> {
 public:
  using Args = FewRowsArgs;

  static constexpr bool kWaitsItself = true;

  static FRIT_DEVICE void Run(const Args& args) {
    const int row_tiles = (args.rows + kRows - 1) / kRows;
    if (ThreadIndex() == 0) PrefetchColumns(args.weights, MultiplyInt4::FirstItem() / row_tiles * kColumns);
    WaitForEarlierKernels();
    for (int64_t item = MultiplyInt4::FirstItem(); item < args.items; item += MultiplyInt4::ItemStep()) {
      const int first_row = static_cast<int>(item % row_tiles) * kRows;
      const int64_t first_column = item / row_tiles * kColumns;
      Sums sums = {};
      for (int start = WarpIndex() * kWarpDepth; start < args.weights.depth; start += kInt4Warps * kWarpDepth) {
        Operands operands[kSteps];
        FRIT_UNROLL
        for (int n = 0; n < kSteps; ++n) {
          Load(args, first_row + Lane() / 4, first_column + Lane() / 4, start + (n * 4 + Lane() % 4) * kInt4Run,
               operands[n]);
        }
        SyncWarp();  // Or ptxas puts off half of the loads, to save registers.
        FRIT_UNROLL
        for (const Operands& step : operands) AddProducts(step, sums);
      }
      Finish(args, first_row, first_column, sums);
    }
  }

 private:
  // A lane has every eighth row and column. It keeps four vectors of levels in flight.
  static constexpr int kOwnRows = kRows / 8, kOwnColumns = kColumns / 8;
  static constexpr int kSteps = 4 / kOwnColumns;
  static constexpr int kWarpDepth = kSteps * 4 * kInt4Run;

  using Sums = float[kOwnRows][kOwnColumns / 2][4];

  struct Operands {
    Vector levels[kOwnColumns];
    BlockScale<T> scales[kOwnColumns];
    Packed<T, kInt4Run> input[kOwnRows];
  };

  static FRIT_DEVICE void PrefetchColumns(const BlockWeights& weights, int64_t first) {
    const int64_t columns = Smaller<int64_t>(kColumns, weights.columns - first);
    const auto prefetch = [&](const void* matrix, int64_t column_bytes) {
      Prefetch(static_cast<const char*>(matrix) + first * column_bytes, columns * column_bytes);
    };
    prefetch(weights.scales, weights.blocks * sizeof(T));
    if (weights.zero_points != nullptr) prefetch(weights.zero_points, weights.blocks * sizeof(T));
    prefetch(weights.levels, weights.column_bytes);
  }

  // Beyond the depth, both factors are zero.
  static FRIT_DEVICE void Load(const Args& args, int row, int64_t first_column, int first, Operands& operands) {
    const BlockWeights& weights = args.weights;
    const bool inside = first < weights.depth;
    first = inside ? first : 0;
    FRIT_UNROLL
    for (int c = 0; c < kOwnColumns; ++c) {
      const int64_t column = Smaller(first_column + 8 * c, weights.columns - 1);
      operands.levels[c] = LoadVector(weights.levels + column * weights.column_bytes + (first >> 1));
      operands.scales[c] = FetchScale<T>(weights, column, first);
      if (!inside) operands.scales[c].scale = {};
    }
    FRIT_UNROLL
    for (int r = 0; r < kOwnRows; ++r) {
      const T* input = static_cast<const T*>(args.input) + int64_t{row + 8 * r} * weights.depth + first;
      operands.input[r] = Fetch<kInt4Run>(input, inside && row + 8 * r < args.rows);
    }
  }

  static FRIT_DEVICE void AddProducts(const Operands& operands, Sums& sums) {
    FRIT_UNROLL
    for (int c = 0; c < kOwnColumns; c += 2) {
      const Int4Unpacker<T> upper(operands.scales[c]), lower(operands.scales[c + 1]);
      FRIT_UNROLL
      for (int pair = 0; pair < kInt4Run / 2; pair += 2) {
        const uint32_t u = operands.levels[c].words[pair / 4], l = operands.levels[c + 1].words[pair / 4];
        const uint32_t a[] = {upper.Pair(u, pair % 4), lower.Pair(l, pair % 4), upper.Pair(u, pair % 4 + 1),
                              lower.Pair(l, pair % 4 + 1)};
        FRIT_UNROLL
        for (int r = 0; r < kOwnRows; ++r) {
          MultiplyAdd(T{}, sums[r][c / 2], a, operands.input[r].words[pair], operands.input[r].words[pair + 1]);
        }
      }
    }
  }

  static FRIT_DEVICE void Finish(const Args& args, int first_row, int64_t first_column, const Sums& sums) {
    auto& parts = MultiplyInt4::spare();  // Its padding spreads a warp's stores over all banks.
    SyncBlock();                          // The last item's parts have been read.
    FRIT_UNROLL
    for (int r = 0; r < kOwnRows; ++r) {
      FRIT_UNROLL
      for (int i = 0; i < 2 * kOwnColumns; ++i) {
        parts[WarpIndex()][8 * r + Lane() % 4 * 2 + i % 2][i / 2 * 8 + Lane() / 4] = sums[r][i / 4][i % 4];
      }
    }
    SyncBlock();
    const int results = Smaller(kRows, args.rows - first_row) * kColumns;
    for (int i = ThreadIndex(); i < results; i += MultiplyInt4::kThreads) {
      float sum = 0;
      FRIT_UNROLL
      for (const auto& part : parts) sum += part[i / kColumns][i % kColumns];
      StoreSum<T>(args, first_row + i / kColumns, first_column + i % kColumns, sum);
    }
  }
};

}  // namespace frit::cuda
