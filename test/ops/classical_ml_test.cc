#include <gmock/gmock.h>

#include <cmath>

#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A model of one ai.onnx.ml node.
std::string Ml(std::string_view input, std::string_view node, std::string_view outputs = "y") {
  return StrCat("g (", input, " x) => (", outputs, ") { ", outputs, " = ai.onnx.ml.", node, "(x) }");
}

Tensor Strings(const std::vector<std::string>& values) { return Tensor::Vector<std::string>(values); }

TEST(LinearModels, ClassifyWithOneRowForEachClass) {
  const auto outputs = Outputs(Ml("int64[N, 2]", R"(LinearClassifier<coefficients = [1.0, 0.0, 0.0, 1.0, 0.0, 0.0],
      intercepts = [0.0, 0.0, 1.0], classlabels_ints = [7, 8, 9], post_transform = "SOFTMAX_ZERO">)",
                                  "y, z"),
                               {{"x", Ints({2, 2}, {0, 2, 0, 0})}});
  EXPECT_TRUE(Close(outputs[0], Ints({2}, {8, 9})));
  EXPECT_TRUE(Close(outputs[1], Floats({2, 3}, {0, 0.7310586, 0.2689414, 0, 0, 1})));
}

TEST(LinearModels, ProbitInvertsTheNormalDistribution) {
  const auto outputs = Outputs(Ml("float[N, 1]", R"(LinearRegressor<coefficients = [1.0], post_transform = "PROBIT">)"),
                               {{"x", Floats({4, 1}, {0.5, 0.975, 1e-9, 1})}});
  EXPECT_TRUE(Close(outputs[0], Floats({4, 1}, {0, 1.959964, -5.997807, INFINITY})));
}

TEST(LinearModels, RejectAnotherNumberOfFeatures) {
  EXPECT_THAT(Failure(Ml("float[N, F]", "LinearRegressor<coefficients = [1.0, 2.0]>"), {{"x", Random({2, 3}, 1)}}),
              HasSubstr("the input has 3 features, but the model takes 2"));
}

TEST(SupportVectors, RegressWithEachKernel) {
  const auto predict = [](std::string_view kernel) {
    const std::string node = StrCat(R"(SVMRegressor<n_supports = 2, support_vectors = [1.0, 0.0, 0.0, 1.0], rho = [1.0],
        coefficients = [1.0, -2.0], kernel_params = [0.5, 1.0, 2.0], kernel_type = ")",
                                    kernel, "\">");
    return Outputs(Ml("float[2]", node), {{"x", Floats({2}, {1, 2})}})[0].ToDoubles()[0];
  };
  EXPECT_NEAR(predict("LINEAR"), 1 - 4 + 1, 1e-6);
  EXPECT_NEAR(predict("POLY"), 2.25 - 8 + 1, 1e-6);
  EXPECT_NEAR(predict("RBF"), std::exp(-2) - 2 * std::exp(-1) + 1, 1e-6);
  EXPECT_NEAR(predict("SIGMOID"), std::tanh(1.5) - 2 * std::tanh(2) + 1, 1e-6);
}

TEST(SupportVectors, ClassifyOneAgainstOne) {
  const auto classify = [](std::string_view calibration) {
    const std::string node =
        StrCat(R"(SVMClassifier<vectors_per_class = [1, 1, 1], classlabels_strings = ["a", "b", "c"],
        support_vectors = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0], rho = [0.0, 0.0, 0.0],
        coefficients = [1.0, -1.0, -1.0, 1.0, 1.0, -1.0])",
               calibration, ">");
    return Outputs(Ml("float[N, 3]", node, "y, z"), {{"x", Floats({1, 3}, {std::log(2), std::log(5), std::log(3)})}});
  };
  const auto margins = classify("");
  EXPECT_THAT(margins[0].values<std::string>(), ElementsAre("b"));
  EXPECT_TRUE(Close(margins[1], Floats({1, 3}, {std::log(2. / 5), std::log(2. / 3), std::log(5. / 3)})));
  // These odds agree with one distribution, which the coupling finds to within its stopping rule.
  const auto calibrated = classify(", prob_a = [-1.0, -1.0, -1.0], prob_b = [0.0, 0.0, 0.0]");
  EXPECT_TRUE(Close(calibrated[1], Floats({1, 3}, {0.2, 0.5, 0.3}), 0, 0.005));
}

