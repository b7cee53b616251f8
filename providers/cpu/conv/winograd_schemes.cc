#include "providers/cpu/conv/winograd_schemes.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/winograd_schemes.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// The schemes are Toom and Cook's: a filter is a polynomial, and its points are its values at 0, at some pairs +a and
// -a, and at infinity, in that order. The two of a pair share the sums of the even and of the odd terms.
template <int Points>
struct Roots {
  static constexpr int kPairs = Points / 2 - 1;
  // Roots that lie evenly round 1 round least. These have short products, so the pixels' constants are exact.
  static constexpr std::array<double, 3> kValues =
      Points == 6 ? std::array{0.625, 1.5, 0.0} : std::array{1.0, 2.0, 0.5};

  // The product of (z - a^2) over the pairs other than `left_out`, from the constant term up.
  static constexpr std::array<double, 4> Product(int left_out) {
    std::array<double, 4> terms = {1};
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int k = 3; k >= 0 && pair != left_out; --k)
        terms[k] = (k > 0 ? terms[k - 1] : 0) - Power(pair, 2) * terms[k];
    }
    return terms;
  }

  static constexpr double Power(int pair, int exponent) {
    return exponent == 0 ? 1 : kValues[pair] * Power(pair, exponent - 1);
  }

  // The product of a root's distances from the others.
  static constexpr double Divisor(int pair) {
    double value = 0;
    for (int k = 0; k < kPairs; ++k) value += Product(pair)[k] * Power(pair, 2 * k);
    return 2 * Power(pair, 2) * value;
  }

  // The transforms' constants, by pair and power.
  using Table = std::array<std::array<float, 5>, 4>;
  static constexpr Table Tabulate(double (*entry)(int pair, int k), int pairs) {
    Table table = {};
    for (int i = 0; i < 5 * pairs; ++i) table[i / 5][i % 5] = static_cast<float>(entry(i / 5, i % 5));
    return table;
  }
};

template <int Points, class R = Roots<Points>>
constexpr auto kProducts = R::Tabulate([](int pair, int k) { return k < 4 ? R::Product(pair)[k] : 0; }, R::kPairs + 1);
template <int Points, class R = Roots<Points>>
constexpr auto kPowers = R::Tabulate(R::Power, R::kPairs);
template <int Points, class R = Roots<Points>>
constexpr auto kFilterFactors =
    R::Tabulate([](int pair, int k) { return R::Power(pair, k) / R::Divisor(pair); }, R::kPairs);

// Every other value, weighted by a polynomial whose leading term is 1.
template <int Degree>
HWY_INLINE Floats Alternate(const std::array<float, 5>& terms, const Floats* values) {
  Floats sum = values[2 * Degree];
#pragma GCC unroll 4
  for (int k = 0; k < Degree; ++k) sum = hn::MulAdd(values[2 * k], Splat(terms[k]), sum);
  return sum;
}

template <int Points>
HWY_INLINE void TransformPixels(const Floats* pixels, Floats* points) {
  constexpr int kPairs = Roots<Points>::kPairs;
  points[0] = Alternate<kPairs>(kProducts<Points>[kPairs], pixels);
  points[Points - 1] = Alternate<kPairs>(kProducts<Points>[kPairs], pixels + 1);
#pragma GCC unroll 4
  for (int pair = 0; pair < kPairs; ++pair) {
    const Floats even = Alternate<kPairs - 1>(kProducts<Points>[pair], pixels + 2);
    const Floats odd = Alternate<kPairs - 1>(kProducts<Points>[pair], pixels + 1);
    points[2 * pair + 1] = hn::MulAdd(odd, Splat(kPowers<Points>[pair][1]), even);
    points[2 * pair + 2] = hn::NegMulAdd(odd, Splat(kPowers<Points>[pair][1]), even);
  }
}

