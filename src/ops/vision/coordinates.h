#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define FRIT_HOST_DEVICE __host__ __device__
#else
#define FRIT_HOST_DEVICE
#endif

// Which pixels an operator reads for a fractional coordinate, and with what weights. The CPU's kernels and CUDA's both
// compile this, so it includes nothing of Frit's and calls no template of the standard library.
namespace frit {

// nvcc would fuse a plain product with the sum that reads it, which moves a coordinate across a tie.
template <class T>
FRIT_HOST_DEVICE T RoundedProduct(T a, T b) {
#ifdef __CUDA_ARCH__
  static_assert(sizeof(T) == sizeof(float));
  return __fmul_rn(a, b);
#else
  return a * b;
#endif
}

// Keeps NaN. `last` wins if it is negative, as for an empty axis.
template <class T>
FRIT_HOST_DEVICE T ClampToAxis(T x, T last) {
  if (x < 0) x = 0;
  return x > last ? last : x;
}

// The weight of a sample at `distance` in Keys' cubic convolution.
template <class T>
FRIT_HOST_DEVICE T CubicWeight(T distance, T a) {
  if (distance >= 2) return 0;
  if (distance >= 1) return a * (distance - 1) * (distance - 2) * (distance - 2);
  return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
}

// Where AffineGrid's position `index` lies in [-1, 1].
template <class T>
FRIT_HOST_DEVICE T UnitCoordinate(int64_t index, int64_t extent, bool align_corners) {
  const int64_t steps = align_corners && extent > 1 ? extent - 1 : extent;
  return static_cast<T>(2 * index + (align_corners ? 0 : 1)) / static_cast<T>(steps) - 1;
}

// How GridSample reads one axis.
struct GridRule {
  enum class Padding : uint8_t { kZeros, kBorder, kReflection };

  template <class T>
  struct Tap {
    int64_t index;  // Negative, with a weight of zero, if the tap reads nothing.
    T weight;
  };

  // From [-1, 1] to pixels.
  template <class T>
  FRIT_HOST_DEVICE T ToPixels(T x, int64_t extent) const {
    const auto size = static_cast<T>(extent);
    return align_corners ? RoundedProduct((x + 1) / 2, size - 1) : (RoundedProduct(x + 1, size) - 1) / 2;
  }

  // `found` has room for at least `taps`.
  template <class T, int kRoom>
  FRIT_HOST_DEVICE void Locate(T x, int64_t extent, Tap<T> (&found)[kRoom]) const {
    const auto last = static_cast<T>(extent - 1);
    const bool cubic = kRoom == 4 && taps == 4;
    // Cubic sampling pads each tap but not the point itself, as PyTorch does.
    if (!cubic) x = Pad(x, last);
    const T base = taps == 1 ? std::nearbyint(x) : std::floor(x);
    for (int t = 0; t < kRoom; ++t) {
      found[t] = {-1, 0};
      if (t >= taps) continue;
      const auto step = static_cast<T>(cubic ? t - 1 : t);
      T at = base + step;
      if (padding != Padding::kZeros) at = cubic ? Pad(at, last) : ClampToAxis(at, last);
      // A float32 may round a vast extent up.
      if (!(at >= 0 && at <= last && static_cast<int64_t>(at) < extent)) continue;
      const T distance = taps == 1 ? 0 : std::fabs(step - (x - base));
      found[t] = {static_cast<int64_t>(at), cubic ? CubicWeight<T>(distance, -0.75) : 1 - distance};
    }
  }

  // A reflection is exact in double, and its result fits T again.
  template <class T>
  FRIT_HOST_DEVICE T Pad(T x, T last) const {
    if (padding == Padding::kZeros || (x >= 0 && x <= last)) return x;
    if (padding == Padding::kReflection && last > 0) {
      const double margin = align_corners ? 0 : 0.5;
      x = static_cast<T>(std::fabs(std::remainder(x + margin, 2 * (last + 2 * margin))) - margin);
    }
    return ClampToAxis(x, last);
  }

