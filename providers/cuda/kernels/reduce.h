#pragma once

#include <type_traits>

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// An item is one result.
template <class Number, class Items>
struct Reduce : Items {
  using Args = ReduceArgs;

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.

  static constexpr int kInFlight = 8;

  // Calls `visit(position, element)` for this thread's share.
  template <class Visit>
  static FRIT_DEVICE void ForEachElement(const Args& args, int64_t start, Visit visit) {
    int64_t position = Items::Member();
    if constexpr (std::is_same_v<Number, float>) {
      if (args.reduced.rank == 1) {
        WithFloats(args.input, args.type,
                   [&](const auto* input) { VisitBatches(args, input + start, position, visit); });
      }
    }
    for (; position < args.reduced.count; position += Items::kMembers) {
      int64_t offset[1];
      Locate(args.reduced, position, offset);
      visit(position, LoadAs<Number>(args.input, args.type, start + offset[0]));
    }
  }

  // Results are often too few to hide the wait for memory, so a thread asks for several elements at once.
  template <class T, class Visit>
  static FRIT_DEVICE void VisitBatches(const Args& args, const T* input, int64_t& position, Visit visit) {
    for (; position + (kInFlight - 1) * Items::kMembers < args.reduced.count; position += kInFlight * Items::kMembers) {
      T batch[kInFlight];
      FRIT_UNROLL
      for (int n = 0; n < kInFlight; ++n)
        batch[n] = input[(position + n * Items::kMembers) * args.reduced.strides[0][0]];
      FRIT_UNROLL
      for (int n = 0; n < kInFlight; ++n) visit(position + n * Items::kMembers, ToFloat(batch[n]));
    }
  }

  static FRIT_DEVICE int64_t Find(const Args& args, int64_t start, Number wanted) {
    const auto better = [&](int64_t a, int64_t b) { return args.last_index ? Larger(a, b) : Smaller(a, b); };
    int64_t found = args.last_index ? 0 : args.reduced.count;
    ForEachElement(args, start, [&](int64_t position, Number x) {
      if (x == wanted || x != x) found = better(found, position);
    });
    return Items::Across(found, better);
  }

  static FRIT_DEVICE void Run(const Args& args) {
    const auto fold = [&](Number a, Number b) { return Reduced(args.operation, a, b); };
    for (int64_t item = Items::FirstItem(); item < args.kept.count; item += Items::ItemStep()) {
      int64_t start[1];
      Locate(args.kept, item, start);
      auto result = IsFloat(args.type) ? static_cast<Number>(args.initial) : static_cast<Number>(args.integer_initial);
      ForEachElement(args, start[0], [&](int64_t /*position*/, Number x) { result = fold(result, x); });
      result = Items::Across(result, fold);
      if (args.mean) result /= static_cast<Number>(args.reduced.count);
      const bool writes = Items::Member() == 0;
      if (args.finds_index) {
        const int64_t index = Find(args, start[0], result);
        if (writes) static_cast<int64_t*>(args.output)[item] = index;
      } else if (writes) {
        StoreAs(args.output, args.type, item, result);
      }
    }
  }
};

// A warp runs along a row, 32 elements at a time.
template <class Number>
struct Accumulate : WarpPerItem {
  using Args = AccumulateArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t row = FirstItem(); row < args.rows; row += ItemStep()) {
      const int64_t start = row / args.inner * args.size * args.inner + row % args.inner;
      Number carried = 0;
      for (int64_t first = 0; first < args.size; first += kWarpSize) {
        const int64_t position = first + Lane();
        const int64_t at = start + (args.reverse ? args.size - 1 - position : position) * args.inner;
        const Number x = position < args.size ? LoadAs<Number>(args.input, args.type, at) : 0;
        Number before = carried;
        Number total = x;
        FRIT_UNROLL
        for (int mask = 1; mask < kWarpSize; mask *= 2) {
          const Number other = FromLaneXor(total, mask);
          if ((Lane() & mask) != 0) before += other;
          total += other;
        }
        if (position < args.size) StoreAs(args.output, args.type, at, args.exclusive ? before : before + x);
        carried += total;
      }
    }
  }
};

}  // namespace frit::cuda