TEST(Preprocessing, WorksFeatureByFeature) {
  const auto apply = [](std::string_view node, const std::vector<double>& x) {
    return Outputs(Ml("float[N, 2]", node), {{"x", Floats({2, 2}, x)}})[0];
  };
  EXPECT_TRUE(Close(apply("Scaler<offset = [1.0, 2.0], scale = [3.0]>", {1, 2, 3, 3}), Floats({2, 2}, {0, 0, 6, 3})));
  EXPECT_TRUE(Close(apply("Imputer<imputed_value_floats = [7.0, 8.0], replaced_value_float = nan>", {NAN, 0, 1, NAN}),
                    Floats({2, 2}, {7, 0, 1, 8})));
  EXPECT_TRUE(Close(apply(R"(Normalizer<norm = "L2">)", {3, -4, 0, 0}), Floats({2, 2}, {0.6, -0.8, 0, 0})));
  EXPECT_TRUE(Close(apply("Normalizer", {-4, 2, 1, 4}), Floats({2, 2}, {-2, 1, 0.25, 1})));
  EXPECT_TRUE(
      Close(apply("FeatureVectorizer<inputdimensions = [3]>", {1, 2, 3, 4}), Floats({2, 3}, {1, 2, 0, 3, 4, 0})));
  EXPECT_THAT(Failure(Ml("float[N, 1]", "Scaler<offset = [1.0, 2.0]>")), HasSubstr("one for each feature"));
}

TEST(Encoders, LabelEncoderMatchesNaNAndPrefersTheLastKey) {
  const auto outputs =
      Outputs(Ml("float[N]", "LabelEncoder<keys_floats = [0.0, nan, 2.0, 2.0], values_int64s = [1, 2, 3, 4]>"),
              {{"x", Floats({4}, {-0.0, -NAN, 2, 2.5})}});
  EXPECT_TRUE(Close(outputs[0], Ints({4}, {1, 2, 4, -1})));
}

TEST(Encoders, LabelEncoderFindsKeysThatLieCloseOrFarApart) {
  constexpr int64_t kLowest = INT64_MIN, kHighest = INT64_MAX;
  const std::vector<int64_t> samples = {-3, 2, 0, 3, -4, kLowest, kHighest};
  std::vector<int64_t> x(3000);
  for (size_t i = 0; i < x.size(); ++i) x[i] = samples[i % samples.size()];
  for (const int64_t second : {int64_t{2}, kHighest}) {
    std::vector<double> expected;
    expected.reserve(x.size());
    for (const int64_t key : x) expected.push_back(key == -3 ? 1 : key == second ? 2 : 9);
    const std::string node =
        StrCat("LabelEncoder<keys_int64s = [-3, ", second, "], values_floats = [1.0, 2.0], default_float = 9.0>");
    EXPECT_TRUE(Close(Outputs(Ml("int64[N]", node), {{"x", Ints({3000}, x)}})[0], Floats({3000}, expected)));
  }
}

TEST(Encoders, FirstLabelEncoderAndCategoryMapperGoEitherWay) {
  const std::string old = StrCat(R"(<ir_version: 7, opset_import: ["ai.onnx.ml": 1]>)",
                                 Ml("int64[N]", R"(LabelEncoder<classes_strings = ["a", "b"]>)"));
  EXPECT_THAT(Outputs(old, {{"x", Ints({2}, {1, 2})}})[0].values<std::string>(), ElementsAre("b", "_Unused"));
  const std::string mapper = Ml("string[N]", R"(CategoryMapper<cats_strings = ["a", "b"], cats_int64s = [5, 6]>)");
  EXPECT_TRUE(Close(Outputs(mapper, {{"x", Strings({"b", "c"})}})[0], Ints({2}, {6, -1})));
}

TEST(Encoders, OneHotEncoderMayRefuseUnknownCategories) {
  const Inputs inputs = {{"x", Floats({2}, {4.5, 9})}};
  EXPECT_TRUE(
      Close(Outputs(Ml("float[N]", "OneHotEncoder<cats_int64s = [3, 4]>"), inputs)[0], Floats({2, 2}, {0, 1, 0, 0})));
  EXPECT_THAT(Failure(Ml("float[N]", "OneHotEncoder<cats_int64s = [3, 4], zeros = 0>"), inputs),
              HasSubstr("element 1"));
}

