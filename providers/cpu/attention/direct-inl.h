// Attention's two products for a few rows, on a page of keys or values where it lies.
//
// They wait for memory, so each fetches the next page at the pace at which it reads its own. Their sums run in the
// order of the tile's, which gives a row the same bits here and there: keys are transposed in registers, so that a
// lane holds one key's score and no sum crosses lanes.

#if defined(FRIT_ATTENTION_DIRECT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_ATTENTION_DIRECT_INL_H
#undef FRIT_ATTENTION_DIRECT_INL_H
#else
#define FRIT_ATTENTION_DIRECT_INL_H
#endif

#include <algorithm>
#include <array>

#include "providers/cpu/attention/key_store.h"
#include "providers/cpu/microkernels/float_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE::direct {

using attention::Stretch;
using tiles::kLineBytes;
using tiles::kLineFloats;

// The side of the squares that are transposed: the 128 bits within which shuffles are cheap.
inline constexpr int64_t kSide = 4;
// Two chains of sums for each row hide some of their latency.
inline constexpr int kKeyVectors = 2;
inline constexpr int64_t kPassRows = 4, kPassKeys = kKeyVectors * kLanes;

// Walks through a stretch at an even pace, in both of its halves at once: memory delivers two streams faster than one.
class Prefetcher {
 public:
  // It is to get through `target` while the caller reads this many floats.
  Prefetcher(const Stretch& target, int64_t floats)
      : half_(target.tokens / 2 * target.stride),
        stride_(target.stride),
        gap_(target.stride - target.token_bytes),
        step_(std::min(kLineBytes, CeilDiv(CeilDiv(target.tokens, 2) * target.token_bytes * kStepFloats, floats))),
        next_(reinterpret_cast<uintptr_t>(target.data)),
        end_(next_ + CeilDiv(target.tokens, 2) * stride_ - gap_),
        token_end_(gap_ == 0 ? UINTPTR_MAX : next_ + target.token_bytes) {}

  // For this many floats that the caller reads.
  template <int64_t Count>
  HWY_INLINE void Advance() {
#pragma GCC unroll 4
    for (int64_t i = 0; i * kStepFloats < Count; ++i) Fetch(next_ + i * kLineBytes);
    Move(Count * step_ / kStepFloats);
  }

  // Fetches what is left, as fast as memory goes.
  HWY_INLINE void Finish() {
    for (; next_ < end_; Move(kLineBytes)) Fetch(next_);
  }

 private:
  static constexpr int64_t kStepFloats = 2 * kLineFloats;

  HWY_INLINE void Fetch(uintptr_t address) const {
    // NOLINTBEGIN(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    __builtin_prefetch(reinterpret_cast<const void*>(address + half_), 0, 2);
    // NOLINTEND(performance-no-int-to-ptr)
  }

  HWY_INLINE void Move(int64_t bytes) {
    next_ += bytes;
    if (HWY_LIKELY(next_ < token_end_)) return;
    next_ = token_end_ + gap_;
    token_end_ += stride_;
  }

  int64_t half_, stride_, gap_, step_;
  uintptr_t next_, end_, token_end_;  // Integers, because they may run past the end of their array.
};

// Rows of float32.
template <class T>
struct Matrix {
  T* row(int64_t index) const { return data + index * stride; }
  Matrix From(int64_t index, int64_t column = 0) const { return {row(index) + column, stride}; }

  T* data;
  int64_t stride;
};

// Hides a value's origin. GCC would otherwise keep an address, or a broadcast, for each of many loads, and spill.
template <class T>
HWY_INLINE T Opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Block b of the result comes from `offset` bytes after squares[b].
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadSides(Tag tag, const std::byte* const* squares, int64_t offset) {
  if constexpr (hn::MaxLanes(Tag()) == kSide) {
    return hn::LoadU(tag, reinterpret_cast<const float*>(*squares + offset));
  } else {
    const hn::Half<Tag> half;
    const auto upper = LoadSides(half, squares + hn::MaxLanes(half) / kSide, offset);
    return hn::Combine(tag, upper, LoadSides(half, squares, offset));
  }
}

