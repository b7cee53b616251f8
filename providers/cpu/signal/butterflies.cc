#include "providers/cpu/signal/butterflies.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/signal/butterflies.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using DoubleTag = hn::CappedTag<double, SignalGroup::kSlack>;
using Doubles = hn::Vec<DoubleTag>;
constexpr DoubleTag kDoubles;
constexpr int64_t kDoubleLanes = hn::MaxLanes(kDoubles);

struct Values {
  Doubles real, imaginary;
};

HWY_INLINE Values Load(const SignalGroup& group, int64_t at) {
  return {hn::LoadU(kDoubles, group.real + at), hn::LoadU(kDoubles, group.imaginary + at)};
}
HWY_INLINE void Store(Values values, const SignalGroup& group, int64_t at) {
  hn::StoreU(values.real, kDoubles, group.real + at);
  hn::StoreU(values.imaginary, kDoubles, group.imaginary + at);
}
HWY_INLINE Values Broadcast(Complex value) {
  return {hn::Set(kDoubles, value.real), hn::Set(kDoubles, value.imaginary)};
}
HWY_INLINE Values Plus(Values a, Values b) { return {hn::Add(a.real, b.real), hn::Add(a.imaginary, b.imaginary)}; }
HWY_INLINE Values Minus(Values a, Values b) { return {hn::Sub(a.real, b.real), hn::Sub(a.imaginary, b.imaginary)}; }
// a + ib and a - ib.
HWY_INLINE Values PlusI(Values a, Values b) { return {hn::Sub(a.real, b.imaginary), hn::Add(a.imaginary, b.real)}; }
HWY_INLINE Values MinusI(Values a, Values b) { return {hn::Add(a.real, b.imaginary), hn::Sub(a.imaginary, b.real)}; }
HWY_INLINE Values Times(Values a, Values b) {
  return {hn::NegMulAdd(a.imaginary, b.imaginary, hn::Mul(a.real, b.real)),
          hn::MulAdd(a.real, b.imaginary, hn::Mul(a.imaginary, b.real))};
}
HWY_INLINE Values AddScaled(Values sum, double factor, Values a) {
  const Doubles scale = hn::Set(kDoubles, factor);
  return {hn::MulAdd(scale, a.real, sum.real), hn::MulAdd(scale, a.imaginary, sum.imaginary)};
}

// Covers `count` elements with whole vectors. The last steps back, and repeats some work. If even one is too many, it
// spills into what follows, so the caller must write its results in ascending order.
template <class Body>
HWY_INLINE HWY_FLATTEN void ForEachWholeVector(int64_t count, const Body& body) {
  const int64_t last = std::max<int64_t>(count - kDoubleLanes, 0);
  for (int64_t at = 0; at < count; at += kDoubleLanes) body(std::min(at, last));
}

// In each stage, a block of `stride` values shares its twiddle factors. In all signals together they are one run of
// elements. A butterfly reads the same block in each of `radix` parts, and writes that many consecutive blocks.
void Radix2(const FftStage& stage, const SignalGroup x, const SignalGroup y) {
  const int64_t width = x.width, run = stage.stride * width, blocks = std::ssize(stage.roots) / 2;
  for (int64_t block = 0; block < blocks; block += stage.stride) {
    const Values twiddle = Broadcast(stage.roots[block]);
    ForEachWholeVector(run, [&](int64_t q) HWY_ATTR {
      const Values a = Load(x, block * width + q), b = Load(x, (block + blocks) * width + q);
      Store(Plus(a, b), y, 2 * block * width + q);
      Store(Times(Minus(a, b), twiddle), y, 2 * block * width + run + q);
    });
  }
}

