#include "providers/cpu/product/product.h"

#include <cmath>
#include <cstring>

#include "providers/cpu/microkernels/table.h"
#include "providers/cpu/product/schedule.h"
#include "src/base/broadcast_offset.h"
#include "test/support/float64_oracle.h"
#include "test/support/models.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

struct Case {
  int64_t rows, depth, columns;
  bool transposed = false;
  cpu::Epilogue epilogue;
  double (*activation)(double) = [](double x) { return x; };
};

// Runs the case packed and unpacked, with a bias and a residual, into a result that has a spare column.
void ExpectMatchesFormula(Case c, int threads = 3) {
  SCOPED_TRACE(StrCat(c.rows, " x ", c.depth, " x ", c.columns, c.transposed ? " transposed" : ""));
  const int64_t stride = c.columns + 1;
  const Tensor left = Random({c.rows, c.depth}, 1);
  const Tensor right = Random({c.depth * c.columns}, 2);
  const Tensor bias = Random({c.columns}, 3);
  const Tensor residual = Random({c.rows, stride}, 4);
  c.epilogue.bias = bias.data<float>();
  c.epilogue.residual = residual.data<float>();
  const auto* a = left.data<float>();
  const auto* b = right.data<float>();

  std::vector<double> expected(c.rows * stride);
  for (int64_t i = 0; i < c.rows; ++i) {
    for (int64_t j = 0; j < c.columns; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < c.depth; ++k) {
        sum += double{a[i * c.depth + k]} * b[c.transposed ? j * c.depth + k : k * c.columns + j];
      }
      sum = sum * c.epilogue.scale + c.epilogue.bias[j];
      const double extra = c.epilogue.residual[i * stride + j];
      expected[i * stride + j] = c.epilogue.residual_first ? c.activation(sum + extra) : c.activation(sum) + extra;
    }
  }

  const cpu::MatrixView view = {b, c.depth, c.columns, c.transposed ? c.depth : c.columns, c.transposed};
  std::vector<char> shifted(right.bytes() + 1);
  std::memcpy(shifted.data() + 1, b, right.bytes());
  cpu::MatrixView unaligned = view;
  unaligned.data = shifted.data() + 1;
  Tensor packed = Floats({c.rows, stride}, std::vector<double>(expected.size()));
  Tensor unpacked = Check(packed.Clone());
  cpu::Product product = {c.rows, a, c.depth, packed.mutable_data<float>(), stride, c.epilogue};
  ThreadPool pool(threads);
  cpu::Multiply(product, Check(cpu::PackedMatrix::Pack(unaligned)), pool);
  EXPECT_TRUE(Close(packed, Floats({c.rows, stride}, expected), 1e-5, 1e-6 + 2e-7 * c.depth));

  ThreadPool alone(1);
  std::vector<float> scratch(cpu::ProductScratchBytes(c.depth, 1) / sizeof(float));
  product.result = unpacked.mutable_data<float>();
  const auto describe = [&](int64_t, cpu::Product& one, cpu::MatrixView& operand) { one = product, operand = view; };
  cpu::MultiplyEach(1, describe, scratch.data(), alone);
  EXPECT_TRUE(packed == unpacked) << "the bits depend on packing or on threads";
}

FRIT_SIMD_SUITE(CpuProduct);

TEST_P(CpuProduct, CoversEveryTileShape) {
  for (int64_t rows = 1; rows <= 7; ++rows) {
    for (const int64_t columns : {1, 4, 8, 16, 29, 32, 48, 64, 71, 256, 311}) {
      ExpectMatchesFormula({rows, 19, columns, /*transposed=*/rows % 2 == 0}, 1);
    }
  }
}

TEST_P(CpuProduct, CrossesBlocksOfRowsAndDepth) {
  ExpectMatchesFormula({13, 1601, 70, /*transposed=*/true, {.scale = 0.5}});
  ExpectMatchesFormula({1, 1601, 150});
  ExpectMatchesFormula({401, 40, 130});
  ExpectMatchesFormula({128, 33, 64}, 16);
}