// Lane i of columns[c] becomes element c of key i. Returns the key after the last.
HWY_INLINE const std::byte* LoadColumns(const std::byte* keys, int64_t stride, Floats (&columns)[kSide]) {
  const std::byte* squares[kLanes / kSide];
#pragma GCC unroll 4
  for (const std::byte*& square : squares) {
    square = Opaque(keys);
    keys = square + kSide * stride;
  }
  const hn::Repartition<double, FloatTag> pairs;
  const Floats a = LoadSides(kFloats, squares, 0), b = LoadSides(kFloats, squares, stride);
  const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(kFloats, a, b));
  const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(kFloats, a, b));
  const Floats c = LoadSides(kFloats, squares, 2 * stride), d = LoadSides(kFloats, squares, 3 * stride);
  const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(kFloats, c, d));
  const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(kFloats, c, d));
  columns[0] = hn::BitCast(kFloats, hn::InterleaveLower(pairs, ab_low, cd_low));
  columns[1] = hn::BitCast(kFloats, hn::InterleaveUpper(pairs, ab_low, cd_low));
  columns[2] = hn::BitCast(kFloats, hn::InterleaveLower(pairs, ab_high, cd_high));
  columns[3] = hn::BitCast(kFloats, hn::InterleaveUpper(pairs, ab_high, cd_high));
  return keys;
}

// The scores of kPassKeys keys.
template <int Rows>
void ScoreKeys(Matrix<const float> queries, const std::byte* keys, int64_t stride, float scale, Matrix<float> scores,
               Prefetcher& prefetcher) {
  // The vectors of keys that the registers hold beside the sums. They share each broadcast.
  constexpr int kTogether = Rows < 4 || kTileVectors > 2 ? kKeyVectors : 1;
  Prefetcher ahead = prefetcher;
  Floats sums[Rows * kKeyVectors];
#pragma GCC unroll 8
  for (Floats& sum : sums) sum = hn::Zero(kFloats);
  for (int64_t k = 0; k < queries.stride; k += kSide) {
    ahead.Advance<kSide * kPassKeys>();
    const std::byte* square = keys + k * sizeof(float);
#pragma GCC unroll 2
    for (int first = 0; first < kKeyVectors; first += kTogether) {
      Floats columns[kTogether][kSide];
#pragma GCC unroll 2
      for (int v = 0; v < kTogether; ++v) square = LoadColumns(square, stride, columns[v]);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        const float* query = Opaque(queries.row(r) + k);
#pragma GCC unroll 4
        for (int c = 0; c < kSide; ++c) {
          const Floats factor = Splat(query[c]);
#pragma GCC unroll 2
          for (int v = 0; v < kTogether; ++v) {
            tiles::Float32Format::AddProduct(factor, columns[v][c], sums[r * kKeyVectors + first + v]);
          }
        }
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows * kKeyVectors; ++i) {
    hn::StoreU(hn::Mul(sums[i], Splat(scale)), kFloats, scores.row(i / kKeyVectors) + i % kKeyVectors * kLanes);
  }
  prefetcher = ahead;
}

template <int Rows, int Vectors>
HWY_INLINE void AddColumns(Matrix<const float> weights, Matrix<const float> values, int64_t count, Matrix<float> totals,
                           Prefetcher& ahead) {
  Floats sums[Rows * Vectors];
#pragma GCC unroll 16
  for (int i = 0; i < Rows * Vectors; ++i) sums[i] = hn::LoadU(kFloats, totals.row(i / Vectors) + i % Vectors * kLanes);
  for (int64_t j = 0; j < count; ++j) {
    ahead.Advance<Vectors * kLanes>();
    Floats factors[Rows];
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) factors[r] = Splat(weights.row(r)[j]);
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Floats value = hn::LoadU(kFloats, values.row(j) + v * kLanes);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) tiles::Float32Format::AddProduct(factors[r], value, sums[r * Vectors + v]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < Rows * Vectors; ++i) hn::StoreU(sums[i], kFloats, totals.row(i / Vectors) + i % Vectors * kLanes);
}

