#pragma once

#include "providers/cuda/kernels/integer_matrices.h"

// Integer GEMMs and convolutions. NVIDIA's libraries take neither uint8 nor zero points, and round in their own way.
namespace frit::cuda {

// A block computes a tile of 64 x 64 sums on tensor cores, a quarter in each warp. It takes the depth in slabs of 128
// bytes. A slab passes through registers, where it is gathered, made signed and summed; the next is on its way from
// memory while this one is multiplied. The sums leave through shared memory, so that a thread keeps to one column's
// scales, and a warp writes neighbours.
struct MultiplyIntegerTiles {
  using Args = IntegerProductArgs;

  static constexpr int kTile = Args::kTile;
  static constexpr int kWarpTile = kTile / 2;
  static constexpr int kSlabVectors = 8;
  static constexpr int kThreads = 4 * kWarpSize;
  // A thread fetches the same vector of so many rows, and of as many columns.
  static constexpr int kLines = kTile * kSlabVectors / kThreads;

  struct Shared {
    // Rows are padded, so that those which are read together fall in different banks.
    union {
      Vector slabs[2][kTile][kSlabVectors + 1];  // Left, then right.
      uint32_t products[kTile][kTile + 8];
    };
    uint32_t left_sums[kTile], right_sums[kTile];
    uint8_t left_zeros[kTile];
  };

  static constexpr int kSharedBytes = sizeof(Shared);
  static constexpr int kItemsPerBlock = 1;

  // A warp's share, as 2 x 4 fragments of 16 x 8.
  using Fragments = uint32_t[2][4][4];

  static FRIT_DEVICE Shared& shared() { return *static_cast<Shared*>(SharedMemory()); }
  static FRIT_DEVICE int OwnLine(int n) { return ThreadIndex() / kSlabVectors + n * (kTile / kLines); }
  static FRIT_DEVICE int OwnVector() { return ThreadIndex() % kSlabVectors; }
  static FRIT_DEVICE int WarpRow() { return WarpIndex() / 2 * kWarpTile; }
  static FRIT_DEVICE int WarpColumn() { return WarpIndex() % 2 * kWarpTile; }

  static FRIT_DEVICE void Run(const Args& args) {
    const int64_t row_tiles = (args.rows - 1) / kTile + 1, column_tiles = (args.columns - 1) / kTile + 1;
    for (int64_t item = BlockIndex(); item < args.items; item += BlockCount()) {
      const IntegerMatrices matrices(args, item / column_tiles / row_tiles);
      const auto first_row = static_cast<int>(item / column_tiles % row_tiles * kTile);
      const auto first_column = static_cast<int>(item % column_tiles * kTile);
      Multiply(args, matrices, first_row, first_column);
      SyncBlock();
      Finish(args, matrices, first_row, first_column);
      SyncBlock();
    }
  }

  // Leaves all sums in shared memory. Lines beyond the edge repeat the last.
  static FRIT_DEVICE void Multiply(const Args& args, const IntegerMatrices& matrices, int first_row, int first_column) {
    IntegerMatrices::Row rows[kLines];
    const uint8_t* columns[kLines];
    FRIT_UNROLL
    for (int n = 0; n < kLines; ++n) {
      rows[n] = matrices.RowAt(Smaller(first_row + OwnLine(n), args.rows - 1));
      columns[n] = matrices.ColumnAt(Smaller(first_column + OwnLine(n), args.columns - 1));
    }

    Fragments products = {};
    uint32_t left_sums[kLines] = {}, right_sums[kLines] = {};
    // The first round has nothing to multiply yet, and the last nothing to fetch.
    for (int next = 0; next - kSlabVectors < args.depth_vectors; next += kSlabVectors) {
      const IntegerMatrices::Piece piece = matrices.PieceAt(next + OwnVector());
      Vector left[kLines], right[kLines];
      FRIT_UNROLL
      for (int n = 0; n < kLines; ++n) {
        left[n] = matrices.LoadLeft(rows[n], piece);
        right[n] = matrices.LoadRight(columns[n], piece);
      }
      if (next > 0) MultiplySlab(args.depth_vectors - (next - kSlabVectors), products);
      SyncBlock();
      if (next >= args.depth_vectors) break;
      FRIT_UNROLL
      for (int n = 0; n < kLines; ++n) {
        StoreVector(&shared().slabs[0][OwnLine(n)][OwnVector()], matrices.Signed(left[n], args.left, left_sums[n]));
        StoreVector(&shared().slabs[1][OwnLine(n)][OwnVector()], matrices.Signed(right[n], args.right, right_sums[n]));
      }
      SyncBlock();
    }

    FRIT_UNROLL
    for (int n = 0; n < kLines; ++n) {
      const uint32_t left = SumOfLanes<kSlabVectors>(left_sums[n]), right = SumOfLanes<kSlabVectors>(right_sums[n]);
      if (OwnVector() > 0) continue;
      shared().left_sums[OwnLine(n)] = left;
      shared().right_sums[OwnLine(n)] = right;
      shared().left_zeros[OwnLine(n)] = rows[n].zero_point;
    }
    Share(products);
  }