TEST_P(CpuProduct, GivesEveryThreadAShareOfOneRow) {
  const cpu::FloatMicrokernels& kernels = *cpu::CurrentMicrokernels().float32;
  for (const int threads : {2, 16, 64}) {
    EXPECT_GE(cpu::ProductSchedule({1, 1, 768, 768}, kernels, /*may_span_panels=*/true, threads).tasks(), threads);
  }
  ExpectMatchesFormula({1, 2000, 75}, 64);
  ExpectMatchesFormula({5, 600, 48, /*transposed=*/true}, 64);
}

TEST_P(CpuProduct, GivesTheSameBitsFromSixteenBitWeights) {
  const auto multiply = [](const Tensor& left, const cpu::PackedMatrix& right, int threads) {
    Tensor result = Check(Tensor::Allocate(kFloat32, {left.shape()[0], right.columns()}));
    ThreadPool pool(threads);
    std::vector<float> scratch(cpu::ProductScratchBytes(right.depth(), threads) / sizeof(float));
    cpu::Multiply({left.shape()[0], left.data<float>(), right.depth(), result.mutable_data<float>(), right.columns()},
                  right, pool, scratch.data());
    return result;
  };
  for (const auto& [dtype, depth, columns, transposed] :
       {std::tuple{kFloat16, 123, 275, false}, {kBFloat16, 123, 275, true}, {kFloat16, 801, 45, true}}) {
    Tensor half = Random({depth * columns}, 1, dtype);
    half.mutable_data<uint16_t>()[5] = 3;  // Subnormal.
    Tensor wide = Check(half.To(kFloat32));
    const auto pack = [&](const Tensor& source, cpu::Packing packing) {
      return Check(cpu::PackedMatrix::Pack(
          {source.data(), depth, columns, transposed ? depth : columns, transposed, source.dtype()}, packing));
    };
    const cpu::PackedMatrix plain = pack(wide, cpu::Packing::kFloat32);
    for (const Tensor& source : {half, wide}) {
      const cpu::PackedMatrix narrow = pack(source, cpu::Packing::kNarrowest);
      EXPECT_EQ(2 * narrow.bytes(), plain.bytes());
      for (const auto& [rows, threads] : {std::pair{1, 1}, {2, 1}, {5, 1}, {4, 64}, {9, 1}}) {
        const Tensor left = Random({rows, depth}, 2);
        EXPECT_TRUE(multiply(left, narrow, threads) == multiply(left, plain, 1))
            << Name(dtype) << ", " << rows << " rows";
      }
      std::vector<float> column(depth), expected(depth);
      narrow.ReadColumn(columns - 2, column.data());
      plain.ReadColumn(columns - 2, expected.data());
      EXPECT_EQ(column, expected);
    }
    wide.mutable_data<float>()[wide.count() - 1] = 1.0001F;
    EXPECT_EQ(pack(wide, cpu::Packing::kNarrowest).dtype(), kFloat32);

    half.mutable_data<uint16_t>()[7] = dtype == kFloat16 ? 0xFC00 : 0xFF80;  // Infinite.
    const Tensor row = Random({1, depth}, 2);
    EXPECT_TRUE(multiply(row, pack(half, cpu::Packing::kNarrowest), 1) ==
                multiply(row, pack(Check(half.To(kFloat32)), cpu::Packing::kFloat32), 1));
  }
}

// Whole numbers, so that every type and order of summation gives one result.
void ExpectExactMatMul(DataType dtype, const Shape& left, const Shape& right) {
  SCOPED_TRACE(StrCat(dtype, ToString(left), " by ", ToString(right)));
  const auto values = [](const Shape& shape, int seed) { return RandomInts(shape, -9, 9, seed); };
  const Tensor a = values(left, 1), b = values(right, 2);
  const std::string type = dtype == kFloat32 ? "float" : dtype == kFloat64 ? "double" : std::string(Name(dtype));
  const Tensor y =
      Outputs(StrCat("g (", type, ToString(left), " a, ", type, ToString(right), " b) => (y) { y = MatMul(a, b) }"),
              {{"a", Check(a.To(dtype))}, {"b", Check(b.To(dtype))}})[0];
  const size_t rank = left.size() - 2;
  const int64_t rows = left[rank], depth = left.back(), columns = right.back();
  const Span<const int64_t> batch(y.shape().data(), rank);
  std::vector<double> expected;
  for (int64_t i = 0; i < ElementCount(batch); ++i) {
    const auto matrix = [&](const Tensor& x) {
      return x.data<int64_t>() + BroadcastOffset(i, batch, BroadcastStrides(x.shape(), rank + 2));
    };
    const int64_t *first = matrix(a), *second = matrix(b);
    for (int64_t at = 0; at < rows * columns; ++at) {
      int64_t sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += first[at / columns * depth + k] * second[k * columns + at % columns];
      expected.push_back(static_cast<double>(sum));
    }
  }
  EXPECT_TRUE(y == Make(dtype, y.shape(), expected));
}

