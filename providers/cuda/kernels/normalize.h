#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// A team of threads holds a chunk of its row in registers: 32 columns each when they move vectors. A row of one chunk
// is read once; a longer one is read again for the variance and for the result. The variance is taken about the mean,
// never as a difference of squares.
template <class T, int kWidth, class Threads>
struct Normalize : Threads {
  using Args = NormalizeArgs;

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.
  static constexpr bool kWaitsItself = true;
  static constexpr int kPacks = kWidth == 1 ? 4 : kNormalizedPerThread / kWidth;
  static constexpr int kStride = Threads::kMembers * kWidth;
  static constexpr int kChunk = kPacks * kStride;

  using Addends = const T * [Args::kMaxAddends];
  using Chunk = float[kPacks][kWidth];

  static FRIT_DEVICE const T* FindAddend(const Args& args, const Addend& addend, int64_t at) {
    if (addend.data == nullptr) return nullptr;
    if (addend.ids != nullptr) at = LoadIndex(addend.ids, addend.id_type, at, addend.table_rows, args.fault);
    return static_cast<const T*>(addend.data) + at * args.columns;
  }

  // Folds this thread's part of `row`, from the column `first` on, into the chunk. All its loads are in flight at once.
  template <class Fold>
  static FRIT_DEVICE void Apply(const Args& args, const void* row, int64_t first, Chunk& chunk, Fold fold) {
    Packed<T, kWidth> packs[kPacks];
    FRIT_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      packs[p] = Fetch<kWidth>(static_cast<const T*>(row) + first + p * kStride, p * kStride < args.columns - first);
    }
    FRIT_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      float values[kWidth];
      Unpack(packs[p], values);
      Map(chunk[p], values, fold);
    }
  }

  static FRIT_DEVICE void Load(const Args& args, const Addends& addends, int64_t first, Chunk& chunk) {
    Apply(args, addends[0], first, chunk, [](float /*old*/, float value) { return value; });
    FRIT_UNROLL
    for (int n = 1; n < Args::kMaxAddends; ++n) {
      if (addends[n] != nullptr) Apply(args, addends[n], first, chunk, Plus());
    }
  }

  // Calls `visit(column, pack)` for the packs that are inside the row.
  template <class Visit>
  static FRIT_DEVICE void ForEachPack(const Args& args, int64_t first, const Chunk& chunk, Visit visit) {
    FRIT_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      if (p * kStride < args.columns - first) visit(first + p * kStride, chunk[p]);
    }
  }

  static FRIT_DEVICE void NormalizeRow(const Args& args, int64_t index) {
    int64_t offsets[Args::kMaxAddends];
    Locate(args.rows, index, offsets);
    Addends addends;
    FRIT_UNROLL
    for (int n = 0; n < Args::kMaxAddends; ++n) addends[n] = FindAddend(args, args.addends[n], offsets[n]);
    const auto columns = static_cast<float>(args.columns);
    const int64_t start = Threads::Member() * kWidth;

    const bool reloads = args.columns > kChunk;
    Chunk chunk = {};
    const auto mean_of = [&](bool loads, auto term) {
      float sum = 0;
      for (int64_t first = start; first < args.columns; first += kChunk) {
        if (loads) Load(args, addends, first, chunk);
        ForEachPack(args, first, chunk, [&](int64_t /*column*/, const float (&pack)[kWidth]) {
          FRIT_UNROLL
          for (const float value : pack) sum += term(value);
        });
      }
      return Threads::Across(sum, Plus()) / columns;
    };
    const float mean = args.rms ? 0 : mean_of(true, [](float value) { return value; });
    const float variance = mean_of(reloads || args.rms, [=](float value) { return (value - mean) * (value - mean); });
    const float factor = 1 / sqrtf(variance + args.epsilon);

    for (int64_t first = start; first < args.columns; first += kChunk) {
      if (reloads) Load(args, addends, first, chunk);
      if (args.sum != nullptr) {
        ForEachPack(args, first, chunk, [&](int64_t column, const float (&pack)[kWidth]) {
          StoreFloats(static_cast<T*>(args.sum) + index * args.columns + column, pack);
        });
      }
      Apply(args, args.scale, first, chunk, [=](float value, float scale) { return (value - mean) * factor * scale; });
      if (args.bias != nullptr) Apply(args, args.bias, first, chunk, Plus());
      ForEachPack(args, first, chunk, [&](int64_t column, const float (&pack)[kWidth]) {
        if constexpr (sizeof(T) == sizeof(float)) {
          StorePack(args.output, args.output_type, index * args.columns + column, pack);
        } else {
          StoreFloats(static_cast<T*>(args.output) + index * args.columns + column, pack);
        }
      });
    }
  }

  static FRIT_DEVICE void Run(const Args& args) {
    if (BlockIndex() == 0 && ThreadIndex() == 0) {
      Prefetch(args.scale, args.columns * sizeof(T));
      if (args.bias != nullptr) Prefetch(args.bias, args.columns * sizeof(T));
    }
    WaitForEarlierKernels();
    for (int64_t row = Threads::FirstItem(); row < args.rows.count; row += Threads::ItemStep()) NormalizeRow(args, row);
  }
};

}  // namespace frit::cuda
