#include "absl/strings/str_join.h"
#include "providers/cuda/product_call.h"
#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

using cuda::MatrixLayout;
using cuda::PlanMatMul;
using cuda::ProductPlan;

TEST(PlanMatMul, SwapsTheOperandsAndStacksRowsThatShareAWeight) {
  const ProductPlan plan = PlanMatMul({{4, 128, 768}}, {{768, 3072}}, kFloat16, kFloat16);
  EXPECT_EQ(plan.call.a, (MatrixLayout{.rows = 3072, .columns = 768}));
  EXPECT_EQ(plan.call.b, (MatrixLayout{.rows = 768, .columns = 512}));
  EXPECT_EQ(plan.call.d, (MatrixLayout{.rows = 3072, .columns = 512}));
  EXPECT_EQ(plan.call.batch, 1);
  EXPECT_EQ(plan.call.alignment, 16);
  EXPECT_EQ(plan.offsets.size(), 1);
}

TEST(PlanMatMul, MakesOneCallOfEvenBatches) {
  const ProductPlan plan = PlanMatMul({{2, 3, 5, 8}}, {{2, 3, 7, 8}, true}, kFloat32, kFloat32);
  EXPECT_EQ(plan.call.a, (MatrixLayout{.rows = 8, .columns = 7, .batch_stride = 56, .transposed = true}));
  EXPECT_EQ(plan.call.b, (MatrixLayout{.rows = 8, .columns = 5, .batch_stride = 40}));
  EXPECT_EQ(plan.call.d, (MatrixLayout{.rows = 7, .columns = 5, .batch_stride = 35}));
  EXPECT_EQ(plan.call.batch, 6);
  EXPECT_EQ(plan.call.alignment, 4);
  EXPECT_EQ(plan.offsets.size(), 1);
}

TEST(PlanMatMul, RepeatsTheCallWhereBroadcastingIsUneven) {
  const ProductPlan plan = PlanMatMul({{2, 1, 2, 2}}, {{3, 2, 4}}, kFloat16, kFloat16);
  EXPECT_EQ(plan.call.batch, 3);
  EXPECT_EQ(plan.call.b.batch_stride, 0);
  EXPECT_EQ(plan.offsets, (std::vector<ProductPlan::Offsets>{{0, 0, 0}, {0, 8, 48}}));
  EXPECT_EQ(plan.call.alignment, 8);
}

TEST_P(Cuda, MatMulBroadcasts) {
  const std::pair<Shape, Shape> shapes[] = {{{5, 16}, {16, 24}},
                                            {{7}, {7}},
                                            {{3}, {2, 3, 4}},
                                            {{2, 4, 3}, {3}},
                                            {{2, 3, 5, 7}, {2, 3, 7, 3}},
                                            {{2, 1, 5, 7}, {3, 7, 3}},
                                            {{2, 3, 5, 8}, {2, 1, 8, 8}},
                                            {{2, 1, 2, 3, 4}, {3, 1, 4, 2}},
                                            {{3, 0}, {0, 5}}};
  for (const auto& [a, b] : shapes) {
    for (const DataType dtype : kRealTypeList) {
      ExpectSameAsCpu("y = MatMul(a, b)", {{"a", Random(a, 1, dtype)}, {"b", Random(b, 2, dtype)}});
    }
  }
}

TEST_P(Cuda, MatMulTransposesAndScales) {
  for (const int a : {0, 1}) {
    for (const int b : {0, 1}) {
      const std::string body =
          StrCat("y = frit.TransposedMatMul<transpose_a=", a, ", transpose_b=", b, ", alpha=0.5>(a, b)");
      for (const int64_t batch : {1, 2}) {
        ExpectSameAsCpu(body,
                        {{"a", Random({2, a ? 8 : 3, a ? 3 : 8}, 1)}, {"b", Random({batch, b ? 5 : 8, b ? 8 : 5}, 2)}});
      }
    }
  }
}

// The activation and the residual may each meet a result that is already rounded.
TEST_P(Cuda, LinearHasEveryEpilogue) {
  for (const DataType dtype : kRealTypeList) {
    for (const auto& [k, n] : {std::pair{8, 24}, {5, 7}, {0, 8}}) {
      const Inputs inputs = {{"x", Random({2, 3, k}, 1, dtype)},
                             {"w", Random({k, n}, 2, dtype)},
                             {"t", Random({n, k}, 3, dtype)},
                             {"b", Random({n}, 4, dtype)},
                             {"r", Random({2, 3, n}, 5, dtype)}};
      for (const char* activation : {"", "relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid"}) {
        const std::string op = StrCat("frit.Linear<alpha=1.5, activation=\"", activation, "\"");
        ExpectSameAsCpu(StrCat("y = ", op, ">(x, w, b, r) z = ", op, ", transposed=1>(x, t)"), inputs, "y, z", 2);
      }
    }
  }
}

TEST_P(Cuda, LinearSumsHalfFactorsIntoFloat32) {
  for (const DataType dtype : {kFloat16, kBFloat16}) {
    ExpectSameAsCpu("y = frit.Linear<wide_result=1>(x, w, b, r)", {{"x", Make(dtype, {1, 2}, {6e4, 5e4})},
                                                                   {"w", Make(dtype, {2, 4}, {1, 2, 3, 4, 5, 6, 7, 8})},
                                                                   {"b", Random({4}, 1)},
                                                                   {"r", Floats({1, 4}, {1e6, 2e6, 3e6, 4e6})}});
  }
}

// Nodes that make a constant of this type, holding `factor` times the elements.
std::string Weight(std::string_view name, DataType dtype, const Tensor& elements, double factor = 1) {
  std::vector<double> values = elements.ToDoubles();
  for (double& value : values) value *= factor;
  return StrCat(name, "32 = Constant<value=float", ToString(elements.shape()), " {", absl::StrJoin(values, ","),
                "}>() ", name, " = Cast<to=", static_cast<int>(dtype), ">(", name, "32) ");
}