  int taps = 2;  // 1 is nearest, 2 linear and 4 cubic.
  Padding padding = Padding::kZeros;
  bool align_corners = false;
};

// RoiAlign's attributes.
struct RoiRule {
  float scale = 1;
  int ratio = 0;
  bool half_pixel = false, maximum = false;
};

// The samples that RoiAlign takes along one axis of one bin.
template <class T>
struct BinSamples {
  // Two neighbours and the weight of the second.
  struct Pair {
    int64_t low, high;
    T fraction;
  };

  // `low` and `high` are the box's ends, as the operand has them.
  FRIT_HOST_DEVICE BinSamples(const RoiRule& rule, T low, T high, int64_t bin, int64_t bins, int64_t image_extent)
      : extent(image_extent) {
    const T shift = rule.half_pixel ? 0.5 : 0;
    const T origin = RoundedProduct<T>(low, rule.scale) - shift;
    const T length = RoundedProduct<T>(high, rule.scale) - shift - origin;
    size = (!rule.half_pixel && length < 1 ? 1 : length) / static_cast<T>(bins);
    start = origin + RoundedProduct(static_cast<T>(bin), size);
    // A box of absurd size still takes bounded time.
    const auto most = static_cast<T>(extent > 256 ? 4 * extent : 1024);
    count = rule.ratio > 0 ? rule.ratio : size > 0 ? static_cast<int64_t>(std::fmin(std::ceil(size), most)) : 0;
    while (first < count && !IsInside(first)) ++first;
    end = first;
    while (end < count && IsInside(end)) ++end;
  }

  FRIT_HOST_DEVICE T Coordinate(int64_t index) const {
    return start + (static_cast<T>(index) + T{0.5}) * size / static_cast<T>(count);
  }

  FRIT_HOST_DEVICE bool IsInside(int64_t index) const {
    const T x = Coordinate(index);
    return x >= -1 && x <= static_cast<T>(extent) && extent > 0;
  }

  FRIT_HOST_DEVICE bool all_inside() const { return count > 0 && end - first == count; }

  FRIT_HOST_DEVICE Pair Locate(int64_t index) const {
    const T x = ClampToAxis(Coordinate(index), static_cast<T>(extent - 1));
    const int64_t low = ClampToAxis(static_cast<int64_t>(x), extent - 1);
    return {low, ClampToAxis(low + 1, extent - 1), x - static_cast<T>(low)};
  }

  T start, size;
  int64_t extent, count;
  int64_t first = 0, end = 0;  // Of the samples inside the image. The others count as zero.
};

// How RoiAlign pools the samples of one bin. The standard's maximum is over the weighted corners of each sample.
template <class T>
struct BinPool {
  using Pair = typename BinSamples<T>::Pair;

  FRIT_HOST_DEVICE BinPool(const RoiRule& rule, const BinSamples<T>& ys, const BinSamples<T>& xs)
      : maximum(rule.maximum),
        initial(maximum && ys.all_inside() && xs.all_inside() ? -HUGE_VALF : 0),
        share(1 / std::fmax(static_cast<T>(ys.count) * static_cast<T>(xs.count), T{1})) {}

  // Adds a sample to `result`. `pixel(row, column)` reads the plane.
  template <class Pixel>
  FRIT_HOST_DEVICE T Add(T result, Pair y, Pair x, Pixel pixel) const {
    const T a = (1 - y.fraction) * (1 - x.fraction) * pixel(y.low, x.low);
    const T b = (1 - y.fraction) * x.fraction * pixel(y.low, x.high);
    const T c = y.fraction * (1 - x.fraction) * pixel(y.high, x.low);
    const T d = y.fraction * x.fraction * pixel(y.high, x.high);
    const auto larger = [](T p, T q) { return p < q ? q : p; };
    return maximum ? larger(result, larger(larger(larger(a, b), c), d)) : result + share * (a + b + c + d);
  }

  bool maximum;
  T initial, share;
};

}  // namespace frit
