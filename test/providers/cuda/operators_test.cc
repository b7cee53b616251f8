#include <gmock/gmock.h>

#include <limits>

#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

constexpr DataType kNumberTypeList[] = {kFloat32, kFloat16, kBFloat16, kInt32, kInt64};
constexpr DataType kOneTypeOfEachWidth[] = {kUint8, kFloat16, kFloat32, kInt64};
// Odd, whole vectors, exactly a warp's registers, and more than they hold.
constexpr int64_t kRowLengths[] = {1, 37, 384, 1024, 2056};

Tensor Any(const Shape& shape, int seed, DataType dtype) {
  if (kFloatTypes.contains(dtype)) return Random(shape, seed, dtype);
  return RandomInts(shape, kSignedTypes.contains(dtype) ? -9 : 0, dtype == kBool ? 1 : 99, seed, dtype);
}

TEST_P(Cuda, ArithmeticAndComparisonsBroadcast) {
  for (const DataType dtype : kNumberTypeList) {
    const Inputs inputs = {{"a", Any({3, 1, 7, 40}, 1, dtype)}, {"b", RandomInts({2, 1, 40}, 1, 5, 2, dtype)}};
    for (const char* op :
         {"Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
      ExpectSameAsCpu(StrCat("y = ", op, "(a, b)"), inputs);
    }
    ExpectSameAsCpu("y = Neg(a) z = Abs(a)", inputs, "y, z");
    ExpectSameAsCpu("y = Add(a, b)", {{"a", Any({}, 1, dtype)}, {"b", Any({}, 2, dtype)}});
    ExpectSameAsCpu("y = Add(a, b)", {{"a", Any({0, 3}, 1, dtype)}, {"b", Any({3}, 2, dtype)}});
  }
}

TEST_P(Cuda, ArithmeticKeepsNaNAndAllOfAnInt64) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  ExpectSameAsCpu("y = Min(a, b) z = Max(a, b) w = IsNaN(a) e = Equal(a, b)",
                  {{"a", Floats({3}, {kNaN, 1, kNaN})}, {"b", Floats({3}, {2, kNaN, kNaN})}}, "y, z, w, e");
  ExpectSameAsCpu("y = Div(a, b) z = Less(a, b)",
                  {{"a", Ints({3}, {INT64_MAX, -7, INT64_MAX - 1})}, {"b", Ints({3}, {-1, 2, INT64_MAX})}}, "y, z");
}

TEST_P(Cuda, ClipTakesEitherBoundAndModTheDivisorsSign) {
  for (const DataType dtype : kNumberTypeList) {
    ExpectSameAsCpu("y = Clip(x, a, b) z = Clip(x, a) w = Clip(x, \"\", b) v = Clip(x) u = Clip(x, b, a)",
                    {{"x", Any({5, 8}, 1, dtype)}, {"a", Make(dtype, {}, {-1})}, {"b", Make(dtype, {}, {1})}},
                    "y, z, w, v, u", 0);
  }
  ExpectSameAsCpu("y = Mod(a, b)", {{"a", Ints({4, 1}, {-7, 7, 6, INT64_MIN})}, {"b", Ints({3}, {3, -3, -1})}});
}

TEST_P(Cuda, RemaindersSignsAndBits) {
  for (const DataType dtype : kNumberTypeList) {
    ExpectSameAsCpu("y = Mod(a, b) z = Mod<fmod=1>(a, b) s = Sign(a)",
                    {{"a", Any({9, 4}, 1, dtype)}, {"b", Make(dtype, {4}, {3, -2, 0, -1})}}, "y, z, s");
  }
  for (const DataType dtype : {kUint8, kInt32, kInt64}) {
    ExpectSameAsCpu("y = BitwiseAnd(a, b) z = BitwiseOr(a, b) w = BitwiseXor(a, b) n = BitwiseNot(a)",
                    {{"a", Any({9, 4}, 1, dtype)}, {"b", Any({4}, 2, dtype)}}, "y, z, w, n");
  }
  ExpectSameAsCpu("y = IsInf(x) z = IsInf<detect_negative=0>(x) w = IsInf<detect_positive=0>(x) s = Sign(x)",
                  {{"x", Floats({4}, {-INFINITY, NAN, 3e38, INFINITY})}}, "y, z, w, s");
}

