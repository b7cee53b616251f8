#pragma once

#include <cstdint>
#include <vector>

// Fourier transforms of a few signals at a time. The signals lie side by side, one to a lane, so that a butterfly needs
// no shuffle and any length is vectorised alike. The arithmetic is in float64, where this takes about two thirds of the
// time of SciPy's FFT, and a third of that of Eigen's FFT in float32.
namespace frit::cpu {

// Value k of signal s is at [k * width + s] in both arrays.
struct SignalGroup {
  static constexpr int64_t kMostSignals = 4;
  // Whole vectors are read and written this far past the last value.
  static constexpr int64_t kSlack = 8;

  double* real;
  double* imaginary;
  int64_t width;
};

// Not std::complex, whose product calls a library function to look for infinities.
struct Complex {
  double real = 0, imaginary = 0;
};

// The forward transform of one length, in O(n log n) whatever its factors.
class Fft {
 public:
  // A real signal of even length is *folded*: read as half as many complex values, with its odd samples for imaginary
  // parts. If only the `bins` of one side are wanted, only those are then computed.
  Fft(int64_t length, bool is_real, int64_t bins);

  bool folds() const { return !unfolding_roots_.empty(); }
  // The complex values that a signal comes as.
  int64_t input_size() const { return length_; }

  // In doubles.
  int64_t BufferSize(int64_t width) const { return 4 * ArraySize(width); }
  // Where in a buffer the signals go.
  SignalGroup Input(double* buffer, int64_t width) const { return {buffer, buffer + ArraySize(width), width}; }
  // Returns where in that buffer the spectra are.
  SignalGroup Transform(SignalGroup values) const;
  // The inverse, without its scale. Only for complex values.
  SignalGroup TransformBack(const SignalGroup& values) const;

 private:
  int64_t ArraySize(int64_t width) const;
  void MixedRadix(SignalGroup& values, SignalGroup& spare) const;

  int64_t length_, bins_;
  int64_t size_;  // The length, or a power of two for a length with a large prime factor.
  std::vector<int64_t> radices_;
  std::vector<Complex> roots_, unfolding_roots_;
  // For Bluestein's algorithm, which writes the transform as a convolution.
  std::vector<Complex> chirp_, chirp_spectrum_;
};

}  // namespace frit::cpu
