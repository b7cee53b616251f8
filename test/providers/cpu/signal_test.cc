#include <cmath>
#include <complex>
#include <numbers>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

FRIT_SIMD_SUITE(Recurrent);
FRIT_SIMD_SUITE(Fourier);

Tensor SmallRandom(Shape shape, int seed) {
  std::vector<double> values = Random(shape, seed).ToDoubles();
  for (double& value : values) value /= 8;
  return Floats(std::move(shape), values);
}

struct Layer {
  std::string op;
  int64_t gates;
  std::string attributes;
};

const Layer kLayers[] = {{"LSTM", 4, ""},
                         {"LSTM", 4, ", clip = 0.5"},
                         {"GRU", 3, ""},
                         {"GRU", 3, ", linear_before_reset = 1"},
                         {"RNN", 1, ""}};

// Both directions, over three steps. The sequences have every length.
Network Build(const Layer& layer, int64_t batch, int64_t hidden, int threads, bool has_constant_weights = true) {
  const int64_t width = layer.gates * hidden;
  std::vector<double> lengths(batch);
  for (int64_t i = 0; i < batch; ++i) lengths[i] = static_cast<double>(3 - i % 4);
  Inputs inputs = {
      {"x", Random({3, batch, 5}, 1)}, {"n", Make(kInt32, {batch}, lengths)}, {"h", Random({2, batch, hidden}, 2)}};
  Inputs weights = {{"w", SmallRandom({2, width, 5}, 3)},
                    {"r", SmallRandom({2, width, hidden}, 4)},
                    {"b", SmallRandom({2, 2 * width}, 5)}};
  if (!has_constant_weights) inputs.merge(weights);
  return {StrCat("all, last = ", layer.op, R"(<direction = "bidirectional")", layer.attributes,
                 ">(x, w, r, b, n, h) y = Add(all, last)"),
          inputs,
          weights,
          {.threads = threads}};
}

TEST_P(Recurrent, MatchesFloat64) {
  for (const Layer& layer : kLayers) {
    EXPECT_TRUE(Build(layer, 1, 43, 1).MatchesFloat64(1e-5));
    EXPECT_TRUE(Build(layer, 2, 32, 2).MatchesFloat64(1e-5));
    EXPECT_TRUE(Build(layer, 8, 19, 2, /*has_constant_weights=*/false).MatchesFloat64(1e-5));
  }
}

TEST_P(Recurrent, ThreadsShareSequencesOrHiddenUnitsWithoutChangingABit) {
  for (const Layer& layer : {kLayers[0], kLayers[1], kLayers[2], kLayers[3]}) {
    const int64_t hidden = layer.gates == 4 ? 107 : 141;
    EXPECT_EQ(Build(layer, 7, hidden, 6).Run(), Build(layer, 7, hidden, 1).Run()) << layer.op << layer.attributes;
  }
  EXPECT_EQ(Build(kLayers[0], 3, 171, 4).Run(), Build(kLayers[0], 3, 171, 1).Run());
  EXPECT_EQ(Build(kLayers[1], 1, 192, 4).Run(), Build(kLayers[1], 1, 192, 1).Run());
}

// Constant weights may have a product of their own. Both are exact, for the largest levels too.
TEST_P(Recurrent, QuantizedWeightsGiveTheSameBitsWhetherConstantOrFed) {
  for (const auto& [dtype, hidden, batch] : {std::tuple{kInt8, 37, 1}, {kUint8, 150, 9}}) {
    const int64_t low = dtype == kInt8 ? -128 : 0;
    Inputs inputs = {{"x", Random({2, batch, 5}, 1)}, {"h", Random({1, batch, hidden}, 2)}};
    const Inputs weights = {{"w", RandomInts({1, 5, 4 * hidden}, low, low + 255, 3, dtype)},
                            {"r", RandomInts({1, hidden, 4 * hidden}, low, low + 255, 4, dtype)},
                            {"s", Floats({1, 4 * hidden}, std::vector<double>(size_t{4} * hidden, 0.01))},
                            {"z", RandomInts({1, 4 * hidden}, low + 100, low + 150, 5, dtype)}};
    constexpr std::string_view kNode = "y = com.microsoft.DynamicQuantizeLSTM(x, w, r, , , h, , , s, z, s, z)";
    const Tensor with_constants = Network(kNode, inputs, weights, {.threads = 3}).Run();
    inputs.insert(weights.begin(), weights.end());
    EXPECT_EQ(with_constants, Network(kNode, inputs, {}, {.threads = 1}).Run());
  }
}

