#include "providers/cpu/signal/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "providers/cpu/signal/butterflies.h"

namespace frit::cpu {
namespace {

// Fours first: they fill the vectors soonest, where there are few signals.
std::vector<int64_t> Radices(int64_t n) {
  std::vector<int64_t> radices;
  for (; n > 0 && n % 4 == 0; n /= 4) radices.push_back(4);
  for (int64_t p = 2; p * p <= n; ++p) {
    for (; n % p == 0; n /= p) radices.push_back(p);
  }
  if (n > 1) radices.push_back(n);
  return radices;
}

// e^(-2 pi i k / n), exact on the axes.
Complex Root(int64_t k, int64_t n) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Complex root = {std::cos(angle), -std::sin(angle)};
  for (int64_t quarter = 4 * k / n; quarter > 0; --quarter) root = {root.imaginary, -root.real};
  return root;
}

// The inverse transform is the forward one with the two parts exchanged, before and after.
SignalGroup Exchanged(const SignalGroup& group) { return {group.imaginary, group.real, group.width}; }

}  // namespace

Fft::Fft(int64_t length, bool is_real, int64_t bins)
    : length_(is_real && length % 2 == 0 ? length / 2 : length),
      bins_(bins),
      size_(length_),
      radices_(Radices(length_)) {
  for (int64_t k = 0; k <= length_ / 2 && length_ < length; ++k) unfolding_roots_.push_back(Root(k, length));
  if (!radices_.empty() && radices_.back() > kLargestRadix) {
    size_ = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length_ - 1)));
    radices_ = Radices(size_);
  }
  for (int64_t k = 0; k < size_; ++k) roots_.push_back(Root(k, size_));
  if (size_ == length_) return;

  std::vector<double> buffer(BufferSize(1));
  SignalGroup values = Input(buffer.data(), 1), spare = Input(buffer.data() + 2 * ArraySize(1), 1);
  for (int64_t k = 0, square = 0; k < length_; square = (square + 2 * k + 1) % (2 * length_), ++k) {
    const Complex chirp = chirp_.emplace_back(Root(square, 2 * length_));
    values.real[k] = values.real[(size_ - k) % size_] = chirp.real / static_cast<double>(size_);
    values.imaginary[k] = values.imaginary[(size_ - k) % size_] = -chirp.imaginary / static_cast<double>(size_);
  }
  MixedRadix(values, spare);
  for (int64_t k = 0; k < size_; ++k) chirp_spectrum_.push_back({values.real[k], values.imaginary[k]});
}

// An odd number of cache lines, as arrays that are a power of two apart would compete for the same sets of the cache.
int64_t Fft::ArraySize(int64_t width) const {
  constexpr int64_t kLine = 8;
  return (CeilDiv(std::max(size_, bins_) * width + SignalGroup::kSlack, kLine) | 1) * kLine;
}

// Stockham's form, which needs no reordering: each stage reads one half of the buffer and writes the other.
void Fft::MixedRadix(SignalGroup& values, SignalGroup& spare) const {
  int64_t stride = 1;
  for (const int64_t radix : radices_) {
    ApplyButterflies({radix, stride, roots_}, values, spare);
    std::swap(values, spare);
    stride *= radix;
  }
}

SignalGroup Fft::Transform(SignalGroup values) const {
  const int64_t width = values.width;
  SignalGroup spare = Input(std::min(values.real, values.imaginary) + 2 * ArraySize(width), width);
  const auto multiply = [&](Span<const Complex> factors) {
    MultiplyValues(factors, values, spare);
    std::swap(values, spare);
  };
  if (chirp_.empty()) {
    MixedRadix(values, spare);
  } else {
    multiply(chirp_);
    for (double* part : {values.real, values.imaginary}) std::fill(part + length_ * width, part + size_ * width, 0.0);
    MixedRadix(values, spare);
    multiply(chirp_spectrum_);
    values = Exchanged(values);
    MixedRadix(values, spare);
    values = Exchanged(values);
    multiply(chirp_);
  }
  if (!folds()) return values;
  Unfold(unfolding_roots_, length_, /*is_two_sided=*/bins_ > length_ + 1, values, spare);
  return spare;
}

SignalGroup Fft::TransformBack(const SignalGroup& values) const { return Exchanged(Transform(Exchanged(values))); }

}  // namespace frit::cpu
