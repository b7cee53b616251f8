#pragma once

#include "providers/cuda/kernels/threads.h"

// Kernels that move or make data without arithmetic on it.
namespace frit::cuda {

template <class Unit>
FRIT_DEVICE void MoveUnit(const void* source, int64_t from, void* target, int64_t to) {
  if constexpr (sizeof(Unit) == kVectorBytes) {
    StoreVector(static_cast<Unit*>(target) + to, LoadVector(static_cast<const Unit*>(source) + from));
  } else {
    static_cast<Unit*>(target)[to] = static_cast<const Unit*>(source)[from];
  }
}

template <class Unit>
struct Copy : ThreadPerItem {
  using Args = CopyArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.walk.count; i += ItemStep()) {
      int64_t offsets[2];
      Locate(args.walk, i, offsets);
      MoveUnit<Unit>(args.source, offsets[0], args.target, offsets[1]);
    }
  }
};

// What the index at a position of the walk names.
FRIT_DEVICE int64_t NamedOffset(const IndexArgs& args, const int64_t (&offsets)[2]) {
  int64_t named = offsets[1];
  for (int part = 0; part < args.depth; ++part) {
    const int64_t index = LoadIndex(args.indices, args.index_type, offsets[0] + part, args.sizes[part], args.fault);
    named += index * args.strides[part];
  }
  return named;
}

template <class Unit>
struct Index : ThreadPerItem {
  using Args = IndexArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.walk.count; i += ItemStep()) {
      int64_t offsets[2];
      Locate(args.walk, i, offsets);
      if (args.negative_gives_zero && LoadAs<int64_t>(args.indices, args.index_type, offsets[0]) < 0) {
        static_cast<Unit*>(args.target)[i] = {};
        continue;
      }
      const int64_t named = NamedOffset(args, offsets);
      MoveUnit<Unit>(args.source, args.scatters ? i : named, args.target, args.scatters ? named : i);
    }
  }
};

struct Range : ThreadPerItem {
  using Args = RangeArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.count; i += ItemStep()) {
      if (IsFloat(args.type)) {
        // A step of zero fills, and must keep a start of -0.
        const double value = args.step == 0 ? args.start : args.start + static_cast<double>(i) * args.step;
        StoreAs(args.target, args.type, i, static_cast<float>(value));
      } else {
        const uint64_t value = static_cast<uint64_t>(args.integer_start) + static_cast<uint64_t>(i) * args.integer_step;
        StoreAs(args.target, args.type, i, static_cast<int64_t>(value));
      }
    }
  }
};

}  // namespace frit::cuda