template <int Points, int Taps>
HWY_INLINE void TransformFilter(const Floats* taps, Floats* points) {
  constexpr int kPairs = Roots<Points>::kPairs;
  points[0] = hn::Mul(taps[0], Splat(1 / kProducts<Points>[kPairs][0]));
  points[Points - 1] = taps[Taps - 1];
#pragma GCC unroll 4
  for (int pair = 0; pair < kPairs; ++pair) {
    Floats halves[2];
#pragma GCC unroll 8
    for (int k = 0; k < Taps; ++k) {
      const Floats factor = Splat(kFilterFactors<Points>[pair][k]);
      halves[k % 2] = k < 2 ? hn::Mul(taps[k], factor) : hn::MulAdd(taps[k], factor, halves[k % 2]);
    }
    points[2 * pair + 1] = hn::Add(halves[0], halves[1]);
    points[2 * pair + 2] = hn::Sub(halves[0], halves[1]);
  }
}

template <int Points, int Results>
HWY_INLINE void TransformProducts(const Floats* products, Floats* results) {
  results[0] = products[0];
  results[Results - 1] = products[Points - 1];
#pragma GCC unroll 4
  for (int pair = 0; pair < Roots<Points>::kPairs; ++pair) {
    const Floats halves[2] = {hn::Add(products[2 * pair + 1], products[2 * pair + 2]),
                              hn::Sub(products[2 * pair + 1], products[2 * pair + 2])};
    results[0] = hn::Add(results[0], halves[0]);
#pragma GCC unroll 8
    for (int k = 1; k < Results; ++k) {
      const Floats factor = Splat(kPowers<Points>[pair][k]);
      results[k] =
          pair == 0 && k < Results - 1 ? hn::Mul(halves[k % 2], factor) : hn::MulAdd(halves[k % 2], factor, results[k]);
    }
  }
}

HWY_INLINE void Keep(const Floats* values, Floats* same) { same[0] = values[0]; }

HWY_INLINE void EnlargeFilter(const Floats* small, Floats* points) {
  const Floats taps[] = {hn::Neg(small[0]), hn::Sub(small[1], small[2]), small[3]};
  TransformFilter<6, 3>(taps, points);
}

// Three taps at stride two are two filters at stride one. The outer taps meet the even pixels, by F(Results, 2). The
// middle one meets the odd pixels, each of which is a further point.
template <int Results>
HWY_INLINE void TransformStridedPixels(const Floats* pixels, Floats* points) {
  Floats even[Results + 1];
#pragma GCC unroll 8
  for (int k = 0; k <= Results; ++k) even[k] = pixels[2 * k];
  TransformPixels<Results + 1>(even, points);
#pragma GCC unroll 8
  for (int k = 0; k < Results; ++k) points[Results + 1 + k] = pixels[2 * k + 1];
}

template <int Results>
HWY_INLINE void TransformStridedFilter(const Floats* taps, Floats* points) {
  const Floats outer[] = {taps[0], taps[2]};
  TransformFilter<Results + 1, 2>(outer, points);
  points[Results + 1] = taps[1];
}

template <int Results>
HWY_INLINE void TransformStridedProducts(const Floats* products, Floats* results) {
  TransformProducts<Results + 1, Results>(products, results);
#pragma GCC unroll 8
  for (int k = 0; k < Results; ++k) results[k] = hn::Add(results[k], products[Results + 1 + k]);
}

template <int Inputs, int Outputs, void (*Transform)(const Floats*, Floats*)>
void RunSweep(const Sweep& sweep) {
  const float* sources[Inputs];
#pragma GCC unroll 16
  for (int i = 0; i < Inputs; ++i) sources[i] = sweep.sources[i];
  const int64_t stride = sweep.target_stride;
  const int64_t last = sweep.count - kLanes;
  for (int64_t repeat = 0; repeat < sweep.repeats; ++repeat) {
    const int64_t offset = repeat * sweep.source_step;
    float* target = sweep.target + repeat * sweep.target_step;
    // The last vector overlaps its neighbour.
    for (int64_t next = 0; next < last + kLanes; next += kLanes) {
      const int64_t at = std::min(next, last);
      Floats inputs[Inputs];
      Floats outputs[Outputs];
#pragma GCC unroll 16
      for (int i = 0; i < Inputs; ++i) inputs[i] = hn::LoadU(kFloats, sources[i] + (offset + at));
      Transform(inputs, outputs);
#pragma GCC unroll 16
      for (int i = 0; i < Outputs; ++i) hn::StoreU(outputs[i], kFloats, target + at + i * stride);
    }
  }
}

