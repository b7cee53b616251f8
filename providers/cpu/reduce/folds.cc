#include "providers/cpu/reduce/folds.h"

#include <cmath>
#include <limits>

#include "providers/cpu/reduce/lines.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/reduce/folds.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/typed-inl.h"

// No loop here masks a load or a store, as those are slow on AVX2. The last vector overlaps the one before instead.
HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

static_assert(kVectorBytes <= kWidestVector);

template <class T, Fold kFold>
struct Folder {
  using Limits = std::numeric_limits<T>;
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kLowest = Limits::has_infinity ? -kHighest : Limits::min();
  static constexpr T kIdentity = kFold == Fold::kMax   ? kLowest
                                 : kFold == Fold::kMin ? kHighest
                                                       : kFold == Fold::kProduct;

  template <class Tag>
  static HWY_INLINE hn::Vec<Tag> Term(Tag tag, const T* x) {
    const auto value = hn::LoadU(tag, x);
    if constexpr (kFold == Fold::kSumOfSquares) return hn::Mul(value, value);
    if constexpr (kFold == Fold::kSumOfMagnitudes) return hn::Abs(value);
    return value;
  }

  // Unspecified for NaN.
  template <class Vector>
  static HWY_INLINE Vector Extreme(Vector a, Vector b) {
    return kFold == Fold::kMax ? hn::Max(a, b) : hn::Min(a, b);
  }

  template <class Vector>
  static HWY_INLINE Vector Join(Vector a, Vector b) {
    if constexpr (kFold < Fold::kProduct) {
      return hn::Add(a, b);
    } else if constexpr (kFold == Fold::kProduct) {
      return hn::Mul(a, b);
    } else {
      const Vector extreme = Extreme(a, b);
      // A float with every bit set is a NaN.
      if constexpr (!Limits::is_integer)
        return hn::Or(extreme, hn::VecFromMask(hn::DFromV<Vector>(), hn::IsEitherNaN(a, b)));
      return extreme;
    }
  }

  // Of all lanes.
  template <class Tag>
  static HWY_INLINE T Across(Tag tag, hn::Vec<Tag> x) {
    if constexpr (hn::MaxLanes(tag) == 1) {
      return hn::GetLane(x);
    } else {
      const hn::Half<Tag> half;
      return Across(half, Join(hn::LowerHalf(half, x), hn::UpperHalf(half, x)));
    }
  }

  static void Rows(const void* source, int64_t rows, int64_t size, void* target) {
    constexpr int64_t kStep = kLanesOf<T>;
    const hn::ScalableTag<T> tag;
    const auto identity = All<T>(kIdentity);
    const auto is_counted = hn::FirstN(tag, kStep - size % kStep);
    const T* x = static_cast<const T*>(source);
    for (int64_t row = 0; row < rows; ++row, x += size) {
      auto a = hn::IfThenElse(is_counted, identity, Term(tag, x + size - kStep));
      int64_t i = 0;
      if constexpr (kFold > Fold::kProduct && !Limits::is_integer) {
        // One comparison looks for NaN in two vectors.
        auto best = identity;
        auto has_nan = hn::MaskFalse(tag);
        for (; i + 4 * kStep <= size; i += 4 * kStep) {
          const auto b = Term(tag, x + i), c = Term(tag, x + i + kStep);
          const auto d = Term(tag, x + i + 2 * kStep), e = Term(tag, x + i + 3 * kStep);
          has_nan = hn::Or(has_nan, hn::Or(hn::IsEitherNaN(b, c), hn::IsEitherNaN(d, e)));
          best = Extreme(best, Extreme(Extreme(b, c), Extreme(d, e)));
        }
        a = Join(a, hn::Or(best, hn::VecFromMask(tag, has_nan)));
      } else if (size >= 4 * kStep) {
        // Four chains, as one would wait for each step to finish.
        auto b = identity, c = identity, d = identity;
        for (; i + 4 * kStep <= size; i += 4 * kStep) {
          a = Join(a, Term(tag, x + i));
          b = Join(b, Term(tag, x + i + kStep));
          c = Join(c, Term(tag, x + i + 2 * kStep));
          d = Join(d, Term(tag, x + i + 3 * kStep));
        }
        a = Join(Join(a, b), Join(c, d));
      }
      for (; i + kStep <= size; i += kStep) a = Join(a, Term(tag, x + i));
      static_cast<T*>(target)[row] = Across(tag, a);
    }
  }

