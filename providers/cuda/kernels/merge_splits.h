#pragma once

#include "providers/cuda/kernels/attention_rules.h"

namespace frit::cuda {

// Ends an attention whose keys were split among blocks. An item is one query of one head. A sequence of a single
// split has its output already.
template <class T>
struct MergeSplits : WarpPerItem {
  using Args = AttentionArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const QueryTile query(args, item * args.splits, 1);
      if (query.count <= 0 || query.splits == 1) continue;
      const float* partial = query.Partial(args, 0);
      const auto at = [&](int split, int column) { return partial[split * (args.value_size + 2) + column]; };
      float max = -kInfinity;
      for (int split = 0; split < query.splits; ++split) max = fmaxf(max, at(split, args.value_size));
      const auto merged = [&](int column) {
        float sum = 0;
        for (int split = 0; split < query.splits; ++split) {
          sum += at(split, column) * expf(at(split, args.value_size) - Pivot(max));
        }
        return sum;
      };
      const RowFinish finish(args, query.head, max, merged(args.value_size + 1));
      T* row = static_cast<T*>(args.output.data) + query.QueryOffset(args.output, 0);
      for (int column = Lane(); column < args.value_size; column += kWarpSize) {
        row[column] = FromFloat<T>(finish(merged(column)));
      }
    }
  }
};

}  // namespace frit::cuda