void Radix4(const FftStage& stage, const SignalGroup x, const SignalGroup y) {
  const int64_t width = x.width, stride = stage.stride, run = stride * width;
  const int64_t blocks = std::ssize(stage.roots) / 4, part = blocks * width;
  const Complex* roots = stage.roots.data();
  for (int64_t block = 0; block < blocks; block += stride) {
    const Values w1 = Broadcast(roots[block]), w2 = Broadcast(roots[2 * block]), w3 = Broadcast(roots[3 * block]);
    ForEachWholeVector(run, [&](int64_t q) HWY_ATTR {
      const int64_t from = block * width + q, to = 4 * block * width + q;
      const Values a = Load(x, from), c = Load(x, from + 2 * part);
      const Values even_sum = Plus(a, c), even_difference = Minus(a, c);
      const Values b = Load(x, from + part), d = Load(x, from + 3 * part);
      const Values odd_sum = Plus(b, d), odd_difference = Minus(b, d);
      Store(Plus(even_sum, odd_sum), y, to);
      if (block == 0) {  // All of the last stage, whose twiddle factors are 1.
        Store(MinusI(even_difference, odd_difference), y, to + run);
        Store(Minus(even_sum, odd_sum), y, to + 2 * run);
        return Store(PlusI(even_difference, odd_difference), y, to + 3 * run);
      }
      Store(Times(MinusI(even_difference, odd_difference), w1), y, to + run);
      Store(Times(Minus(even_sum, odd_sum), w2), y, to + 2 * run);
      Store(Times(PlusI(even_difference, odd_difference), w3), y, to + 3 * run);
    });
  }
}

// Results k and radix - k have the same cosines and opposite sines, so each pair takes the work of one. Zero stands for
// any radix; the others unroll.
template <int kRadix>
void OddRadix(const FftStage& stage, const SignalGroup x, const SignalGroup y) {
  constexpr int64_t kMostPairs = (kRadix != 0 ? kRadix : kLargestRadix) / 2;
  const int64_t radix = kRadix != 0 ? kRadix : stage.radix, pairs = radix / 2;
  const int64_t width = x.width, stride = stage.stride, run = stride * width;
  const int64_t blocks = std::ssize(stage.roots) / radix, part = blocks * width;
  const Complex* roots = stage.roots.data();
  for (int64_t block = 0; block < blocks; block += stride) {
    ForEachWholeVector(run, [&](int64_t q) HWY_ATTR {
      const int64_t from = block * width + q, to = radix * block * width + q;
      const Values first = Load(x, from);
      Values total = first, sums[kMostPairs], differences[kMostPairs], mirrored[kMostPairs];
#pragma GCC unroll 2
      for (int64_t j = 0; j < pairs; ++j) {
        const Values a = Load(x, from + (j + 1) * part), b = Load(x, from + (radix - 1 - j) * part);
        sums[j] = Plus(a, b);
        differences[j] = Minus(a, b);
        total = Plus(total, sums[j]);
      }
      Store(total, y, to);
#pragma GCC unroll 2
      for (int64_t k = 1; k <= pairs; ++k) {
        Values cosines = first, sines = Broadcast({});
#pragma GCC unroll 2
        for (int64_t j = 0, turn = k; j < pairs; ++j, turn += turn + k < radix ? k : k - radix) {
          cosines = AddScaled(cosines, roots[turn * blocks].real, sums[j]);
          sines = AddScaled(sines, roots[turn * blocks].imaginary, differences[j]);
        }
        Store(Times(PlusI(cosines, sines), Broadcast(roots[k * block])), y, to + k * run);
        mirrored[pairs - k] = MinusI(cosines, sines);
      }
#pragma GCC unroll 2
      for (int64_t j = 0; j < pairs; ++j) {
        const int64_t k = pairs + 1 + j;
        Store(Times(mirrored[j], Broadcast(roots[k * block])), y, to + k * run);
      }
    });
  }
}

void ApplyButterflies(const FftStage& stage, const SignalGroup& x, const SignalGroup& y) {
  switch (stage.radix) {
    case 2:
      return Radix2(stage, x, y);
    case 3:
      return OddRadix<3>(stage, x, y);
    case 4:
      return Radix4(stage, x, y);
    case 5:
      return OddRadix<5>(stage, x, y);
    default:
      return OddRadix<0>(stage, x, y);
  }
}