  // Each sweep across the strip takes four rows. They come from the four quarters of the matrix, so that a narrow one
  // is still read as four plain streams, which the processor prefetches.
  static void Columns(const void* source, int64_t rows, int64_t stride, int64_t columns, void* target) {
    constexpr int64_t kStep = kLanesOf<T>;
    const hn::ScalableTag<T> tag;
    const T* x = static_cast<const T*>(source);
    T* result = static_cast<T*>(target);
    if (columns < kStep) {
      const hn::CappedTag<T, 1> one;
      for (int64_t i = 0; i < columns; ++i) {
        auto total = hn::Set(one, kIdentity);
        for (int64_t row = 0; row < rows; ++row) total = Join(total, Term(one, x + row * stride + i));
        result[i] = hn::GetLane(total);
      }
      return;
    }
    HWY_ALIGN T totals[Lines::kStripBytes / sizeof(T)];
    const int64_t sweeps = rows / 4;
    const int64_t quarter = sweeps * stride;
    for (int64_t sweep = 0; sweep < sweeps; ++sweep) {
      for (int64_t i = 0; i < columns; i += kStep) {
        const T* at = x + sweep * stride + std::min(i, columns - kStep);
        const auto four = Join(Join(Term(tag, at), Term(tag, at + quarter)),
                               Join(Term(tag, at + 2 * quarter), Term(tag, at + 3 * quarter)));
        hn::Store(sweep == 0 ? four : Join(hn::Load(tag, totals + i), four), tag, totals + i);
      }
    }
    for (int64_t i = 0; i < columns; i += kStep) {
      const int64_t column = std::min(i, columns - kStep);
      auto total = sweeps == 0 ? All<T>(kIdentity) : hn::Load(tag, totals + i);
      for (int64_t row = 4 * sweeps; row < rows; ++row) total = Join(total, Term(tag, x + row * stride + column));
      hn::StoreU(total, tag, result + column);
    }
  }

  static constexpr FoldKernels kKernels = {Rows, Columns};
};

template <class T>
FoldKernels KernelsOf(Fold fold) {
  if (fold == Fold::kMax) return Folder<T, Fold::kMax>::kKernels;
  if constexpr (std::is_floating_point_v<T>) {
    if (fold == Fold::kSumOfSquares) return Folder<T, Fold::kSumOfSquares>::kKernels;
    if (fold == Fold::kSumOfMagnitudes) return Folder<T, Fold::kSumOfMagnitudes>::kKernels;
  }
  if constexpr (sizeof(T) >= 4) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, hwy::MakeUnsigned<T>, T>;
    if (fold == Fold::kSum) return Folder<Wrapping, Fold::kSum>::kKernels;
    if (fold == Fold::kProduct) return Folder<Wrapping, Fold::kProduct>::kKernels;
  }
  return Folder<T, Fold::kMin>::kKernels;
}

FoldKernels FindFoldKernels(Fold fold, DataType type) {
  if (type == kFloat32 || type == kFloat64) return (type == kFloat32 ? KernelsOf<float> : KernelsOf<double>)(fold);
  if (type == kInt64 || type == kUint64) return (type == kInt64 ? KernelsOf<int64_t> : KernelsOf<uint64_t>)(fold);
  return (type == kInt32 ? KernelsOf<int32_t> : type == kInt8 ? KernelsOf<int8_t> : KernelsOf<uint8_t>)(fold);
}

template <class T>
void Divide(void* sums, int64_t count, int64_t divisor) {
  T* x = static_cast<T*>(sums);
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>) {
    for (; i + kLanesOf<T> <= count; i += kLanesOf<T>) {
      hn::StoreU(hn::Div(hn::LoadU(kTagOf<T>, x + i), All<T>(divisor)), kTagOf<T>, x + i);
    }
  }
  for (; i < count; ++i) x[i] /= static_cast<T>(divisor);
}

void DivideSums(DataType type, void* sums, int64_t count, int64_t divisor) {
  if (type == kFloat32 || type == kFloat64)
    return (type == kFloat32 ? Divide<float> : Divide<double>)(sums, count, divisor);
  (type == kInt64 ? Divide<int64_t> : Divide<uint64_t>)(sums, count, divisor);
}

