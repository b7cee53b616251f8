#include "src/ops/op_def.h"
#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

TEST_P(Cuda, ConvolutionsTakeAnyPadding) {
  for (const DataType dtype : kRealTypeList) {
    const Inputs inputs = {
        {"x", Random({2, 4, 7, 8}, 1, dtype)}, {"w", Random({4, 2, 3, 2}, 2, dtype)}, {"b", Random({4}, 3, dtype)}};
    for (const char* window : {"", ", pads=[1, 2, 1, 2], dilations=[2, 1]", ", pads=[0, 2, 3, 0]",
                               ", strides=[2, 3], auto_pad=\"SAME_UPPER\"", ", strides=[3, 2], pads=[2, 0, 0, 1]"}) {
      ExpectSameAsCpu(StrCat("y = Conv<group=2", window, ">(x, w, b) z = ConvTranspose<group=2", window, ">(x, w)"),
                      inputs, "y, z", 4);
    }
    ExpectSameAsCpu("y = ConvTranspose<group=2, strides=[2, 2], output_padding=[1, 1]>(x, w, b)", inputs, "y", 4);
    ExpectSameAsCpu("y = ConvTranspose<group=2, strides=[2, 2], output_shape=[18, 13]>(x, w, b)", inputs, "y", 4);
  }
}

TEST_P(Cuda, ConvolutionsTakeOneToThreeAxesAndNoChannels) {
  for (const auto& [x, w] : {std::pair<Shape, Shape>{{2, 3, 9}, {3, 3, 4}},
                             {{1, 3, 3, 4, 5}, {3, 3, 2, 1, 3}},
                             {{2, 3, 1, 1}, {3, 3, 1, 1}}}) {
    ExpectSameAsCpu("y = Conv(x, w, b) z = ConvTranspose(x, w, b)",
                    {{"x", Random(x, 1)}, {"w", Random(w, 2)}, {"b", Random({3}, 3)}}, "y, z");
  }
  ExpectSameAsCpu("y = Conv(x, w, b)",
                  {{"x", Random({1, 0, 4}, 1)}, {"w", Random({2, 0, 1}, 2)}, {"b", Random({2}, 3)}});
}

// Nodes that make `name` a constant of this shape, in the type of x.
std::string Weight(std::string_view name, const Shape& shape) {
  const std::vector<double> values = Random(shape, static_cast<int>(name[0])).ToDoubles();
  return StrCat(name, "32 = Constant<value = float", ToString(shape), " {", absl::StrJoin(values, ", "), "}>() ", name,
                " = CastLike(", name, "32, x) ");
}

TEST_P(Cuda, ChannelsLastConvolutionsTakeAnyPaddingAndEpilogue) {
  const std::string weights = Weight("w", {8, 4, 3, 2}) + Weight("b", {8}) + Weight("low", {1}) + "six = Squeeze(low) ";
  for (const DataType dtype : {kFloat32, kFloat16}) {
    for (const char* op : {"Conv<group=2, pads=[1, 0, 1, 1]>", "ConvTranspose<group=2, pads=[1, 1, 1, 0]>"}) {
      for (const char* rest :
           {"y = Identity(c)", "y = Relu(c)", "s = Add(c, x) y = Relu(s)", "r = Relu(c) y = Add(r, x)",
            "y = HardSwish(c)", "y = Clip(c, six)", "s = Add(x, c) y = LeakyRelu(s)"}) {
        ExpectSameAsCpu(StrCat(weights, "c = ", op, "(x, w, b) ", rest), {{"x", Random({2, 8, 3, 5}, 1, dtype)}}, "y",
                        4);
      }
    }
  }
}

TEST_P(Cuda, ConvolutionsOfOneTapTakeAnyEpilogue) {
  const std::string weights = Weight("w", {8, 8, 1, 1}) + Weight("b", {8});
  for (const DataType dtype : {kFloat32, kFloat16}) {
    const Inputs inputs = {{"x", Random({2, 8, 3, 5}, 1, dtype)}};
    for (const char* rest : {"y = Relu(c)", "y = Add(c, x)", "s = Add(c, x) y = Relu(s)", "r = Relu(c) y = Add(r, x)",
                             "r = HardSwish(c) y = Add(r, x)", "s = Add(x, c) y = LeakyRelu(s)"}) {
      ExpectSameAsCpu(StrCat(weights, "c = Conv(x, w, b) ", rest), inputs, "y", 4);
    }
    for (const char* window : {"group=1", "pads=[0, 1, 2, 0]", "pads=[1, 1, 1, 1]", "strides=[2, 1]"}) {
      ExpectSameAsCpu(StrCat(weights, "c = Conv<", window, ">(x, w) y = Relu(c)"), inputs, "y", 4);
    }
  }
}

