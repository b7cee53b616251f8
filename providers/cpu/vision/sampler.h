#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "providers/cpu/vision/pixel_blender.h"

namespace frit::cpu {

// Finds the pixels round a point that has fractional coordinates.
struct Sampler {
  static constexpr size_t kMaxAxes = 5;
  using Point = std::array<double, kMaxAxes>;

  // The most samples that one point has.
  int64_t capacity() const { return static_cast<int64_t>(std::pow(rule.taps, extents.size())); }
  // Whether there are two axes, with extents that a float32 holds exactly.
  bool is_plane() const { return extents.size() == 2 && std::ranges::max(extents) <= 1 << 24; }

  // Writes the samples of the point that are inside the image, and returns how many there are.
  template <class T>
  int64_t Locate(const Point& point, Sample<T>* samples) const {
    samples[0] = {0, 1};
    int64_t count = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      Sample<double> along[4];
      rule.Locate(point[axis], extents[axis], along);
      const int64_t found =
          std::remove_if(along, along + rule.taps, [](Sample<double> tap) { return tap.index < 0; }) - along;
      for (int64_t t = found - 1; t >= 0; --t) {
        for (int64_t i = 0; i < count; ++i) {
          samples[t * count + i] = {samples[i].index * extents[axis] + along[t].index,
                                    static_cast<T>(samples[i].weight * along[t].weight)};
        }
      }
      count *= found;
    }
    return count;
  }

  Shape extents;
  GridRule rule;
};

inline StatusOr<Sampler> LinearSampler(const Shape& image) {
  if (image.size() > Sampler::kMaxAxes + 2) {
    return Unsupported("the input has more than ", Sampler::kMaxAxes, " spatial axes");
  }
  return Sampler{.extents = Shape(image.begin() + 2, image.end())};
}

// As a linear Sampler's Locate, for a point that has all four of its neighbours in the plane.
template <class Real, class T>
int64_t LocateInsidePlane(Real y, Real x, int64_t width, Sample<T>* samples) {
  const auto row = static_cast<int64_t>(y), column = static_cast<int64_t>(x);
  const auto down = static_cast<T>(y - static_cast<Real>(row)), right = static_cast<T>(x - static_cast<Real>(column));
  const int64_t corner = row * width + column;
  samples[0] = {corner, (1 - down) * (1 - right)};
  samples[1] = {corner + width, down * (1 - right)};
  samples[2] = {corner + 1, (1 - down) * right};
  samples[3] = {corner + width + 1, down * right};
  return 4;
}

}  // namespace frit::cpu