TEST_P(Cuda, AConstantWeightServesFewAndManyRows) {
  for (const DataType dtype : kRealTypeList) {
    for (const auto& [rows, depth] : {std::pair{1, 1064}, {4, 8}, {5, 16}, {2, 12}}) {
      const std::string body = StrCat(Weight("w", dtype, Random({depth, 13}, 2), 0.125),
                                      R"(y = frit.Linear<activation="gelu">(x, w, b, r))");
      const Inputs inputs = {
          {"x", Random({rows, depth}, 1, dtype)}, {"b", Random({13}, 3, dtype)}, {"r", Random({rows, 13}, 4, dtype)}};
      ExpectSameAsCpu(body, inputs, "y", 2);
    }
  }
  ExpectSameAsCpu(StrCat(Weight("w", kFloat16, Random({8, 3}, 2), 9), "y = frit.Linear<wide_result=1>(x, w, b)"),
                  {{"x", Make(kFloat16, {1, 8}, std::vector<double>(8, 6e4))}, {"b", Random({3}, 1)}});
}

struct Quantized {
  int64_t rows, depth, columns, block_size, bits = 4;

  Shape blocks() const { return {columns, CeilDiv(depth, block_size)}; }

  // With the default zero points into y, and with `zero` and the bias `b` into z. The scales are `s`.
  std::string Nodes() const {
    const std::string op =
        StrCat("frit.BlockQuantizedLinear<depth=", depth, ", bits=", bits, ", block_size=", block_size, ">");
    return StrCat(Weight("w", kUint8, RandomInts({columns, blocks()[1], block_size * bits / 8}, 0, 255, 2)), "y = ", op,
                  "(x, w, s) z = ", op, "(x, w, s, zero, b)");
  }
};

TEST_P(Cuda, BlockQuantizedProductsOfFewAndManyRows) {
  const auto expect_same = [&](const Quantized& product, DataType dtype) {
    // These scales and zero points round no weight.
    const std::string body = StrCat(
        Weight("s", dtype, RandomInts(product.blocks(), -2, 2, 3), 1.0 / (1 << std::min<int64_t>(product.bits, 6))),
        Weight("zero", dtype, RandomInts(product.blocks(), 0, product.bits == 4 ? 60 : 3, 4),
               product.bits == 4 ? 0.25 : 1),
        Weight("b", dtype, Random({product.columns}, 5)), product.Nodes());
    const Inputs x = {{"x", Random({product.rows, product.depth}, 1, dtype)}};
    ExpectSameAsCpu(body, x, "y, z", 4);
    EXPECT_EQ(Count(Check(Load(ModelOf(body, x, "y, z"), Options()))->graph(), "frit.BlockQuantizedLinear"), 2);
  };
  for (const DataType dtype : kRealTypeList) {
    for (const int bits : {2, 4, 8}) {
      for (const auto& [rows, depth] : {std::pair{1, 280}, {5, 16}, {17, 40}, {2, 21}}) {
        expect_same({rows, depth, 14, 16, bits}, dtype);
      }
    }
    // Each tile of the int4 kernel, with rows, depth and columns left over; and more rows than it takes.
    for (const Quantized& product :
         {Quantized{1, 2208, 17, 32}, {8, 160, 50, 128}, {9, 1056, 5, 64}, {35, 96, 33, 32}, {65, 32, 3, 32}}) {
      expect_same(product, dtype);
    }
  }
}

// The input is the identity, so the result is the weights.
TEST_P(Cuda, Int4WeightsAreRoundedOnce) {
  constexpr Quantized kProduct = {32, 32, 16, 32};
  std::vector<double> identity(kProduct.rows * kProduct.depth);
  for (int64_t i = 0; i < kProduct.rows; ++i) identity[i * kProduct.depth + i] = 1;
  for (const DataType dtype : {kFloat16, kBFloat16}) {
    const std::string body = StrCat(Weight("s", dtype, Random(kProduct.blocks(), 3)),
                                    Weight("zero", dtype, RandomInts(kProduct.blocks(), 0, 15, 4)),
                                    Weight("b", dtype, RandomInts({kProduct.columns}, 0, 0, 5)), kProduct.Nodes());
    ExpectSameAsCpu(body, {{"x", Make(dtype, {kProduct.rows, kProduct.depth}, identity)}}, "y, z", 0);
  }
}

// Large enough for tensor cores.
TEST_P(Cuda, HalfFactorsAddTheirBiasToAFloat32Result) {
  ExpectSameAsCpu(
      "y = frit.Linear<wide_result=1>(x, w, b)",
      {{"x", Random({128, 64}, 1, kFloat16)}, {"w", Random({64, 128}, 2, kFloat16)}, {"b", Random({128}, 3)}}, "y", 10);
}

// 1 + 2^-12 is 1 in TF32, and a sum of ones in fp16 stops at 2,048.
TEST_P(Cuda, ProductsKeepTheirPrecision) {
  const auto filled = [](DataType dtype, const Shape& shape, double value) {
    return Make(dtype, shape, std::vector<double>(ElementCount(shape), value));
  };
  ExpectSameAsCpu("y = MatMul(a, b)",
                  {{"a", filled(kFloat32, {64, 64}, 1 + 0x1p-12)}, {"b", filled(kFloat32, {64, 64}, 1)}});
  ExpectSameAsCpu("y = MatMul(a, b)", {{"a", filled(kFloat16, {8, 16384}, 1)}, {"b", filled(kFloat16, {16384, 8}, 1)}});
}

}  // namespace
}  // namespace frit::test