TEST_P(Cuda, ChannelsLastPoolsAndResizesTakeRunsOfChannels) {
  for (const DataType dtype : kRealTypeList) {
    for (const int64_t channels : {12, 16}) {
      ExpectSameAsCpu(StrCat(Weight("w", {channels, 2, 1, 1}), R"(c = Conv(x, w)
          y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(c)
          z = AveragePool<kernel_shape=[2, 3], pads=[1, 0, 0, 2]>(c)
          s = Constant<value_floats=[1.0, 1.0, 1.5, 0.6]>() r = Resize<mode="linear">(c, , s))"),
                      {{"x", Random({2, 2, 5, 7}, 1, dtype)}}, "y, z, r", 4);
    }
  }
}

TEST_P(Cuda, ChannelsStayLastFromEndToEnd) {
  // Groups of eight channels are read in packs, and groups of four are not.
  for (const int groups : {2, 4}) {
    const std::string body = StrCat(Weight("w", {16, 16, 1, 1}), Weight("b", {16}), Weight("each", {1, 16, 1, 1}), R"(
        p = Conv(x, w, b) q = Relu(p) m = MaxPool<kernel_shape=[2, 2]>(q)
        n = frit.GroupNormalization<groups=)",
                                    groups, R"(>(m, b, b, each) a = Tanh(n)
        s = Constant<value_floats=[1.0, 1.0, 2.0, 1.5]>() r = Resize<mode="linear">(a, , s)
        c = Conv(r, w, b) t = Add(c, r) u = Relu(t) y = AveragePool<kernel_shape=[2, 3]>(u))");
    const Inputs inputs = {{"x", Random({2, 16, 4, 5}, 1)}};
    ExpectSameAsCpu(body, inputs, "y", 4);
    const auto session = Check(Load(ModelOf(body, inputs), Options()));
    std::string computed;
    for (const Node* node : session->graph().nodes()) {
      if (!node->op().starts_with("frit.CopyTo")) absl::StrAppend(&computed, node->def().short_name(), " ");
    }
    EXPECT_EQ(computed, "Transpose Conv MaxPool GroupNormalization Resize Conv AveragePool Transpose ");
  }
}

TEST_P(Cuda, Pools) {
  for (const DataType dtype : kRealTypeList) {
    const Inputs x = {{"x", Random({2, 3, 7, 9}, 1, dtype)}};
    for (const char* window :
         {"kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]",
          "kernel_shape=[1, 2], strides=[1, 3], dilations=[1, 2], ceil_mode=1", "kernel_shape=[8, 2], strides=[3, 2]",
          "kernel_shape=[1000000, 1000000], strides=[1000000, 1000000], ceil_mode=1"}) {
      ExpectSameAsCpu(StrCat("y = MaxPool<", window, ">(x) z = AveragePool<", window,
                             ">(x) w = AveragePool<count_include_pad=1, ", window, ">(x)"),
                      x, "y, z, w");
    }
  }
  ExpectSameAsCpu("y = MaxPool<kernel_shape=[2, 2, 2]>(x)", {{"x", Random({1, 2, 3, 4, 5}, 1)}});
  ExpectSameAsCpu("y = MaxPool<kernel_shape=[2]>(x)", {{"x", Floats({1, 1, 4}, {1, NAN, 3, 2})}});
}

TEST_P(Cuda, Resizes) {
  for (const DataType dtype : kRealTypeList) {
    for (const char* mode :
         {"\"nearest\"", "\"linear\"", "\"cubic\", antialias=1",
          "\"linear\", coordinate_transformation_mode=\"tf_crop_and_resize\", extrapolation_value=7.0"}) {
      ExpectSameAsCpu(StrCat("r = Constant<value_floats=[0.0, 0.0, 0.2, -0.3, 1.0, 1.0, 1.4, 0.8]>() "
                             "s = Constant<value_floats=[1.0, 1.0, 2.5, 0.6]>() y = Resize<mode=",
                             mode, ">(x, r, s)"),
                      {{"x", Random({2, 3, 4, 10}, 1, dtype)}});
    }
  }
}

TEST_P(Cuda, GroupNormalizationMergesChunks) {
  for (const DataType dtype : kRealTypeList) {
    for (const int64_t pixels : {1, 7, 1100}) {
      const Inputs inputs = {{"x", Random({2, 6, pixels}, 1, dtype)},
                             {"scale", Random({6}, 2, dtype)},
                             {"bias", Random({6}, 3, dtype)},
                             {"whole", Random({2, 6, pixels}, 4, dtype)},
                             {"each", Random({1, 6, 1}, 5, dtype)}};
      ExpectSameAsCpu("y = frit.GroupNormalization<groups=2, silu=1>(x, scale, bias, each)", inputs);
      ExpectSameAsCpu("y, sum = frit.GroupNormalization<groups=2>(x, scale, bias, whole)", inputs, "y, sum");
    }
  }
  const Tensor one = Floats({1}, {1});
  ExpectSameAsCpu("y = frit.GroupNormalization<groups=1>(x, s, s)",
                  {{"x", Floats({1, 1, 4}, {1e5, 1e5 + 1, 1e5 + 2, 1e5 + 3})}, {"s", one}});
}

}  // namespace
}  // namespace frit::test