TEST_P(Cuda, LogicSelectsAndCasts) {
  const Tensor flags = Any({4, 1}, 1, kBool);
  ExpectSameAsCpu("y = And(a, b) z = Or(a, b) w = Xor(a, b) n = Not(a)", {{"a", flags}, {"b", Any({9}, 2, kBool)}},
                  "y, z, w, n");
  for (const DataType from : {kFloat32, kFloat16, kBFloat16, kInt32, kInt64, kBool}) {
    const Tensor x = Any({4, 9}, 3, from);
    ExpectSameAsCpu("y = Where(c, a, b)", {{"c", flags}, {"a", x}, {"b", Any({}, 4, from)}}, "y", 0);
    ExpectSameAsCpu(StrCat("y = Cast<to=", static_cast<int>(from), ">(x)"), {{"x", Any({9}, 5, kUint8)}}, "y", 0);
    for (const DataType to : {kFloat32, kFloat16, kBFloat16, kInt32, kInt64, kBool}) {
      ExpectSameAsCpu(StrCat("y = Cast<to=", static_cast<int>(to), ">(x)"), {{"x", x}}, "y", 0);
    }
  }
}

TEST_P(Cuda, FunctionsOfOneOperand) {
  for (const DataType dtype : kRealTypeList) {
    for (const char* op : {"Gelu",
                           "Gelu<approximate=\"tanh\">",
                           "frit.Silu<alpha=1.702>",
                           "Relu",
                           "Tanh",
                           "Sigmoid",
                           "Erf",
                           "Exp",
                           "Log",
                           "Sqrt",
                           "Reciprocal",
                           "Sin",
                           "Cos",
                           "Tan",
                           "Atan",
                           "Acos",
                           "Floor",
                           "Ceil",
                           "Round",
                           "Softplus",
                           "Softsign",
                           "Selu",
                           "Mish",
                           "Elu<alpha=0.5>",
                           "LeakyRelu",
                           "HardSigmoid",
                           "HardSwish"}) {
      ExpectSameAsCpu(StrCat("y = ", op, "(a) z = ", op, "(b)"),
                      {{"a", Random({4, 800}, 1, dtype)}, {"b", Make(dtype, {5}, {-80, -7.8477, 0, 7.332, 80})}},
                      "y, z");
    }
    ExpectSameAsCpu("y = PRelu(a, b)", {{"a", Random({3, 8}, 1, dtype)}, {"b", Random({3, 1}, 2, dtype)}});
    ExpectSameAsCpu("y = Pow(a, b)", {{"a", Random({9, 1}, 1, dtype)}, {"b", Ints({3}, {0, 2, 3})}});
  }
}

TEST_P(Cuda, StridedCopies) {
  for (const DataType dtype : kOneTypeOfEachWidth) {
    const Inputs x = {{"x", Any({2, 3, 5, 32}, 1, dtype)}};
    for (const char* body : {
             "y = Transpose<perm=[0, 2, 1, 3]>(x)",
             "y = Transpose(x)",
             "b = Constant<value_ints=[1, 16]>() e = Constant<value_ints=[3, 32]>() a = Constant<value_ints=[2, 3]>() "
             "y = Slice(x, b, e, a)",
             "b = Constant<value_ints=[-1, 1]>() e = Constant<value_ints=[-9, 25]>() a = Constant<value_ints=[2, 3]>() "
             "s = Constant<value_ints=[-2, 1]>() y = Slice(x, b, e, a, s)",
             "s = Constant<value_ints=[3, 1, 1, 1, 1]>() y = Expand(x, s)",
             "y = Concat<axis=2>(x, x)",
             "r = Constant<value_ints=[2, 1, 3, 2]>() y = Tile(x, r)",
             "p = Constant<value_ints=[0, 1, -2, 16, 1, 0, 3, -7]>() y = Pad(x, p)",
         }) {
      ExpectSameAsCpu(body, x, "y", 0);
    }
    ExpectSameAsCpu("p = Constant<value_ints=[2, 1, 0, 1]>() y = Pad(x, p, v)",
                    {{"x", Any({0, 3}, 1, dtype)}, {"v", Any({}, 2, dtype)}}, "y", 0);
    ExpectSameAsCpu("y, z = Split<axis=2, num_outputs=2>(x)", x, "y, z", 0);
    ExpectSameAsCpu("y = Concat<axis=1>(a, b, c)",
                    {{"a", Any({3, 1}, 1, dtype)}, {"b", Any({3, 0}, 2, dtype)}, {"c", Any({3, 16}, 3, dtype)}}, "y",
                    0);
  }
}

