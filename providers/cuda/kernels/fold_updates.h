#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/move.h"
#include "providers/cuda/kernels/sort_catalog.h"

// Scatter with a reduction. Atomics would add in an order that changes from run to run. So the rows that the indices
// name are sorted instead, and one thread folds all the updates of an element, in the order in which the CPU does.
namespace frit::cuda {

struct NameRows : ThreadPerItem {
  using Args = NameRowsArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    const IndexArgs& index = args.index;
    for (int64_t i = FirstItem(); i < index.walk.count; i += ItemStep()) {
      int64_t offsets[2];
      Locate(index.walk, i, offsets);
      StoreAs(index.target, args.row_type, i, NamedOffset(index, offsets));
    }
  }
};

// The thread whose update is the first of an element does the work.
struct FoldUpdates : ThreadPerItem {
  using Args = FoldUpdatesArgs;

  // The updates that are loaded together.
  static constexpr int kBatch = 4;

  // Folds the updates of ranks `begin` to `end` into element `at`. The type is a constant, so that loads can overlap.
  template <class Number, Element kType>
  static FRIT_DEVICE void Fold(const Args& args, int64_t line, int64_t column, int64_t begin, int64_t end, int64_t at) {
    const int64_t inner = args.lines.inner;
    auto result = LoadAs<Number>(args.target, kType, at);
    for (int64_t first = begin; first < end; first += kBatch) {
      Number updates[kBatch];
      FRIT_UNROLL
      for (int i = 0; i < kBatch; ++i) {
        const int64_t position = args.positions[line + Smaller(first + i, end - 1) * inner];
        updates[i] = LoadAs<Number>(args.updates, kType, (line + position * inner) * args.row_length + column);
      }
      FRIT_UNROLL
      for (int i = 0; i < kBatch; ++i) result = first + i < end ? Reduced(args.operation, result, updates[i]) : result;
    }
    StoreAs(args.target, kType, at, result);
  }

  template <class... Places>
  static FRIT_DEVICE void FoldAnyType(const Args& args, Places... places) {
    if (args.type == Element::kFloat32) return Fold<float, Element::kFloat32>(args, places...);
    if (args.type == Element::kFloat16) return Fold<float, Element::kFloat16>(args, places...);
    if (args.type == Element::kBFloat16) return Fold<float, Element::kBFloat16>(args, places...);
    if (args.type == Element::kInt32) return Fold<int64_t, Element::kInt32>(args, places...);
    if (args.type == Element::kInt64) return Fold<int64_t, Element::kInt64>(args, places...);
    if (args.type == Element::kUint8) return Fold<int64_t, Element::kUint8>(args, places...);
    Fold<int64_t, Element::kBool>(args, places...);
  }

  static FRIT_DEVICE void Run(const Args& args) {
    const int64_t extent = args.lines.extent, inner = args.lines.inner;
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const int64_t slot = item / args.row_length, column = item % args.row_length;
      const int64_t begin = slot / inner % extent;
      const int64_t line = slot - begin * inner;
      const auto row_at = [&](int64_t rank) -> int64_t {
        if (rank < 0 || rank >= extent) return -1;
        const int64_t at = line + rank * inner;
        if (args.row_type == Element::kInt32) return static_cast<const int32_t*>(args.rows)[at];
        return static_cast<const int64_t*>(args.rows)[at];
      };
      const int64_t row = row_at(begin);
      if (row_at(begin - 1) == row) continue;
      // The steps grow until one leaves the row's updates, and then shrink.
      int64_t last = begin, step = 1;
      for (; row_at(last + step) == row; step *= 2) last += step;
      for (step /= 2; step > 0; step /= 2) last += row_at(last + step) == row ? step : 0;
      FoldAnyType(args, line, column, begin, last + 1, row * args.row_length + column);
    }
  }
};

}  // namespace frit::cuda
