#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

constexpr double kPi = std::numbers::pi;

// As both of PyTorch's exporters write it.
constexpr std::string_view kAtan2 = R"(slope = Div(im, re) a = Atan(slope) up = Add(a, pi) down = Sub(a, pi)
    above = Greater(im, zero) turned = Where(above, up, down) left = Less(re, zero) y = Where(left, turned, a))";
constexpr std::string_view kGathered = "re = Gather<axis = -1>(z, i0) im = Gather<axis = -1>(z, i1)";

// `x` is [1, length, 1], and `nodes` make `y` of it.
std::vector<double> Phases(const std::vector<double>& signal, std::string_view nodes, SessionOptions options = {}) {
  const std::string text = StrCat("g (float[B, N, 1] x) => (y) <int64 length = {", signal.size(), R"(},
      int64 i0 = {0}, int64 i1 = {1}, int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] v2 = {2}, int64[1] last = {-1},
      float zero = {0}, float pi = {3.1415927}, double wide_pi = {3.14159265358979}> { )",
                                  nodes, " }");
  return Outputs(text, {{"x", Floats({1, std::ssize(signal), 1}, signal)}}, std::move(options))[0].ToDoubles();
}

// Its first bin and its Nyquist bin are negative.
std::vector<double> Signal(int64_t length) {
  std::vector<double> signal = Random({length}, 3).ToDoubles();
  for (int64_t i = 0; i < length; i += 2) signal[i] -= 5;
  return signal;
}

void ExpectPyTorchsPhases(int64_t length, std::string_view nodes) {
  const std::vector<double> signal = Signal(length);
  SessionOptions plain = Unfused();
  for (const std::string_view name : PassNames()) plain.passes.disabled.emplace(name);
  for (const SessionOptions& options : {SessionOptions(), plain}) {
    const std::vector<double> phases = Phases(signal, nodes, options);
    for (int64_t bin = 0; bin <= length / 2; ++bin) {
      double real = 0, imaginary = 0;
      for (int64_t i = 0; i < length; ++i) {
        const double angle = -2 * kPi * static_cast<double>(bin * i) / static_cast<double>(length);
        real += signal[i] * std::cos(angle);
        imaginary += signal[i] * std::sin(angle);
      }
      const bool is_real = bin == 0 || 2 * bin == length;
      EXPECT_NEAR(phases[bin], is_real ? kPi : std::atan2(imaginary, real), 1e-4) << "bin " << bin << " of " << nodes;
    }
  }
}

TEST(SpectrumPhase, TheRealBinsOfEachKindOfTransformGetPlusPi) {
  // Radix 2, mixed radices, an odd length, and Bluestein's algorithm.
  for (const int64_t length : {16, 20, 30, 15, 134}) {
    for (const char* transform : {"z = STFT(x, length, , length) ", "z = DFT<onesided = 1>(x) ", "z = DFT(x) "}) {
      ExpectPyTorchsPhases(length, StrCat(transform, kGathered, " ", kAtan2));
    }
  }
}

TEST(SpectrumPhase, ThePartsMayBeTakenInAnyWay) {
  for (const char* parts : {
           "t = Transpose<perm = [0, 2, 1, 3]>(s) re = Gather<axis = 3>(t, i0) im = Gather<axis = 3>(t, i1)",
           "t = Transpose<perm = [3, 0, 2, 1]>(s) re = Gather(t, i0) im = Gather(t, i1)",
           "r = Slice(s, v0, v1, last) i = Slice(s, v1, v2, last) re = Squeeze(r, last) im = Squeeze(i, last)",
           "q = Squeeze(s, v0) n = Div(q, pi) re, im = Split<axis = -1, num_outputs = 2>(n)",
       }) {
    ExpectPyTorchsPhases(20, StrCat("s = STFT(x, length, , length) ", parts, " ", kAtan2));
  }
}

TEST(SpectrumPhase, TheChoiceMayBeWrittenInAnyWay) {
  ExpectPyTorchsPhases(20, StrCat("z = DFT(x) ", kGathered, R"( again = Gather<axis = 2>(z, i1)
      p = CastLike(wide_pi, x) slope = Div(im, re) a = Atan(slope) up = Add(p, a) down = Sub(a, p)
      below = GreaterOrEqual(zero, again) turned = Where(below, down, up) left = Greater(zero, re)
      phase = Where(left, turned, a) nan = IsNaN(phase) y = Where(nan, zero, phase))"));
}

TEST(SpectrumPhase, AnyOtherAtan2KeepsTheGraphsValue) {
  const std::string complex = "im0 = Mul(x, zero) c = Concat<axis = 2>(x, im0) ";
  for (const std::string& parts : {
           StrCat(complex, "z = Identity(c) ", kGathered),
           StrCat(complex, "z = DFT(c) ", kGathered),
           std::string("z = DFT(x) re = Gather<axis = 2>(z, i0) i = Gather<axis = 2>(z, i1) im = Neg(i)"),
           std::string("z = DFT(x) d = Add(x, x) w = DFT(d) re = Gather<axis = 2>(z, i0) im = Gather<axis = 2>(w, i1)"),
       }) {
    EXPECT_NEAR(Phases(Signal(16), StrCat(parts, " ", kAtan2))[0], -kPi, 1e-6) << parts;
  }
}

}  // namespace
}  // namespace frit::test