TEST_P(Cuda, GatherPicksAlongAnyAxis) {
  for (const DataType dtype : kOneTypeOfEachWidth) {
    for (const int axis : {0, 1, 2}) {
      const DataType index_type = axis == 1 ? kInt32 : kInt64;
      ExpectSameAsCpu(StrCat("y = Gather<axis=", axis, ">(x, i)"),
                      {{"x", Any({4, 8, 6}, 1, dtype)}, {"i", RandomInts({2, 9}, -4, 3, 2, index_type)}}, "y", 0);
    }
  }
}

TEST_P(Cuda, GathersAndScattersByElementAndByTuple) {
  for (const DataType dtype : kOneTypeOfEachWidth) {
    const Inputs inputs = {{"x", Any({3, 4, 8}, 1, dtype)},
                           {"i", RandomInts({2, 5, 7}, -4, 3, 2, kInt32)},
                           {"pairs", RandomInts({3, 2, 2}, -3, 2, 3)},
                           {"distinct", Ints({1, 2, 2}, {2, -1, 0, 1})},
                           {"elements", Any({1, 2, 2}, 4, dtype)},
                           {"rows", Any({1, 2, 8}, 5, dtype)}};
    for (const char* body :
         {"y = GatherElements<axis=1>(x, i)", "y = GatherND(x, pairs)", "y = GatherND<batch_dims=1>(x, pairs)",
          "y = ScatterND(x, distinct, rows)", "y = ScatterElements<axis=-1>(x, distinct, elements)"}) {
      ExpectSameAsCpu(body, inputs, "y", 0);
    }
  }
}

TEST_P(Cuda, ReducesAnyAxes) {
  for (const DataType dtype : kNumberTypeList) {
    for (const Shape& shape : {Shape{3, 2, 70}, {40, 2, 3}, {2, 2, 0}}) {
      for (const char* axes : {"[-1]", "[0]", "[0, 2]", "[0, 1, 2]"}) {
        ExpectSameAsCpu(StrCat("a = Constant<value_ints=", axes,
                               ">() y = ReduceSum(x, a) z = ReduceMean(x, a) w = ReduceMax(x, a) v = ReduceMin(x, a)"),
                        {{"x", Any(shape, 1, dtype)}}, "y, z, w, v");
      }
    }
  }
  ExpectSameAsCpu("y = ReduceMax(x) z = ReduceMin(x)", {{"x", Any({50}, 1, kBool)}}, "y, z");
  ExpectSameAsCpu("y = ReduceSum(x)", {{"x", Make(kFloat16, {3}, {6e4, 6e4, -6e4})}});
}

TEST_P(Cuda, MultipliesAlongAnAxis) {
  for (const DataType dtype : kNumberTypeList) {
    for (const Shape& shape : {Shape{5, 3}, {2, 0}}) {
      ExpectSameAsCpu("a = Constant<value_ints=[1]>() y = ReduceProd(x, a)", {{"x", Any(shape, 1, dtype)}});
    }
  }
}

TEST_P(Cuda, FindsTheFirstOrLastExtreme) {
  constexpr const char* kBody = "y = ArgMax<axis=1>(x) z = ArgMax<axis=1, select_last_index=1>(x) w = ArgMin(x)";
  for (const DataType dtype : kNumberTypeList) {
    ExpectSameAsCpu(kBody, {{"x", RandomInts({5, 77}, -4, 4, 1, dtype)}}, "y, z, w");
  }
  ExpectSameAsCpu(kBody, {{"x", Floats({1, 4}, {1, NAN, 5, NAN})}}, "y, z, w");
}

