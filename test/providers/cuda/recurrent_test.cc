#include <gmock/gmock.h>

#include "test/providers/cuda/harness/backends.h"
#include "test/support/float64_oracle.h"

namespace frit::test {
namespace {

struct Layer {
  int64_t gates = 4, directions = 2;
  bool batch_first = false;
  DataType dtype = kFloat32;
  int64_t steps = 4, features = 6, hidden = 5;

  Inputs Operands() const {
    constexpr int64_t kBatch = 3;
    const auto small = [&](const Shape& shape, int seed) {
      std::vector<double> values = Random(shape, seed).ToDoubles();
      for (double& value : values) value /= 3;
      return Make(dtype, shape, values);
    };
    const Shape state = batch_first ? Shape{kBatch, directions, hidden} : Shape{directions, kBatch, hidden};
    return {{"x", Random(batch_first ? Shape{kBatch, steps, features} : Shape{steps, kBatch, features}, 1, dtype)},
            {"w", small({directions, gates * hidden, features}, 2)},
            {"r", small({directions, gates * hidden, hidden}, 3)},
            {"b", small({directions, 2 * gates * hidden}, 4)},
            {"lengths", Make(kInt32, {kBatch}, {steps * 0.5, 0, steps * 0.75})},
            {"h0", small(state, 5)},
            {"c0", small(state, 6)},
            {"p", small({directions, 3 * hidden}, 7)}};
  }
};

TEST_P(Cuda, RecurrentLayersTakeEveryDirectionLayoutAndType) {
  for (const DataType dtype : kRealTypeList) {
    for (const std::string_view direction : {"forward", "reverse", "bidirectional"}) {
      for (const bool batch_first : {false, true}) {
        const auto operands = [&](int64_t gates) {
          return Layer{gates, direction == "bidirectional" ? 2 : 1, batch_first, dtype}.Operands();
        };
        const std::string common = StrCat("<direction = \"", direction, "\", layout = ", batch_first ? 1 : 0);
        ExpectSameAsCpu(StrCat("y, h = RNN", common, ">(x, w, r, b, lengths, h0)"), operands(1), "y, h");
        ExpectSameAsCpu(StrCat("y, h = GRU", common, ">(x, w, r, b, lengths, h0) z = GRU", common,
                               ", linear_before_reset = 1>(x, w, r, b, \"\", h0)"),
                        operands(3), "y, h, z");
        ExpectSameAsCpu(
            StrCat("y, h, c = LSTM", common, ">(x, w, r, b, lengths, h0, c0, p) z, last = LSTM", common, ">(x, w, r)"),
            operands(4), "y, h, c, last");
      }
    }
  }
}

TEST_P(Cuda, RecurrentLayersTakeEveryActivationAndAClip) {
  const std::string common = R"(<direction = "bidirectional", clip = 0.9, activation_alpha = [0.3, 0.6, 0.1],
                                 activation_beta = [0.4, 0.7], activations = )";
  ExpectSameAsCpu(StrCat("y, h, c = LSTM", common, R"(["HardSigmoid", "ScaledTanh", "Softsign", "Sigmoid", "Elu",
                         "Softplus"], input_forget = 1>(x, w, r, b, lengths, h0, c0, p))"),
                  Layer().Operands(), "y, h, c");
  ExpectSameAsCpu(StrCat("y = GRU", common, R"(["Affine", "LeakyRelu", "ThresholdedRelu", "Tanh"]>(x, w, r, b))"),
                  Layer{.gates = 3}.Operands());
  ExpectSameAsCpu(StrCat("y = RNN", common, R"(["Relu", "Sigmoid"]>(x, w, r, b))"), Layer{.gates = 1}.Operands());
}

TEST_P(Cuda, RecurrentLayersTakeNoStepsOrNoFeatures) {
  for (const Layer& layer : {Layer{.steps = 0}, Layer{.features = 0}}) {
    ExpectSameAsCpu("y, h, c = LSTM<direction = \"bidirectional\">(x, w, r, b, \"\", h0, c0)", layer.Operands(),
                    "y, h, c");
  }
}

TEST_P(Cuda, ARecurrentLayerReplaysWithOtherLengthsAndRefusesBadOnes) {
  Inputs inputs = Layer{.gates = 3}.Operands();
  const std::string model = ModelOf("y = GRU<direction = \"bidirectional\">(x, w, r, b, lengths)", inputs);
  const auto session = Check(Load(model, Options()));
  for (const double length : {4, 5, 0, 1, -1, 2, 3}) {
    inputs["lengths"] = Make(kInt32, {3}, {2, length, 1});
    const auto actual = Evaluate(*session, inputs);
    if (length < 0 || length > 4) {
      EXPECT_THAT(actual.status().message(),
                  testing::HasSubstr(StrCat("a sequence length is ", length, ", but must be between 0 and 4")));
    } else {
      EXPECT_TRUE(Close(Check(actual)[0].tensor(), Outputs(model, inputs)[0], 1e-5, 1e-5)) << length;
    }
  }
}

TEST_P(Cuda, DynamicQuantizeLstmQuantisesAsTheCpu) {
  constexpr std::string_view kNode = R"(y = com.microsoft.DynamicQuantizeLSTM<direction = "bidirectional">(
    x, w, r, b, lengths, h0, c0, p, ws, wz, rs, rz))";
  Inputs fed = Layer().Operands();
  // The last step is after every sequence's end, and must not widen the range.
  std::vector<double> x = fed["x"].tensor().ToDoubles();
  x.back() = 100;
  fed["x"] = Floats(fed["x"].tensor().shape(), x);
  fed["ws"] = Floats({2}, {0.003, 0.005});
  fed["wz"] = Make(kInt8, {2}, {0, 3});
  std::vector<double> scales(40);
  for (size_t i = 0; i < scales.size(); ++i) scales[i] = 0.002 + 1e-4 * i;
  fed["rs"] = Floats({2, 20}, scales);
  fed["rz"] = RandomInts({2, 20}, 120, 136, 1, kUint8);
  const Inputs weights = {{"w", RandomInts({2, 6, 20}, -128, 127, 2, kInt8)},
                          {"r", RandomInts({2, 5, 20}, 0, 255, 3, kUint8)}};
  for (const auto& [name, weight] : weights) fed[name] = weight;

  ExpectSameAsCpu(kNode, fed);
  EXPECT_TRUE(Close(Network(kNode, fed, weights, Options()).Run(), Network(kNode, fed, weights).Run(), 1e-5, 1e-5));
}

}  // namespace
}  // namespace frit::test