TEST(Maps, BecomeRows) {
  const Inputs named = {{"x", Datum::Map(Strings({"c", "z", "a"}), Floats({3}, {1, 2, 3}))}};
  EXPECT_TRUE(
      Close(Outputs(Ml("map(string, float)", R"(DictVectorizer<string_vocabulary = ["a", "b", "c"]>)"), named)[0],
            Floats({1, 3}, {3, 0, 1})));
  const Inputs numbered = {{"x", Datum::Map(Ints({2}, {2, 0}), Strings({"5", "7"}))}};
  EXPECT_TRUE(Close(Outputs(Ml("map(int64, string)", "CastMap"), numbered)[0], Floats({1, 2}, {7, 5})));
  const std::string sparse =
      Ml("map(int64, string)", R"(CastMap<cast_to = "TO_INT64", map_form = "SPARSE", max_map = 3>)");
  EXPECT_TRUE(Close(Outputs(sparse, numbered)[0], Ints({1, 3}, {7, 0, 5})));
  EXPECT_THAT(Failure(sparse, {{"x", Datum::Map(Ints({1}, {3}), Strings({"1"}))}}), HasSubstr("key 3 is outside"));
}

TEST(Maps, ZipMapSharesItsKeys) {
  const std::string model = Ml("float[N, C]", R"(ZipMap<classlabels_strings = ["a", "b"]>)");
  const std::vector<Datum> maps = Check(Evaluate(model, {{"x", Floats({2, 2}, {1, 2, 3, 4})}}))[0].items();
  ASSERT_EQ(maps.size(), 2);
  EXPECT_THAT(maps[1].map_keys().values<std::string>(), ElementsAre("a", "b"));
  EXPECT_EQ(maps[0].map_keys().data(), maps[1].map_keys().data());
  EXPECT_TRUE(Close(maps[1].map_values(), Floats({2}, {3, 4})));
  EXPECT_THAT(Failure(model, {{"x", Random({2, 3}, 1)}}), HasSubstr("expected [2, 2]"));
}

TEST(Text, RegexTakesLinearTimeAndNoStack) {
  const auto outputs = Outputs(R"(g (string[N] x) => (y) { y = RegexFullMatch<pattern = "(a|aa|\\pL)*c">(x) })",
                               {{"x", Strings({std::string(1 << 20, 'a'), "aéc"})}});
  EXPECT_THAT(outputs[0].values<bool>(), ElementsAre(false, true));
  EXPECT_THAT(Failure(R"(g (string[N] x) => (y) { y = RegexFullMatch<pattern = "[a">(x) })"), HasSubstr("RE2 syntax"));
}

TEST(Text, NormalizerKnowsUnicodeAndKeepsOtherBytes) {
  const auto outputs = Outputs(
      R"(g (string[N] x) => (y) { y = StringNormalizer<case_change_action = "UPPER", stopwords = ["Über"]>(x) })",
      {{"x", Strings({"üBER", "éж", "a\xff"})}});
  EXPECT_THAT(outputs[0].values<std::string>(), ElementsAre("ÉЖ", "A\xff"));
}

TEST(Text, TokenizerMatchesOrSeparates) {
  const auto tokens = [](std::string_view attributes) {
    const std::string text =
        StrCat(R"(g (string[2] x) => (y) { y = com.microsoft.Tokenizer<pad_value = "#", )", attributes, ">(x) }");
    return Outputs(text, {{"x", Tensor::Vector<std::string>({"é,ab cd", "éa"})}})[0];
  };
  EXPECT_TRUE(Close(tokens(R"(mark = 0, mincharnum = 2, separators = [" ", ","])"),
                    Tensor::Of<std::string>({2, 2}, {"ab", "cd", "éa", "#"})));
  EXPECT_TRUE(Close(tokens(R"(mark = 1, mincharnum = 1, tokenexp = "[a-z]+")"),
                    Tensor::Of<std::string>({2, 4}, {"\x02", "ab", "cd", "\x03", "\x02", "a", "\x03", "#"})));
}

TEST(Text, TfIdfWeighsEachGramOfThePool) {
  const auto score = [](std::string_view mode, std::string_view counts) {
    return Evaluate(StrCat(R"(g (string[N] x) => (y) { y = TfIdfVectorizer<min_gram_length = 1, max_gram_length = 2,
        max_skip_count = 1, pool_strings = ["a", "a", "b"], ngram_indexes = [2, 0], weights = [0.5, 3.0], mode = ")",
                           mode, "\", ngram_counts = ", counts, ">(x) }"),
                    {{"x", Strings({"a", "a", "b"})}});
  };
  EXPECT_TRUE(Close(Check(score("TFIDF", "[0, 1]"))[0].tensor(), Floats({3}, {6, 0, 1})));
  EXPECT_TRUE(Close(Check(score("IDF", "[0, 1]"))[0].tensor(), Floats({3}, {3, 0, 0.5})));
  EXPECT_THAT(score("TF", "[0, 2]").status().message(), HasSubstr("ngram_counts"));
}

}  // namespace
}  // namespace frit::test