TEST_P(Cuda, ReducesAScalarAlongAnyAxis) {
  ExpectSameAsCpu("a = Constant<value_ints=[-1]>() y = ReduceMean(x, a) z = ArgMax(x)", {{"x", Floats({}, {3})}},
                  "y, z");
}

TEST_P(Cuda, LongRowsTakeWholeBlocks) {
  for (const DataType dtype : kNumberTypeList) {
    ExpectSameAsCpu("a = Constant<value_ints=[1]>() y = ReduceSum(x, a) z = ReduceMin(x, a) w = ArgMax<axis=1>(x)",
                    {{"x", RandomInts({4, 2100}, -4, 4, 1, dtype)}}, "y, z, w");
  }
  for (const DataType dtype : kRealTypeList) {
    ExpectSameAsCpu("y = Softmax<axis=0>(x) z = LogSoftmax<axis=0>(x)", {{"x", Random({2100, 4}, 1, dtype)}}, "y, z");
  }
}

TEST_P(Cuda, CumSumRunsEitherWay) {
  for (const DataType dtype : kNumberTypeList) {
    for (const char* form : {"", "<exclusive=1>", "<reverse=1>", "<exclusive=1, reverse=1>"}) {
      ExpectSameAsCpu(StrCat("a = Constant<value_int=1>() y = CumSum", form, "(x, a)"),
                      {{"x", Any({2, 70, 3}, 1, dtype)}});
    }
  }
}

TEST_P(Cuda, RotatesHalvesOrPairsOfSomeChannels) {
  for (const DataType dtype : kRealTypeList) {
    for (const auto& [channels, rotated] : {std::pair{16, 16}, {24, 8}, {7, 6}}) {
      ExpectSameAsCpu("y = frit.RotaryEmbedding(x, c, s) z = frit.RotaryEmbedding<interleaved=1>(x, c, s)",
                      {{"x", Random({2, 3, 5, channels}, 1, dtype)},
                       {"c", Random({2, 1, 5, rotated}, 2, dtype)},
                       {"s", Random({5, rotated}, 3, dtype)}},
                      "y, z");
    }
  }
}

TEST_P(Cuda, RangesAndFills) {
  for (const DataType dtype : {kFloat32, kInt32, kInt64}) {
    ExpectSameAsCpu("y = Range(a, b, c)",
                    {{"a", Make(dtype, {}, {900})}, {"b", Make(dtype, {}, {-2000})}, {"c", Make(dtype, {}, {-3})}});
  }
  for (const char* value :
       {"", "<value=float[1] {-2.5}>", "<value=int64[1] {9007199254740993}>", "<value=bool[1] {1}>"}) {
    ExpectSameAsCpu(StrCat("y = ConstantOfShape", value, "(s)"), {{"s", Ints({2}, {3, 5})}}, "y", 0);
  }
}

TEST_P(Cuda, SoftmaxAlongAnyAxis) {
  for (const DataType dtype : kRealTypeList) {
    for (const int axis : {0, 1, 2}) {
      ExpectSameAsCpu(StrCat("y = Softmax<axis=", axis, ">(x) z = LogSoftmax<axis=", axis, ">(x)"),
                      {{"x", Random({1, 5, 70}, 1, dtype)}}, "y, z");
    }
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    ExpectSameAsCpu("y = Softmax(x)", {{"x", Make(dtype, {3, 2}, {-kInfinity, 1, -kInfinity, -kInfinity, 6e4, 6e4})}});
  }
}