TEST_P(CpuProduct, MultipliesSmallMatricesVectorsAndOtherTypes) {
  for (const DataType dtype : {kFloat32, kFloat64, kInt32, kInt64}) {
    ExpectExactMatMul(dtype, {9, 4, 4}, {9, 4, 4});
    ExpectExactMatMul(dtype, {7, 3, 3}, {7, 3, 1});
    ExpectExactMatMul(dtype, {3, 7, 5}, {3, 5, 43});
    ExpectExactMatMul(dtype, {2, 1, 2, 5, 2}, {3, 1, 2, 3});
    ExpectExactMatMul(dtype, {3, 2, 2}, {2, 3});
    ExpectExactMatMul(dtype, {1401, 3}, {3, 3});
    ExpectExactMatMul(dtype, {21, 37}, {37, 1});
    ExpectExactMatMul(dtype, {11, 1, 19}, {11, 19, 1});
    ExpectExactMatMul(dtype, {2, 10, 16}, {2, 16, 1});
    ExpectExactMatMul(dtype, {131, 2}, {2, 67});
    ExpectExactMatMul(dtype, {7, 1030}, {1030, 11});
    ExpectExactMatMul(dtype, {2, 3, 0}, {2, 0, 5});
  }
}

TEST_P(CpuProduct, FinishesSmallProducts) {
  for (const auto& [depth, columns] : {std::pair{3, 3}, {20, 1}}) {
    const Inputs inputs = {{"x", Random({203, depth}, 1)},
                           {"w", Random({columns, depth}, 2)},
                           {"b", Random({columns}, 3)},
                           {"r", Random({203, columns}, 4)}};
    EXPECT_TRUE(MatchesFloat64(R"(y = frit.Linear<transposed = 1, activation = "tanh">(x, w, b, r))", inputs, 1e-5));
  }
  EXPECT_TRUE(MatchesFloat64("y = frit.TransposedMatMul<transpose_b = 1, alpha = 0.5>(x, x)",
                             {{"x", Random({3, 27, 18}, 1)}}, 1e-5));
}

TEST_P(CpuProduct, GivesTheEpilogueAloneAtDepthZero) { ExpectMatchesFormula({7, 0, 21}); }

TEST_P(CpuProduct, AppliesEachActivationOnEitherSideOfTheResidual) {
  using enum Activation::Kind;
  const std::pair<Activation, double (*)(double)> activations[] = {
      {{kRelu}, [](double x) { return std::max(x, 0.0); }},
      {{kGelu}, [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }},
      {{kGeluTanh}, [](double x) { return x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2; }},
      {{kSilu, 1.5}, [](double x) { return x / (1 + std::exp(-1.5 * x)); }},
      {{kTanh}, std::tanh},
      {{kSigmoid}, [](double x) { return 1 / (1 + std::exp(-x)); }},
      {{kClip, -1, 2}, [](double x) { return std::clamp(x, -1.0, 2.0); }},
      {{kLeakyRelu, 0.25}, [](double x) { return x < 0 ? x / 4 : x; }},
      {{kHardSigmoid, 0.25, 0.5}, [](double x) { return std::clamp(x / 4 + 0.5, 0.0, 1.0); }},
      {{kHardSwish, 0.25, 0.5}, [](double x) { return x * std::clamp(x / 4 + 0.5, 0.0, 1.0); }},
  };
  for (const auto& [activation, formula] : activations) {
    for (const bool first : {false, true}) {
      ExpectMatchesFormula({5, 6, 37, false, {.activation = activation, .residual_first = first}, formula}, 1);
    }
  }
}

}  // namespace
}  // namespace frit::test
