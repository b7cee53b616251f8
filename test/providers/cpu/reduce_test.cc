#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

Tensor Result(std::string_view node, const Inputs& operands, int threads = 2) {
  return Outputs(SingleNodeModel(node, operands), operands, {.threads = threads})[0];
}

// Shapes whose middle axis takes each path: short, whole and cut rows; and few, narrow, wide and cut columns.
const Shape kShapes[] = {{150, 2, 1}, {70, 3, 1},   {70, 7, 1}, {5, 77, 1},   {2, 4500, 1},
                         {9, 3, 3},   {1, 4300, 3}, {2, 6, 70}, {1, 3, 1100}, {1, 133, 65}};

// Calls `body(index, values, stride)` for each line along the middle axis.
template <class Body>
void ForEachLine(const Tensor& x, const Body& body) {
  const std::vector<double> values = x.ToDoubles();
  const int64_t size = x.shape()[1], inner = x.shape()[2];
  for (int64_t line = 0; line < x.shape()[0] * inner; ++line) {
    const int64_t start = line / inner * size * inner + line % inner;
    body(start, values.data() + start, inner);
  }
}

void ExpectFold(std::string_view op, const Tensor& x, double start, double (*step)(double total, double next)) {
  const int64_t size = x.shape()[1];
  std::vector<double> expected;
  ForEachLine(x, [&](int64_t /*index*/, const double* line, int64_t stride) {
    double total = start;
    for (int64_t i = 0; i < size; ++i) total = step(total, line[i * stride]);
    expected.push_back(op == "ReduceMean" ? total / size : op == "ReduceL2" ? std::sqrt(total) : total);
  });
  const Tensor actual = Result(StrCat("y = ", op, "(x, axes)"), {{"x", x}, {"axes", Ints({1}, {1})}});
  EXPECT_TRUE(Close(actual, Make(x.dtype(), actual.shape(), expected), 2e-7, 0))
      << op << " of " << Name(x.dtype()) << ToString(x.shape());
}

// The elements are whole numbers, so every order of adding gives one result.
FRIT_SIMD_SUITE(Reduce);

TEST_P(Reduce, FoldsEveryKindOfLine) {
  for (const Shape& shape : kShapes) {
    for (const DataType dtype : {kFloat32, kFloat64, kInt32, kInt64, kInt8, kUint8}) {
      const Tensor x = RandomInts(shape, dtype == kUint8 ? 0 : -40, dtype == kUint8 ? 200 : 40, 1, dtype);
      ExpectFold("ReduceMax", x, -kInf, [](double a, double b) { return std::max(a, b); });
      if (ElementSize(dtype) > 1) ExpectFold("ReduceMean", x, 0, [](double a, double b) { return a + b; });
      if (dtype == kFloat32) ExpectFold("ReduceL2", x, 0, [](double a, double b) { return a + b * b; });
    }
  }
}

TEST_P(Reduce, HasEveryFoldForEveryType) {
  for (const Shape& shape : {Shape{3, 19, 1}, Shape{1, 6, 19}}) {
    for (const DataType dtype : {kFloat32, kFloat64, kFloat16, kInt32, kInt64, kUint32, kUint64}) {
      const Tensor x = RandomInts(shape, kUnsignedTypes.contains(dtype) ? 0 : -9, 9, 1, dtype);
      ExpectFold("ReduceMin", x, kInf, [](double a, double b) { return std::min(a, b); });
      ExpectFold("ReduceSum", x, 0, [](double a, double b) { return a + b; });
      ExpectFold("ReduceL1", x, 0, [](double a, double b) { return a + std::abs(b); });
      ExpectFold("ReduceSumSquare", x, 0, [](double a, double b) { return a + b * b; });
      ExpectFold("ReduceProd", RandomInts(shape, 1, 2, 1, dtype), 1, [](double a, double b) { return a * b; });
    }
  }
}

TEST_P(Reduce, FindsTheFirstOrTheLastExtreme) {
  for (Shape shape : kShapes) {
    for (const DataType dtype : {kFloat32, kFloat64, kInt16, kUint64}) {
      const Tensor x = RandomInts(shape, 0, shape[1] / 3 + 1, 1, dtype);
      std::vector<int64_t> first_max, last_min;
      ForEachLine(x, [&](int64_t /*index*/, const double* line, int64_t stride) {
        int64_t high = 0, low = 0;
        for (int64_t i = 0; i < shape[1]; ++i) {
          if (line[i * stride] > line[high * stride]) high = i;
          if (line[i * stride] <= line[low * stride]) low = i;
        }
        first_max.push_back(high);
        last_min.push_back(low);
      });
      const Shape reduced = {shape[0], 1, shape[2]};
      EXPECT_EQ(Result("y = ArgMax<axis = 1>(x)", {{"x", x}}), Ints(reduced, first_max)) << ToString(shape);
      EXPECT_EQ(Result("y = ArgMin<axis = 1, select_last_index = 1>(x)", {{"x", x}}), Ints(reduced, last_min))
          << ToString(shape);
    }
  }
}

TEST_P(Reduce, NaNIsTheExtremeOfEveryKindOfLine) {
  for (const Shape& shape : kShapes) {
    std::vector<double> values(ElementCount(shape), 1);
    values[shape[1] / 2 * shape[2]] = kNaN;
    values[0] = kInf;
    const Inputs operands = {{"x", Floats(shape, values)}, {"a", Ints({1}, {1})}};
    EXPECT_TRUE(std::isnan(Result("y = ReduceMax(x, a)", operands).ToDoubles()[0])) << ToString(shape);
    EXPECT_TRUE(std::isnan(Result("y = ReduceMin(x, a)", operands).ToDoubles()[0])) << ToString(shape);
    EXPECT_EQ(Result("y = ArgMax<axis = 1>(x)", operands).ToInts()[0], shape[1] / 2) << ToString(shape);
  }
}

