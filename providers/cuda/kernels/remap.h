#pragma once

#include "providers/cuda/kernels/move.h"
#include "providers/cuda/kernels/remap_catalog.h"

// Copies that no strides describe: each thread works out where its unit comes from, or where it goes.
namespace frit::cuda {

// All threads take the same branch, which costs less than the access and saves five instances of each kernel.
template <class Visit>
FRIT_DEVICE void WithUnit(int width, Visit visit) {
  if (width == 1) return visit(uint8_t{});
  if (width == 2) return visit(uint16_t{});
  if (width == 4) return visit(uint32_t{});
  if (width == 8) return visit(uint64_t{});
  visit(Vector{});
}

FRIT_DEVICE void Move(const Units& units, int64_t from, int64_t to) {
  WithUnit(units.width, [&]<class Unit>(Unit) { MoveUnit<Unit>(units.source, from, units.target, to); });
}

// From 0 to below `period`, for a negative `x` too.
FRIT_DEVICE int64_t Wrapped(int64_t x, int64_t period) {
  const int64_t rest = x % period;
  return rest < 0 ? rest + period : rest;
}

struct Repeat : ThreadPerItem {
  using Args = RepeatArgs;

  static FRIT_DEVICE int64_t SourceOf(Args::Mode mode, int64_t at, int64_t kept) {
    if (at >= 0 && at < kept) return at;
    if (mode == Args::Mode::kEdge || kept == 1) return at < 0 ? 0 : kept - 1;
    // A reflection is the operand and then its inside backwards, over and over.
    const int64_t period = mode == Args::Mode::kWrap ? kept : 2 * (kept - 1);
    at = Wrapped(at, period);
    return at < kept ? at : period - at;
  }

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.units.count; i += ItemStep()) {
      int64_t from = 0, rest = i;
      for (int n = args.rank - 1; n >= 0; --n) {
        const Args::Axis& axis = args.axes[n];
        const int64_t outer = n == 0 ? 0 : rest / axis.extent;
        from += SourceOf(args.mode, rest - outer * axis.extent - axis.begin, axis.kept) * axis.stride;
        rest = outer;
      }
      Move(args.units, from, i);
    }
  }
};

struct Triangle : ThreadPerItem {
  using Args = TriangleArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.units.count; i += ItemStep()) {
      const int64_t diagonal = i % args.columns - i / args.columns % args.rows;
      if (args.upper ? diagonal >= args.diagonal : diagonal <= args.diagonal) {
        Move(args.units, i, i);
      } else {
        WithUnit(args.units.width, [&]<class Unit>(Unit zero) { static_cast<Unit*>(args.units.target)[i] = zero; });
      }
    }
  }
};

struct WriteCache : ThreadPerItem {
  using Args = WriteCacheArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.units.count; i += ItemStep()) {
      const int64_t sequence = i / (args.length * args.row);
      int64_t start = args.starts != nullptr ? args.starts[sequence / args.sequences] : 0;
      if (args.circular) {
        start = Wrapped(start, args.capacity);
      } else if (start < 0 || start > args.capacity - args.length) {
        // It names the first position that does not fit.
        RaiseBadIndex(args.fault, start < 0 ? start : Larger(start, args.capacity), args.capacity);
        continue;
      }
      const int64_t size = args.capacity * args.row;
      const int64_t at = i + (start - sequence * args.length) * args.row;
      Move(args.units, i, sequence * size + (at < size ? at : at - size));
    }
  }
};

struct Reverse : ThreadPerItem {
  using Args = ReverseArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem(); i < args.units.count; i += ItemStep()) {
      const int64_t length = args.lengths[i / args.batch_stride % args.batch];
      if (length < 0 || length > args.steps) {
        RaiseBadIndex(args.fault, length, args.steps);
        continue;
      }
      const int64_t step = i / args.step_stride % args.steps;
      Move(args.units, step < length ? i + (length - 1 - 2 * step) * args.step_stride : i, i);
    }
  }
};

}  // namespace frit::cuda
