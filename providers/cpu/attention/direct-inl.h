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
inline constexpr int64_t kPassRows = 4;

// Walks through a stretch in even steps.
class Prefetcher {
 public:
  // It is to get through `target` while the caller reads this many floats.
  Prefetcher(const Stretch& target, int64_t floats)
      : next_(reinterpret_cast<uintptr_t>(target.data)),
        end_(next_ + (target.tokens - 1) * target.stride + target.token_bytes),
        token_end_(target.stride == target.token_bytes ? UINTPTR_MAX : next_ + target.token_bytes),
        stride_(target.stride),
        gap_(target.stride - target.token_bytes),
        step_(std::min(kLineBytes, CeilDiv(target.tokens * target.token_bytes * kLineFloats, floats))) {}

  template <int64_t Floats>
  HWY_INLINE void Advance() {
#pragma GCC unroll 8
    for (int64_t i = 0; i < Floats; i += kLineFloats) Fetch(step_);
    SkipGap();
  }

  // Fetches what is left, as fast as memory goes.
  HWY_INLINE void Finish() {
    for (; next_ < end_; SkipGap()) Fetch(kLineBytes);
  }

 private:
  HWY_INLINE void Fetch(int64_t step) {
    __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    next_ += step;
  }

  HWY_INLINE void SkipGap() {
    if (HWY_LIKELY(next_ < token_end_)) return;
    next_ = token_end_ + gap_;
    token_end_ += stride_;
  }

  uintptr_t next_, end_, token_end_;  // Integers, because they may run past the end of their array.
  int64_t stride_, gap_, step_;
};

// Rows of float32.
template <class T>
struct Matrix {
  T* row(int64_t index) const { return data + index * stride; }
  Matrix From(int64_t index, int64_t column = 0) const { return {row(index) + column, stride}; }

  T* data;
  int64_t stride;
};

// Block b of the result comes from keys[kSide * b].
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadSides(Tag tag, const float* const* keys, int64_t column) {
  if constexpr (hn::MaxLanes(Tag()) == kSide) {
    return hn::LoadU(tag, *keys + column);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, LoadSides(half, keys + hn::MaxLanes(half), column), LoadSides(half, keys, column));
  }
}

// Lane i of columns[c] becomes keys[i][column + c].
HWY_INLINE void LoadColumns(const float* const* keys, int64_t column, Floats (&columns)[kSide]) {
  const hn::Repartition<double, FloatTag> pairs;
  const Floats a = LoadSides(kFloats, keys, column), b = LoadSides(kFloats, keys + 1, column);
  const Floats c = LoadSides(kFloats, keys + 2, column), d = LoadSides(kFloats, keys + 3, column);
  const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(kFloats, a, b));
  const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(kFloats, a, b));
  const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(kFloats, c, d));
  const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(kFloats, c, d));
  columns[0] = hn::BitCast(kFloats, hn::InterleaveLower(pairs, ab_low, cd_low));
  columns[1] = hn::BitCast(kFloats, hn::InterleaveUpper(pairs, ab_low, cd_low));
  columns[2] = hn::BitCast(kFloats, hn::InterleaveLower(pairs, ab_high, cd_high));
  columns[3] = hn::BitCast(kFloats, hn::InterleaveUpper(pairs, ab_high, cd_high));
}

// The scores of kKeyVectors vectors of keys.
template <int Rows>
void ScoreKeys(Matrix<const float> queries, const float* const* keys, float scale, Matrix<float> scores,
               Prefetcher& prefetcher) {
  Prefetcher ahead = prefetcher;
  Floats sums[Rows * kKeyVectors];
#pragma GCC unroll 8
  for (Floats& sum : sums) sum = hn::Zero(kFloats);
  for (int64_t k = 0; k < queries.stride; k += kSide) {
    ahead.Advance<kSide * kKeyVectors * kLanes>();
#pragma GCC unroll 2
    for (int v = 0; v < kKeyVectors; ++v) {
      Floats columns[kSide];
      LoadColumns(keys + v * kLanes, k, columns);
#pragma GCC unroll 4
      for (int c = 0; c < kSide; ++c) {
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) {
          tiles::Float32Format::AddProduct(Splat(queries.row(r)[k + c]), columns[c], sums[r * kKeyVectors + v]);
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

// scores = scale * queries * keys^T, with anything up to a multiple of kKeyVectors vectors. The queries are dense, and
// their size is a multiple of kSide.
inline void Score(int64_t rows, Matrix<const float> queries, const Stretch& keys, float scale, Matrix<float> scores,
                  const Stretch& next) {
  static constexpr std::array kPasses = {ScoreKeys<1>, ScoreKeys<2>, ScoreKeys<3>, ScoreKeys<kPassRows>};
  constexpr int64_t kKeys = kKeyVectors * kLanes;
  Prefetcher ahead(next, CeilDiv(rows, kPassRows) * RoundUp(keys.tokens, kKeys) * queries.stride);
  for (int64_t first = 0; first < keys.tokens; first += kKeys) {
    const float* starts[kKeys];
    for (int64_t j = 0; j < kKeys; ++j) starts[j] = AsMatrix(keys).row(std::min(first + j, keys.tokens - 1));
    for (int64_t r = 0; r < rows; r += kPassRows) {
      kPasses[std::min(kPassRows, rows - r) - 1](queries.From(r), starts, scale, scores.From(r, first), ahead);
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