template <int Inputs, int Outputs, void (*Transform)(const Floats*, Floats*)>
void RunRowSweep(const RowSweep& sweep) {
  const auto [terms, rows, columns, column_step, target, stride, count] = sweep;
  for (int64_t at = 0; at < count; at += kLanes) {
    Floats inputs[Inputs];
    Floats outputs[Outputs];
#pragma GCC unroll 8
    for (Floats& input : inputs) input = Splat(0);
#pragma GCC unroll 8
    for (int i = 0; i < kMostSchemeTaps; ++i) {
      if (i == rows) break;
#pragma GCC unroll 8
      for (int j = 0; j < Inputs; ++j) {
        if (j == columns) break;
        inputs[j] =
            hn::MulAdd(hn::LoadU(kFloats, terms[i].taps + j * column_step + at), Splat(terms[i].weight), inputs[j]);
      }
    }
    Transform(inputs, outputs);
#pragma GCC unroll 16
    for (int i = 0; i < Outputs; ++i) hn::StoreU(outputs[i], kFloats, target + at + i * stride);
  }
}

template <int Results, int Taps, int Points = Results + Taps - 1>
constexpr WinogradScheme kScheme = {.results = Results,
                                    .taps = Taps,
                                    .stride = 1,
                                    .points = Points,
                                    .filter_points = Points,
                                    .transform_pixels = RunSweep<Points, Points, TransformPixels<Points>>,
                                    .transform_filter = RunSweep<Taps, Points, TransformFilter<Points, Taps>>,
                                    .transform_products = RunSweep<Points, Results, TransformProducts<Points, Results>>,
                                    .transform_filter_row = RunRowSweep<Taps, Points, TransformFilter<Points, Taps>>};

template <int Results, int Points = 2 * Results + 1>
constexpr WinogradScheme kStrided = {
    .results = Results,
    .taps = 3,
    .stride = 2,
    .points = Points,
    .filter_points = Results + 2,
    .transform_pixels = RunSweep<Points, Points, TransformStridedPixels<Results>>,
    .transform_filter = RunSweep<3, Results + 2, TransformStridedFilter<Results>>,
    .transform_products = RunSweep<Points, Results, TransformStridedProducts<Results>>,
    .transform_filter_row = RunRowSweep<3, Results + 2, TransformStridedFilter<Results>>};

const WinogradSchemes& DescribeSchemes() {
  static constexpr WinogradScheme::Transform kCopy = RunSweep<1, 1, Keep>;
  static constexpr WinogradScheme kNesting[] = {{1, 1, 1, 1, 1, kCopy, kCopy, kCopy, RunRowSweep<1, 1, Keep>},
                                                kScheme<3, 2>,
                                                kScheme<2, 3>,
                                                kScheme<5, 2>,
                                                kScheme<4, 3>,
                                                kScheme<3, 4>,
                                                kScheme<2, 5>,
                                                kStrided<3>,
                                                kStrided<5>};
  static constexpr WinogradScheme kLone[] = {kScheme<5, 4>, kScheme<4, 5>};
  static constexpr WinogradSchemes kSchemes = {
      .small = kScheme<2, 3>,
      .enlarged = {4, 3, 1, 6, 6, kScheme<4, 3>.transform_pixels, RunSweep<4, 6, EnlargeFilter>,
                   kScheme<4, 3>.transform_products, RunRowSweep<4, 6, EnlargeFilter>},
      .nesting = kNesting,
      .lone = kLone};
  return kSchemes;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(DescribeSchemes);

const WinogradSchemes& Schemes() { return HWY_DYNAMIC_DISPATCH(DescribeSchemes)(); }

}  // namespace frit::cpu
#endif