// A line that holds a NaN has that as its extreme.
template <class Vector>
HWY_INLINE auto Matches(Vector x, Vector wanted) {
  if constexpr (hwy::IsFloat<hn::TFromV<Vector>>()) return hn::Or(hn::Eq(x, wanted), hn::IsNaN(x));
  return hn::Eq(x, wanted);
}

template <class T>
void SearchRows(const void* source, int64_t rows, int64_t size, const void* wanted, bool backwards, int64_t* found) {
  const hn::ScalableTag<T> tag;
  const T* x = static_cast<const T*>(source);
  const int64_t last = size - kLanesOf<T>;
  for (int64_t row = 0; row < rows; ++row, x += size) {
    const auto extreme = All<T>(static_cast<const T*>(wanted)[row]);
    for (int64_t i = 0;; i = std::min(i + kLanesOf<T>, last)) {
      const int64_t start = backwards ? last - i : i;
      const auto matches = Matches(hn::LoadU(tag, x + start), extreme);
      if (hn::AllFalse(tag, matches) && i < last) continue;
      const int64_t lane = backwards ? hn::FindLastTrue(tag, matches) : hn::FindFirstTrue(tag, matches);
      found[row] = start + std::max<int64_t>(lane, 0);
      break;
    }
  }
}

// Goes against the direction of the search, so that the match to be found is the last one noted.
template <class T>
void SearchColumns(const void* source, int64_t rows, int64_t stride, int64_t columns, const void* wanted,
                   bool backwards, int64_t* found) {
  using Index = hwy::MakeSigned<T>;
  constexpr int64_t kStep = kLanesOf<T>;
  const hn::ScalableTag<T> tag;
  const hn::ScalableTag<Index> index_tag;
  const T* x = static_cast<const T*>(source);
  const T* extremes = static_cast<const T*>(wanted);
  if (columns < kStep) {
    for (int64_t i = 0; i < columns; ++i) {
      for (int64_t step = 0; step < rows; ++step) {
        found[i] = backwards ? rows - 1 - step : step;
        const T value = x[found[i] * stride + i];
        if (value == extremes[i] || std::isnan(value)) break;
      }
    }
    return;
  }
  HWY_ALIGN Index indices[Lines::kStripBytes / sizeof(T)];
  const int64_t last = columns - kStep;
  for (int64_t step = 0; step < rows; ++step) {
    const int64_t row = backwards ? step : rows - 1 - step;
    const auto index = All<Index>(row);
    for (int64_t i = 0; i < columns; i += kStep) {
      const int64_t column = std::min(i, last);
      const auto matches = Matches(hn::LoadU(tag, x + row * stride + column), hn::LoadU(tag, extremes + column));
      const auto before = step == 0 ? index : hn::Load(index_tag, indices + i);
      hn::Store(hn::IfThenElse(hn::RebindMask(index_tag, matches), index, before), index_tag, indices + i);
    }
  }
  for (int64_t i = 0; i < columns; i += kStep) {
    const auto index = hn::Load(index_tag, indices + i);
    int64_t* at = found + std::min(i, last);
    if constexpr (sizeof(T) == 8) {
      hn::StoreU(index, index_tag, at);
    } else {
      hn::StoreU(hn::PromoteLowerTo(kTagOf<int64_t>, index), kTagOf<int64_t>, at);
      hn::StoreU(hn::PromoteUpperTo(kTagOf<int64_t>, index), kTagOf<int64_t>, at + kStep / 2);
    }
  }
}

template <class T>
constexpr SearchKernels kSearchKernels = {SearchRows<T>, SearchColumns<T>};

SearchKernels FindSearchKernels(DataType type) {
  if (type == kFloat32 || type == kFloat64) return type == kFloat32 ? kSearchKernels<float> : kSearchKernels<double>;
  return ElementSize(type) == 4 ? kSearchKernels<int32_t> : kSearchKernels<int64_t>;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(FindFoldKernels);
HWY_EXPORT(DivideSums);
HWY_EXPORT(FindSearchKernels);

FoldKernels FindFoldKernels(Fold fold, DataType type) { return HWY_DYNAMIC_DISPATCH(FindFoldKernels)(fold, type); }

void DivideSums(DataType type, void* sums, int64_t count, int64_t divisor) {
  HWY_DYNAMIC_DISPATCH(DivideSums)(type, sums, count, divisor);
}

SearchKernels FindSearchKernels(DataType type) { return HWY_DYNAMIC_DISPATCH(FindSearchKernels)(type); }

}  // namespace frit::cpu
#endif