  // An instruction takes two vectors of the depth. The slab has zeros after its first `vectors`.
  static FRIT_DEVICE void MultiplySlab(int vectors, Fragments& products) {
    FRIT_UNROLL
    for (int vector = 0; vector < kSlabVectors; vector += 2) {
      if (vector >= vectors) break;
      // Each is 16 lines: both eights of the first vector, then both of the second.
      uint32_t a[2][4], b[2][4];
      FRIT_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int line = half * 16 + Lane() % 16;
        LoadMatrices(a[half], &shared().slabs[0][WarpRow() + line][vector + Lane() / 16]);
        LoadMatrices(b[half], &shared().slabs[1][WarpColumn() + line][vector + Lane() / 16]);
      }
      FRIT_UNROLL
      for (int i = 0; i < 2; ++i) {
        FRIT_UNROLL
        for (int j = 0; j < 4; ++j) MultiplyAddBytes(products[i][j], a[i], b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
      }
    }
  }

  static FRIT_DEVICE void Share(const Fragments& products) {
    const int row = WarpRow() + Lane() / 4, column = WarpColumn() + Lane() % 4 * 2;
    FRIT_UNROLL
    for (int i = 0; i < 2; ++i) {
      FRIT_UNROLL
      for (int j = 0; j < 4; ++j) {
        FRIT_UNROLL
        for (int k = 0; k < 4; ++k) {
          shared().products[row + i * 16 + k / 2 * 8][column + j * 8 + k % 2] = products[i][j][k];
        }
      }
    }
  }

  static FRIT_DEVICE void Finish(const Args& args, const IntegerMatrices& matrices, int first_row, int first_column) {
    const int column = ThreadIndex() % kTile;
    if (first_column + column >= args.columns) return;
    const IntegerEpilogue epilogue(args, matrices, first_column + column);
    const uint8_t right_zero = matrices.RightZero(first_column + column);
    const uint32_t right_sum = shared().right_sums[column];
    for (int row = ThreadIndex() / kTile; row < Smaller(kTile, args.rows - first_row); row += kThreads / kTile) {
      epilogue.Store(first_row + row, matrices.Centred(shared().products[row][column], shared().left_sums[row],
                                                       right_sum, shared().left_zeros[row], right_zero));
    }
  }
};

// A product of few rows is bound by reading the weights, and has too few tiles for the GPU. A warp takes one result.
struct MultiplyIntegerFewRows : WarpPerItem {
  using Args = IntegerProductArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const auto row = static_cast<int>(item % args.rows), column = static_cast<int>(item / args.rows % args.columns);
      const IntegerMatrices matrices(args, item / args.rows / args.columns);
      const IntegerMatrices::Row window = matrices.RowAt(row);
      uint32_t products = 0, left_sum = 0, right_sum = 0;
      for (int vector = Lane(); vector < args.depth_vectors; vector += kWarpSize) {
        const IntegerMatrices::Piece piece = matrices.PieceAt(vector);
        const Vector left = matrices.LoadLeft(window, piece);
        const Vector right = matrices.LoadRight(matrices.ColumnAt(column), piece);
        const Vector a = matrices.Signed(left, args.left, left_sum), b = matrices.Signed(right, args.right, right_sum);
        FRIT_UNROLL
        for (int k = 0; k < 4; ++k) products = DotBytes(a.words[k], b.words[k], products);
      }
      products = SumOfLanes(products);
      left_sum = SumOfLanes(left_sum);
      right_sum = SumOfLanes(right_sum);
      if (Lane() > 0) continue;
      IntegerEpilogue(args, matrices, column)
          .Store(row, matrices.Centred(products, left_sum, right_sum, window.zero_point, matrices.RightZero(column)));
    }
  }
};

// With a few channels and columns, as in a depthwise convolution, a tile would be all padding. A thread multiplies
// level by level, and its neighbours take the next columns and groups, which are next in memory too.
struct MultiplyIntegerThin : ThreadPerItem {
  using Args = IntegerProductArgs;

  static constexpr int kRows = Args::kRowsPerThread;

  static FRIT_DEVICE void Run(const Args& args) {
    const Levels &left = args.left.levels, &right = args.right.levels;
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const auto column = static_cast<int>(item % args.columns);
      const auto first_row = static_cast<int>(item / args.columns / args.batch.count * kRows);
      const IntegerMatrices matrices(args, item / args.columns % args.batch.count);
      const uint8_t* weights = matrices.ColumnAt(column);
      const int right_zero = SignedLevel(matrices.RightZero(column), right.type);
      IntegerMatrices::Row rows[kRows];
      FRIT_UNROLL
      for (int n = 0; n < kRows; ++n) rows[n] = matrices.RowAt(Smaller(first_row + n, args.rows - 1));

      uint32_t sums[kRows] = {};
      for (int vector = 0; vector < args.depth_vectors; ++vector) {
        const IntegerMatrices::Piece piece = matrices.PieceAt(vector);
        for (int channel = 0; channel < piece.channels; ++channel) {
          const int64_t offset = piece.left_offset + channel * args.left.channel_stride;
          const int b = SignedLevel(weights[piece.right_offset + channel * args.right.channel_stride], right.type);
          FRIT_UNROLL
          for (int n = 0; n < kRows; ++n) {
            const uint8_t a =
                matrices.IsInside(rows[n], piece) ? left.data[rows[n].offset + offset] : rows[n].zero_point;
            sums[n] += (SignedLevel(a, left.type) - SignedLevel(rows[n].zero_point, left.type)) * (b - right_zero);
          }
        }
      }
      const IntegerEpilogue epilogue(args, matrices, column);
      FRIT_UNROLL
      for (int n = 0; n < kRows; ++n) {
        if (first_row + n < args.rows) epilogue.Store(first_row + n, sums[n]);
      }
    }
  }
};

}  // namespace frit::cuda
