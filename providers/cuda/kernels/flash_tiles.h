#pragma once

#include "providers/cuda/kernels/attention_catalog.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// Where a block of the flash kernel keeps things: operands in shared memory, and results in registers.
//
// Each warp has queries of its own, in groups of 16. Results are fragments of 16 x 8, of which a lane holds rows
// lane / 4 ([0], [1]) and that + 8 ([2], [3]), at columns 2 * (lane % 4) and the next. So a thread works on two queries
// of each group, and shares each with three neighbours.
template <class Storage, int kHeadSize, int kBlockQueries, int kTileKeys>
struct FlashTiles {
  using T = Storage;
  static constexpr int kSize = kHeadSize, kQueries = kBlockQueries, kKeys = kTileKeys;
  static constexpr int kThreads = 4 * kWarpSize;
  static constexpr int kWarpQueries = kQueries / 4;
  static constexpr int kGroups = kWarpQueries / 16;
  static constexpr int kRows = 2 * kGroups;  // Of a thread.
  static constexpr int kPerVector = kVectorBytes / sizeof(T);
  static_assert(kSize % 16 == 0 && kKeys % 16 == 0 && kWarpQueries % 16 == 0 && kSplitKeyMultiple % kKeys == 0);

  // An odd number of vectors, which spreads any eight neighbouring rows over all banks.
  using Line = T[kSize + kPerVector];

  template <int kColumns>
  struct Fragments {
    static constexpr int kPerRow = kColumns / 4;

    // Element i of this thread's part of its row r.
    FRIT_DEVICE float& operator()(int r, int i) { return at[r / 2][i / 2][r % 2 * 2 + i % 2]; }
    FRIT_DEVICE float operator()(int r, int i) const { return at[r / 2][i / 2][r % 2 * 2 + i % 2]; }

    // Replaces each element x by change(r, i, x).
    template <class Change>
    FRIT_DEVICE void Update(Change change) {
      FRIT_UNROLL
      for (int r = 0; r < kRows; ++r) {
        FRIT_UNROLL
        for (int i = 0; i < kPerRow; ++i) (*this)(r, i) = change(r, i, (*this)(r, i));
      }
    }

    float at[kGroups][kColumns / 8][4] = {};
  };
  using Scores = Fragments<kKeys>;
  using Outputs = Fragments<kSize>;

  static FRIT_DEVICE int FirstRowOfWarp() { return WarpIndex() * kWarpQueries; }
  // Where this thread's row r and element i lie in the block's tile.
  static FRIT_DEVICE int Row(int r) { return FirstRowOfWarp() + Lane() / 4 + r * 8; }
  static FRIT_DEVICE int Column(int i) { return Lane() % 4 * 2 + i / 2 * 8 + i % 2; }

  // Calls visit(vector in the tile, its place in the operand, whether it is inside rows x columns) for this thread's
  // share of kLines lines. Eight lanes take 128 bytes of a line.
  template <int kLines, class Element, class Visit>
  static FRIT_DEVICE void ForEachVector(Line* tile, Element* operand, int64_t row_step, int rows, int columns,
                                        Visit visit) {
    constexpr int kLanes = 8, kLinesAtOnce = kThreads / kLanes, kColumnsAtOnce = kLanes * kPerVector;
    const int row = ThreadIndex() / kLanes;
    const int column = ThreadIndex() % kLanes * kPerVector;
    // All else is a constant away from these.
    T* first = &tile[row][column];
    operand += row * row_step + column;
    rows = Unhoisted(rows - row);
    columns -= column;
    FRIT_UNROLL
    for (int r = 0; r < kLines; r += kLinesAtOnce, operand += kLinesAtOnce * row_step) {
      FRIT_UNROLL
      for (int c = 0; c < kSize; c += kColumnsAtOnce) {
        if (c + kColumnsAtOnce > kSize && c + column >= kSize) continue;
        visit(first + r * (kSize + kPerVector) + c, operand + c, r < rows && c < columns);
      }
    }
  }

  // Starts to copy rows x columns elements, and fills the rest of kLines lines with zeros.
  template <int kLines>
  static FRIT_DEVICE void Fetch(Line* tile, const T* operand, int64_t row_step, int rows, int columns) {
    ForEachVector<kLines>(tile, operand, row_step, rows, columns,
                          [](T* target, const T* source, bool inside) { CopyAsync(target, source, inside); });
  }
};

}  // namespace frit::cuda