template <int Rows>
void AddValues(Matrix<const float> weights, Matrix<const float> values, int64_t count, Matrix<float> totals,
               Prefetcher& prefetcher) {
  constexpr int kVectors = Rows < 4 ? 4 : kTileVectors;  // As many sums as the registers hold.
  Prefetcher ahead = prefetcher;
  int64_t c = 0;
  for (; c + kVectors * kLanes <= totals.stride; c += kVectors * kLanes) {
    AddColumns<Rows, kVectors>(weights, values.From(0, c), count, totals.From(0, c), ahead);
  }
  for (; c + 2 * kLanes <= totals.stride; c += 2 * kLanes) {
    AddColumns<Rows, 2>(weights, values.From(0, c), count, totals.From(0, c), ahead);
  }
  if (c < totals.stride) AddColumns<Rows, 1>(weights, values.From(0, c), count, totals.From(0, c), ahead);
  prefetcher = ahead;
}

HWY_INLINE Matrix<const float> AsMatrix(const Stretch& floats) {
  return {reinterpret_cast<const float*>(floats.data), floats.stride / static_cast<int64_t>(sizeof(float))};
}

// scores = scale * queries * keys^T, padded to a multiple of kPassKeys. The queries are dense, and their size is a
// multiple of kSide. `room` holds kPassKeys keys.
inline void Score(int64_t rows, Matrix<const float> queries, const Stretch& keys, float scale, Matrix<float> scores,
                  const Stretch& next, float* room) {
  static constexpr std::array kPasses = {ScoreKeys<1>, ScoreKeys<2>, ScoreKeys<3>, ScoreKeys<kPassRows>};
  const int64_t size = queries.stride;
  Prefetcher ahead(next, CeilDiv(rows, kPassRows) * RoundUp(keys.tokens, kPassKeys) * size);
  for (int64_t first = 0; first < keys.tokens; first += kPassKeys) {
    const std::byte* pass = keys.data + first * keys.stride;
    int64_t stride = keys.stride;
    if (const int64_t count = keys.tokens - first; count < kPassKeys) {
      for (int64_t j = 0; j < count; ++j) std::copy_n(AsMatrix(keys).row(first + j), size, room + j * size);
      std::fill(room + count * size, room + kPassKeys * size, 0.0F);
      pass = reinterpret_cast<const std::byte*>(room);
      stride = keys.token_bytes;
    }
    for (int64_t r = 0; r < rows; r += kPassRows) {
      kPasses[std::min(kPassRows, rows - r) - 1](queries.From(r), pass, stride, scale, scores.From(r, first), ahead);
    }
  }
  ahead.Finish();
}

// totals += weights * values. The totals are dense, and their size is a multiple of kLanes.
inline void Accumulate(int64_t rows, Matrix<const float> weights, const Stretch& values, Matrix<float> totals,
                       const Stretch& next) {
  static constexpr std::array kPasses = {AddValues<1>, AddValues<2>, AddValues<3>, AddValues<kPassRows>};
  Prefetcher ahead(next, CeilDiv(rows, kPassRows) * values.tokens * totals.stride);
  for (int64_t r = 0; r < rows; r += kPassRows) {
    kPasses[std::min(kPassRows, rows - r) - 1](weights.From(r), AsMatrix(values), values.tokens, totals.From(r), ahead);
  }
  ahead.Finish();
}

}  // namespace frit::cpu::HWY_NAMESPACE::direct
HWY_AFTER_NAMESPACE();

#endif
