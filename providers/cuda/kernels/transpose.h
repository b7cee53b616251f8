#pragma once

#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// A row's padding puts each element of a column in a bank of its own.
template <class Unit>
using TransposeTile = Unit[kTransposeTile][kTransposeTile + (sizeof(Unit) < 4 ? 4 / sizeof(Unit) : 1)];

// A copy whose sides have their neighbours along different axes. An item is a square tile, which passes through shared
// memory so that a warp both reads and writes neighbours.
template <class Unit>
struct Transpose : BlockPerItem<64, TransposeTile<Unit>> {
  using Args = TransposeArgs;

  static_assert(kTransposeTile == kWarpSize);
  static constexpr int kLines = kTransposeTile / Transpose::kWarps;  // Of each warp.

  static FRIT_DEVICE void Run(const Args& args) {
    auto& tile = Transpose::spare();
    const int line = WarpIndex() * kLines;
    for (int64_t item = Transpose::FirstItem(); item < args.tiles.count; item += Transpose::ItemStep()) {
      int64_t origin[4];
      Locate(args.tiles, item, origin);
      const auto rows = static_cast<int>(Smaller<int64_t>(args.rows - origin[Args::kRow], kTransposeTile));
      const auto columns = static_cast<int>(Smaller<int64_t>(args.columns - origin[Args::kColumn], kTransposeTile));

      const Unit* source =
          static_cast<const Unit*>(args.source) + origin[Args::kSource] + line * args.row_step + Lane();
      Unit own[kLines];
      FRIT_UNROLL
      for (int i = 0; i < kLines; ++i, source += args.row_step)
        own[i] = line + i < rows && Lane() < columns ? *source : 0;
      SyncBlock();  // The last tile has been read.
      FRIT_UNROLL
      for (int i = 0; i < kLines; ++i) tile[line + i][Lane()] = own[i];
      SyncBlock();

      Unit* target = static_cast<Unit*>(args.target) + origin[Args::kTarget] + line * args.column_step + Lane();
      FRIT_UNROLL
      for (int i = 0; i < kLines; ++i, target += args.column_step) {
        const Unit unit = tile[Lane()][line + i];
        if (line + i < columns && Lane() < rows) *target = unit;
      }
    }
  }
};

}  // namespace frit::cuda
