#include "src/quantize/ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace frit::quantize {
namespace {

constexpr int64_t kLevels = 256;

}  // namespace

void Range::Cover(Span<const float> values) {
  for (const float value : values) {
    if ((value < low || value > high) && std::isfinite(value)) (value < low ? low : high) = value;
  }
}

double SumOfSquares(Span<const float> values) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                               [](double x) { return std::isfinite(x) ? x * x : 0; });
}

int64_t Histogram::BinOf(double value) const {
  const double share = (value - extremes_.low) / (static_cast<double>(extremes_.high) - extremes_.low);
  return share > 0 ? static_cast<int64_t>(std::min<double>(share * kBins, kBins - 1)) : 0;
}

Range Histogram::RangeOf(int64_t begin, int64_t end) const {
  const auto edge = [&](int64_t bin) {
    return std::lerp(extremes_.low, extremes_.high, static_cast<float>(bin) / kBins);
  };
  return {std::min(edge(begin), 0.0F), std::max(edge(end), 0.0F)};
}

void Histogram::Add(Span<const float> values) {
  for (const float value : values) {
    if (std::isfinite(value)) ++(value == 0 ? zeros_ : counts_[BinOf(value)]);
  }
}

Range Histogram::ByPercentile(double percentile) const {
  const double tail = std::accumulate(counts_.begin(), counts_.end(), zeros_) * (100 - percentile) / 200;
  int64_t begin = 0, end = kBins;
  for (double left_out = counts_[begin]; left_out <= tail && begin + 1 < end;) left_out += counts_[++begin];
  for (double left_out = counts_[end - 1]; left_out <= tail && begin + 1 < end;) left_out += counts_[--end - 1];
  return RangeOf(begin, end);
}

// Between the counts, with the tails piled on the two ends, and what is left of them once each level has spread its
// share evenly over its bins that are not empty. The second has no tails, which is what clipping costs.
double Histogram::Divergence(int64_t begin, int64_t end) const {
  std::vector<double> piled(counts_.begin() + begin, counts_.begin() + end);
  const double inside = std::reduce(piled.begin(), piled.end());
  if (inside == 0) return std::numeric_limits<double>::infinity();
  piled.front() += std::reduce(counts_.begin(), counts_.begin() + begin);
  piled.back() += std::reduce(counts_.begin() + end, counts_.end());
  const double total = std::reduce(piled.begin(), piled.end());
  constexpr double kLeastCount = 1e-4;
  double divergence = 0;
  for (int64_t level = 0; level < kLevels; ++level) {
    const int64_t first = level * (end - begin) / kLevels, last = (level + 1) * (end - begin) / kLevels;
    const auto used = std::count_if(piled.begin() + first, piled.begin() + last, [](double n) { return n > 0; });
    const double share = std::reduce(counts_.begin() + begin + first, counts_.begin() + begin + last);
    for (int64_t bin = first; bin < last; ++bin) {
      if (piled[bin] == 0) continue;
      const double p = piled[bin] / total, q = std::max(share / static_cast<double>(used), kLeastCount) / inside;
      divergence += p * std::log(p / q);
    }
  }
  return divergence;
}

Range Histogram::ByEntropy() const {
  constexpr int kCandidates = 128;
  const double largest = std::max(-extremes_.low, extremes_.high);
  Range best = extremes_;
  double least = std::numeric_limits<double>::infinity();
  for (int candidate = kCandidates; candidate > 0; --candidate) {
    const double limit = largest * candidate / kCandidates;
    const int64_t begin = BinOf(-limit), end = BinOf(limit) + 1;
    if (end - begin < kLevels) break;
    if (const double divergence = Divergence(begin, end); divergence < least) {
      least = divergence;
      best = RangeOf(begin, end);
    }
  }
  return best;
}

}  // namespace frit::quantize
