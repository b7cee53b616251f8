#pragma once

#include "providers/cuda/kernels/elements.h"

// How kernels share out items, and how the lanes of a warp combine their results.
namespace frit::cuda {

FRIT_DEVICE int Lane() { return ThreadIndex() % kWarpSize; }
FRIT_DEVICE int WarpIndex() { return ThreadIndex() / kWarpSize; }

template <int kOperands>
FRIT_DEVICE void Locate(const Walk<kOperands>& walk, int64_t position, int64_t (&offsets)[kOperands]) {
  FRIT_UNROLL
  for (int n = 0; n < kOperands; ++n) offsets[n] = 0;
  for (int axis = walk.rank - 1; axis >= 0; --axis) {
    const int64_t outer = axis == 0 ? 0 : position / walk.extents[axis];
    const int64_t index = position - outer * walk.extents[axis];
    FRIT_UNROLL
    for (int n = 0; n < kOperands; ++n) offsets[n] += index * walk.strides[axis][n];
    position = outer;
  }
}

template <class T>
FRIT_DEVICE T FromLaneXor(T value, int mask) {
  if constexpr (sizeof(T) == sizeof(uint32_t)) {
    return BitCast<T>(ShuffleXor(BitCast<uint32_t>(value), mask));
  } else {
    const auto bits = BitCast<uint64_t>(value);
    const uint64_t high = ShuffleXor(static_cast<uint32_t>(bits >> 32), mask);
    return BitCast<T>(high << 32 | ShuffleXor(static_cast<uint32_t>(bits), mask));
  }
}

struct Plus {
  template <class T>
  FRIT_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

// No value may be NaN.
struct Largest {
  template <class T>
  FRIT_DEVICE T operator()(T a, T b) const {
    return Larger(a, b);
  }
};

// Combines the values of each kLanes neighbouring lanes. All of them get the result.
template <int kLanes, class T, class Fold>
FRIT_DEVICE T AcrossLanes(T value, Fold fold) {
  FRIT_UNROLL
  for (int mask = kLanes / 2; mask > 0; mask /= 2) value = fold(value, FromLaneXor(value, mask));
  return value;
}

template <int kLanes = kWarpSize, class T>
FRIT_DEVICE T SumOfLanes(T value) {
  return AcrossLanes<kLanes>(value, Plus());
}

template <int kLanes = kWarpSize, class T>
FRIT_DEVICE T MaxOfLanes(T value) {
  return AcrossLanes<kLanes>(value, Largest());
}

// The bases of kernels. Each gives an item to kMembers threads, whose values Across combines for all of them.
struct ThreadPerItem {
  static constexpr int kThreads = kBlockThreads;
  static constexpr int kSharedBytes = 0;
  static constexpr int kItemsPerBlock = kThreads;
  static constexpr int kMembers = 1;

  static FRIT_DEVICE int64_t FirstItem() { return BlockIndex() * kItemsPerBlock + ThreadIndex(); }
  static FRIT_DEVICE int64_t ItemStep() { return BlockCount() * kItemsPerBlock; }
  static FRIT_DEVICE int Member() { return 0; }
  template <class T, class Fold>
  static FRIT_DEVICE T Across(T value, Fold /*fold*/) {
    return value;
  }
};

// Needs no barrier.
struct WarpPerItem {
  static constexpr int kThreads = 128;
  static constexpr int kSharedBytes = 0;
  static constexpr int kItemsPerBlock = kThreads / kWarpSize;
  static constexpr int kMembers = kWarpSize;

  static FRIT_DEVICE int64_t FirstItem() { return BlockIndex() * kItemsPerBlock + WarpIndex(); }
  static FRIT_DEVICE int64_t ItemStep() { return BlockCount() * kItemsPerBlock; }
  static FRIT_DEVICE int Member() { return Lane(); }
  template <class T, class Fold>
  static FRIT_DEVICE T Across(T value, Fold fold) {
    return AcrossLanes<kWarpSize>(value, fold);
  }
};

// `Spare` is what else the kernel keeps in shared memory.
template <int kCount, class Spare = Vector>
struct BlockPerItem {
  static constexpr int kWarps = kCount / kWarpSize;

  struct Shared {
    uint64_t parts[kWarps];
    Spare spare;
  };

  static constexpr int kThreads = kCount;
  static constexpr int kSharedBytes = sizeof(Shared);
  static constexpr int kItemsPerBlock = 1;
  static constexpr int kMembers = kCount;

  static FRIT_DEVICE int64_t FirstItem() { return BlockIndex(); }
  static FRIT_DEVICE int64_t ItemStep() { return BlockCount(); }
  static FRIT_DEVICE int Member() { return ThreadIndex(); }
  static FRIT_DEVICE Spare& spare() { return static_cast<Shared*>(SharedMemory())->spare; }
  // Is a barrier too.
  template <class T, class Fold>
  static FRIT_DEVICE T Across(T value, Fold fold) {
    T* parts = static_cast<T*>(SharedMemory());
    value = AcrossLanes<kWarpSize>(value, fold);
    SyncBlock();  // The last call's parts have been read.
    if (Lane() == 0) parts[WarpIndex()] = value;
    SyncBlock();
    return AcrossLanes<kWarps>(parts[Lane() % kWarps], fold);
  }
};

}  // namespace frit::cuda
