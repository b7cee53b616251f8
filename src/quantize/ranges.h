#pragma once

#include <cstdint>
#include <vector>

#include "src/base/tensor.h"

// Choosing the interval that an activation's levels cover. Infinities and NaN are passed over.
namespace frit::quantize {

// It always holds zero, which padding needs to be exact.
struct Range {
  void Cover(Span<const float> values);
  double step() const { return (double{high} - low) / 255; }

  float low = 0, high = 0;
};

double SumOfSquares(Span<const float> values);

class Histogram {
 public:
  explicit Histogram(Range extremes) : extremes_(extremes) {}

  void Add(Span<const float> values);
  // Leaves out at most 100 - `percentile` in a hundred values, half of them at either end.
  Range ByPercentile(double percentile) const;
  // The range whose levels lose the least information, by Kullback-Leibler divergence.
  Range ByEntropy() const;

 private:
  static constexpr int64_t kBins = 2048;

  int64_t BinOf(double value) const;
  Range RangeOf(int64_t begin, int64_t end) const;
  double Divergence(int64_t begin, int64_t end) const;

  Range extremes_;
  std::vector<double> counts_ = std::vector<double>(kBins);
  double zeros_ = 0;  // Apart, since every range has them exactly, and after a Relu they would outweigh the rest.
};

}  // namespace frit::quantize