TEST_P(Reduce, AccumulatesInEitherDirection) {
  const auto expect = [](const Tensor& x, bool product, bool exclusive_reverse) {
    std::vector<double> expected(x.count());
    const int64_t size = x.shape()[1];
    ForEachLine(x, [&](int64_t index, const double* line, int64_t stride) {
      double total = product ? 1 : 0;
      for (int64_t step = 0; step < size; ++step) {
        const int64_t at = (exclusive_reverse ? size - 1 - step : step) * stride;
        const double before = std::exchange(total, product ? total * line[at] : total + line[at]);
        expected[index + at] = exclusive_reverse ? before : total;
      }
    });
    const std::string node = StrCat("y = ", product ? "CumProd" : "CumSum",
                                    exclusive_reverse ? "<exclusive = 1, reverse = 1>" : "", "(x, a)");
    EXPECT_EQ(Result(node, {{"x", x}, {"a", Ints({}, {1})}}), Make(x.dtype(), x.shape(), expected))
        << node << ToString(x.shape());
  };
  for (const bool exclusive_reverse : {false, true}) {
    for (const DataType dtype : {kFloat32, kFloat64, kInt32, kInt64}) {
      for (const Shape& shape : {Shape{71, 3, 1}, Shape{2, 20, 3}, Shape{2, 19, 21}, Shape{1, 6, 1100}}) {
        for (const bool product : {false, true}) expect(RandomInts(shape, 1, 2, 1, dtype), product, exclusive_reverse);
      }
    }
    // These are cut into pieces.
    if (exclusive_reverse) expect(RandomInts({1, 259, 520}, -9, 9, 1, kFloat32), false, exclusive_reverse);
    expect(RandomInts({1, 65541, 1}, -9, 9, 1, kFloat32), false, exclusive_reverse);
    expect(RandomInts({1, 7301, 9}, -9, 9, 1, exclusive_reverse ? kInt32 : kFloat32), false, exclusive_reverse);
  }
}

TEST_P(Reduce, BitsDoNotDependOnTheThreads) {
  for (const Shape& shape : {Shape{1, 70, 1000}, Shape{14000, 5, 1}, Shape{1, 1, 70000}}) {
    const Inputs operands = {{"x", Random(shape, 1)}, {"a", Ints({1}, {1})}, {"s", Random({shape[1]}, 2)}};
    for (const char* node : {"y = ReduceSum(x, a)", "y = Softmax<axis = 1>(x)", "y = InstanceNormalization(x, s, s)"}) {
      EXPECT_EQ(Result(node, operands, 1), Result(node, operands, 3)) << node << ToString(shape);
    }
  }
}

TEST_P(Reduce, AgreesWithFloat64OverAnyAxes) {
  const std::pair<Shape, std::vector<int64_t>> cases[] = {{{5, 3, 37}, {2}}, {{5, 3, 300}, {0}}, {{5, 3, 1, 7}, {0, 3}},
                                                          {{4, 1, 6}, {1}},  {{3, 0, 2}, {1}},   {{70001}, {0}},
                                                          {{9001, 11}, {0}}};
  for (const char* op : {"ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp"}) {
    for (const auto& [shape, axes] : cases) {
      const Inputs operands = {{"x", Random(shape, 1)}, {"axes", Tensor::Vector<int64_t>(axes)}};
      EXPECT_TRUE(MatchesFloat64(StrCat("y = ", op, "(x, axes)"), operands)) << op << ToString(shape);
    }
  }
}

TEST_P(Reduce, LongSumsCountEveryElementAndKeepTheirAccuracy) {
  const Tensor x = Floats({300001, 3}, std::vector<double>(900003, 0.1));
  EXPECT_TRUE(Close(Result("y = ReduceSum(x)", {{"x", x}}), Floats({1, 1}, {90000.3}), 1e-6));
  EXPECT_TRUE(Close(Result("y = ReduceSum(x, axes)", {{"x", x}, {"axes", Ints({1}, {0})}}),
                    Floats({1, 3}, {30000.1, 30000.1, 30000.1}), 1e-6));
}

TEST_P(Reduce, NaNIsTheExtremeElement) {
  const Tensor x = Floats({2, 3}, {1, kNaN, 3, 4, 5, kInf});
  EXPECT_TRUE(Close(Result("y = ReduceMax(x, a)", {{"x", x}, {"a", Ints({1}, {1})}}), Floats({2, 1}, {kNaN, kInf})));
  EXPECT_TRUE(Close(Result("y = ReduceMin(x, a)", {{"x", x}, {"a", Ints({1}, {0})}}), Floats({1, 3}, {1, kNaN, 3})));
  EXPECT_EQ(Result("y = ArgMax<axis = 1>(x)", {{"x", x}}), Ints({2, 1}, {1, 2}));
}

TEST(ReduceMax, OfNothingIsTheLowestValueOfItsType) {
  EXPECT_EQ(Result("y = ReduceMax(x)", {{"x", Make(kInt32, {0}, {})}}), Make(kInt32, {1}, {-0x1p31}));
  EXPECT_EQ(Result("y = ReduceMin(x)", {{"x", Make(kBool, {0}, {})}}), Make(kBool, {1}, {1}));
}

}  // namespace
}  // namespace frit::test