void MultiplyValues(Span<const Complex> factors, const SignalGroup x, const SignalGroup y) {
  for (int64_t k = 0; k < std::ssize(factors); ++k) {
    ForEachWholeVector(x.width, [&](int64_t q) HWY_ATTR {
      Store(Times(Load(x, k * x.width + q), Broadcast(factors[k])), y, k * x.width + q);
    });
  }
}

// The spectra of the even and the odd samples are the two symmetric parts of x. One more butterfly joins them, and
// gives the bins k and size - k, and their mirror images. Those are not in ascending order, so `d` must divide the
// width.
template <class D>
void UnfoldBy(D d, Span<const Complex> roots, int64_t size, bool is_two_sided, const SignalGroup x,
              const SignalGroup y) {
  const auto half = hn::Set(d, 0.5);
  const int64_t width = x.width, middle = size * width;
  for (int64_t q = 0; q < width; q += hn::MaxLanes(d)) {
    const auto store = [&](auto real, auto imaginary, int64_t at) HWY_ATTR {
      hn::StoreU(real, d, y.real + at + q);
      hn::StoreU(imaginary, d, y.imaginary + at + q);
    };
    int64_t own = 0;
    for (const Complex& root : roots) {
      const int64_t opposite = own == 0 ? 0 : middle - own;
      const auto a = hn::LoadU(d, x.real + own + q), b = hn::LoadU(d, x.imaginary + own + q);
      const auto c = hn::Mul(half, hn::LoadU(d, x.real + opposite + q));
      const auto e = hn::Mul(half, hn::LoadU(d, x.imaginary + opposite + q));
      const auto even_real = hn::MulAdd(half, a, c), even_imaginary = hn::MulSub(half, b, e);
      const auto odd_real = hn::MulAdd(half, b, e), odd_imaginary = hn::NegMulAdd(half, a, c);
      const auto cosine = hn::Set(d, root.real), sine = hn::Set(d, root.imaginary);
      const auto turned_real = hn::NegMulAdd(odd_imaginary, sine, hn::Mul(odd_real, cosine));
      const auto turned_imaginary = hn::MulAdd(odd_real, sine, hn::Mul(odd_imaginary, cosine));
      const auto sum_real = hn::Add(even_real, turned_real), sum_imaginary = hn::Add(even_imaginary, turned_imaginary);
      const auto rest_real = hn::Sub(even_real, turned_real);
      store(sum_real, sum_imaginary, own);
      store(rest_real, hn::Sub(turned_imaginary, even_imaginary), middle - own);
      if (is_two_sided && own > 0) {
        store(rest_real, hn::Sub(even_imaginary, turned_imaginary), middle + own);
        store(sum_real, hn::Neg(sum_imaginary), 2 * middle - own);
      }
      own += width;
    }
  }
}

HWY_FLATTEN void Unfold(Span<const Complex> roots, int64_t size, bool is_two_sided, const SignalGroup& x,
                        const SignalGroup& y) {
  if (x.width < SignalGroup::kMostSignals) return UnfoldBy(hn::CappedTag<double, 1>(), roots, size, is_two_sided, x, y);
  UnfoldBy(hn::CappedTag<double, SignalGroup::kMostSignals>(), roots, size, is_two_sided, x, y);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(ApplyButterflies);
HWY_EXPORT(MultiplyValues);
HWY_EXPORT(Unfold);

void ApplyButterflies(const FftStage& stage, const SignalGroup& x, const SignalGroup& y) {
  HWY_DYNAMIC_DISPATCH(ApplyButterflies)(stage, x, y);
}

void MultiplyValues(Span<const Complex> factors, const SignalGroup& x, const SignalGroup& y) {
  HWY_DYNAMIC_DISPATCH(MultiplyValues)(factors, x, y);
}

void Unfold(Span<const Complex> roots, int64_t size, bool is_two_sided, const SignalGroup& x, const SignalGroup& y) {
  HWY_DYNAMIC_DISPATCH(Unfold)(roots, size, is_two_sided, x, y);
}

}  // namespace frit::cpu
#endif