using Signal = std::vector<std::complex<double>>;

// Appends the first `bins` of the transform, by its definition.
void AppendSpectrum(const Signal& x, int64_t bins, bool inverse, std::vector<double>& spectrum) {
  const int64_t n = std::ssize(x);
  Signal roots(n);
  for (int64_t k = 0; k < n; ++k)
    roots[k] = std::polar(inverse ? 1.0 / n : 1.0, (inverse ? 2 : -2) * std::numbers::pi * k / n);
  for (int64_t bin = 0; bin < bins; ++bin) {
    std::complex<double> sum;
    for (int64_t k = 0; k < n; ++k) sum += x[k] * roots[bin * k % n];
    spectrum.insert(spectrum.end(), {sum.real(), sum.imag()});
  }
}

TEST_P(Fourier, DftOfAnyLengthMatchesItsDefinition) {
  // Each radix, and Bluestein's algorithm with and without folding. The counts leave groups of each width.
  for (const auto& [length, count] :
       {std::pair{1, 1}, {2, 5}, {32, 7}, {64, 1}, {45, 6}, {154, 5}, {67, 5}, {134, 6}}) {
    for (const int parts : {1, 2}) {
      const Inputs inputs = {{"x", Random({count, length, parts}, length)}};
      const std::vector<double> x = inputs.at("x").tensor().ToDoubles();
      for (const bool inverse : {false, true}) {
        std::vector<double> expected;
        for (const double* at = x.data(); at != x.data() + x.size();) {
          Signal signal;
          for (int k = 0; k < length; ++k, at += parts) signal.emplace_back(at[0], parts == 2 ? at[1] : 0);
          AppendSpectrum(signal, length, inverse, expected);
        }
        const std::string model = SingleNodeModel(StrCat("y = DFT<inverse = ", inverse ? 1 : 0, ">(x)"), inputs);
        EXPECT_TRUE(Close(Outputs(model, inputs)[0], Floats({count, length, 2}, expected), 3e-7, 1e-9)) << model;
      }
    }
  }
}

TEST_P(Fourier, StftWindowsItsFrames) {
  for (const int64_t length : {42, 15}) {
    const Inputs inputs = {{"x", Random({2, length + 14, 1}, 1)}, {"step", Ints({}, {7})}, {"w", Random({length}, 2)}};
    const std::vector<double> x = inputs.at("x").tensor().ToDoubles(), w = inputs.at("w").tensor().ToDoubles();
    std::vector<double> expected;
    for (int64_t frame = 0; frame < 6; ++frame) {
      Signal signal;
      for (int64_t k = 0; k < length; ++k) signal.emplace_back(w[k] * x[frame / 3 * (length + 14) + frame % 3 * 7 + k]);
      AppendSpectrum(signal, length / 2 + 1, false, expected);
    }
    EXPECT_TRUE(Close(Outputs(SingleNodeModel("y = STFT(x, step, w)", inputs), inputs)[0],
                      Floats({2, 3, length / 2 + 1, 2}, expected), 3e-7, 1e-9));
  }
}

TEST_P(Fourier, AOneSidedSpectrumGivesItsSignalBackOnAnyAxis) {
  for (const int64_t axis : {1, 2}) {
    const Inputs inputs = {{"x", Random({1, 22, 22, 1}, 1)}};
    const std::string text = StrCat("g (float[1, 22, 22, 1] x) => (y) <int64 a = {", axis, R"(}> {
        z = DFT<onesided = 1>(x, , a)  y = DFT<onesided = 1, inverse = 1>(z, , a) })");
    EXPECT_TRUE(Close(Outputs(text, inputs)[0], inputs.at("x").tensor()));
  }
}

}  // namespace
}  // namespace frit::test