TEST_P(Cuda, Normalizations) {
  for (const DataType dtype : kRealTypeList) {
    for (const int64_t size : kRowLengths) {
      const Inputs inputs = {{"x", Random({2, 7, size}, 1, dtype)}, {"skip", Random({2, 7, size}, 2, dtype)},
                             {"rows", Random({7, size}, 3, dtype)}, {"scale", Random({size}, 4, dtype)},
                             {"bias", Random({size}, 5, dtype)},    {"each", Random({2, 1, size}, 6, dtype)}};
      ExpectSameAsCpu("y = LayerNormalization(x, scale, bias) z = RMSNormalization<epsilon=0.5>(x, scale)", inputs,
                      "y, z");
      ExpectSameAsCpu("y = LayerNormalization<axis=1>(x, rows)", inputs);
      ExpectSameAsCpu("y, sum = frit.SkipLayerNormalization(x, skip, scale, bias)", inputs, "y, sum");
      ExpectSameAsCpu("y = frit.SkipLayerNormalization<rms=1>(x, rows, scale)", inputs);
      ExpectSameAsCpu("y = frit.SkipLayerNormalization(x, each, scale)", inputs);
    }
  }
}

TEST_P(Cuda, ANormalizationWritesTheTypeThatItIsCastTo) {
  const Inputs inputs = {{"x", Random({3, 40}, 1)}, {"skip", Random({3, 40}, 2)}, {"scale", Random({40}, 3)}};
  constexpr const char* kBody = R"(
      n, sum = frit.SkipLayerNormalization(x, skip, scale) y = Cast<to=10>(n)
      r = RMSNormalization(x, scale) z = Cast<to=16>(r)
      l = LayerNormalization(x, scale) w = Cast<to=10>(l))";
  ExpectSameAsCpu(kBody, inputs, "y, sum, z, w");
  EXPECT_EQ(Count(Check(Load(ModelOf(kBody, inputs, "y, sum, z, w"), Options()))->graph(), "Cast"), 0);
}

TEST_P(Cuda, NormalizationSurvivesALargeMeanAndLargeSquares) {
  const Tensor ones = Floats({4}, {1, 1, 1, 1});
  ExpectSameAsCpu("y = LayerNormalization(x, s)", {{"x", Floats({4}, {1e5, 1e5 + 1, 1e5 + 2, 1e5 + 3})}, {"s", ones}});
  ExpectSameAsCpu("y = LayerNormalization(x, s)",
                  {{"x", Make(kFloat16, {4}, {6e4, -6e4, 5e4, 4e4})}, {"s", Check(ones.To(kFloat16))}});
}

TEST_P(Cuda, EmbeddingsAreSummedAndNormalized) {
  for (const DataType dtype : kRealTypeList) {
    for (const int64_t size : kRowLengths) {
      const Inputs inputs = {{"scale", Random({size}, 1, dtype)},     {"bias", Random({size}, 2, dtype)},
                             {"words", Random({11, size}, 3, dtype)}, {"i", RandomInts({3, 5}, -11, 10, 4)},
                             {"places", Random({5, size}, 5, dtype)}, {"j", RandomInts({5}, 0, 4, 6, kInt32)},
                             {"kinds", Random({2, size}, 7, dtype)},  {"k", RandomInts({3, 1}, 0, 1, 8)}};
      ExpectSameAsCpu("y, sum = frit.EmbedLayerNormalization(scale, bias, words, i, places, j, kinds, k)", inputs,
                      "y, sum");
      ExpectSameAsCpu("y = frit.EmbedLayerNormalization(scale, \"\", kinds, k, places, j)", inputs);
    }
  }
}

TEST_P(Cuda, ABadIndexIsAnErrorAndTheSessionRecovers) {
  Inputs inputs = {{"scale", Random({8}, 1)}, {"table", Random({3, 8}, 2)}, {"i", Ints({1, 2}, {0, 1})}};
  for (const char* body :
       {"y = Gather(table, i)", "y = frit.EmbedLayerNormalization(scale, \"\", table, i, table, i)"}) {
    const auto session = Check(Load(ModelOf(body, inputs), Options()));
    for (const int64_t bad : {int64_t{3}, int64_t{-4}, INT64_MAX, INT64_MIN}) {
      inputs["i"] = Ints({1, 2}, {0, bad});
      EXPECT_THAT(Evaluate(*session, inputs).status().message(),
                  testing::HasSubstr(StrCat("index ", bad, " is out of range for an axis of size 3")));
      inputs["i"] = Ints({1, 2}, {2, -3});
      EXPECT_TRUE(Evaluate(*session, inputs).ok());
    }
  }
}

}  // namespace
}  // namespace frit::test
