#pragma once

#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// An item is kWidth elements. It only reads, so it runs at the speed of the cache that their producer left them in.
template <int kWidth>
struct CheckFinite : ThreadPerItem {
  using Args = OverflowArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    const int64_t count = args.rows != nullptr ? *args.rows * args.row_length : args.count;
    bool found = false;
    for (int64_t i = FirstItem() * kWidth; i < count; i += ItemStep() * kWidth) {
      float values[kWidth];
      LoadFloats(static_cast<const Float16*>(args.input) + i, values);
      FRIT_UNROLL
      for (const float value : values) found |= !(fabsf(value) < kInfinity);
    }
    // The fault is in the host's memory, so one thread of a block goes there.
    if (AnyInBlock(found) && ThreadIndex() == 0 && Claim(&args.fault->raised)) args.fault->overflowed = args.value;
  }
};

}  // namespace frit::cuda
