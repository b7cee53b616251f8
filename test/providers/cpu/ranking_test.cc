#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

FRIT_SIMD_SUITE(Ranking);

std::vector<Tensor> Results(std::string_view node, const Inputs& operands) {
  return Outputs(SingleNodeModel(node, operands), operands);
}

// NaN is the largest value, and the earlier of two equal ones is the better.
std::vector<int64_t> Best(const double* x, int64_t extent, int64_t stride, int64_t k, bool largest) {
  std::vector<int64_t> order(extent);
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.data(), order.data() + k, order.data() + extent, [=](int64_t i, int64_t j) {
    const double a = x[i * stride], b = x[j * stride];
    if (a == b || (a != a && b != b)) return i < j;
    return largest == (a > b || a != a);
  });
  order.resize(k);
  return order;
}

TEST_P(Ranking, FindsTheTopOfLinesOfAnyShape) {
  const std::pair<Shape, int64_t> cases[] = {{{19, 11, 1}, 1}, {{19, 3, 1}, 3},    {{2, 9, 21}, 4},   {{2, 300, 1}, 5},
                                             {{1, 90, 3}, 7},  {{1, 900, 1}, 200}, {{1, 36001, 1}, 3}};
  for (const auto& [shape, k] : cases) {
    std::vector<double> values = RandomInts(shape, -40, 40, 1).ToDoubles();
    std::ranges::copy(std::vector<double>{NAN, -0.0, INFINITY, -INFINITY, 0, -NAN}, values.end() - 40);
    const int64_t extent = shape[1], inner = shape[2];
    for (const bool largest : {true, false}) {
      std::vector<int64_t> indices(shape[0] * k * inner);
      std::vector<double> top(indices.size());
      for (int64_t line = 0; line < shape[0] * inner; ++line) {
        const double* x = &values[line / inner * extent * inner + line % inner];
        int64_t at = line / inner * k * inner + line % inner;
        for (const int64_t index : Best(x, extent, inner, k, largest)) {
          indices[at] = index;
          top[at] = x[index * inner];
          at += inner;
        }
      }
      for (const DataType dtype : {kFloat32, kFloat64}) {
        const std::vector<Tensor> results = Results(StrCat("v, i = TopK<axis = 1, largest = ", largest, ">(x, k)"),
                                                    {{"x", Make(dtype, shape, values)}, {"k", Ints({1}, {k})}});
        EXPECT_TRUE(Close(results[0], Make(dtype, {shape[0], k, inner}, top), 0, 0)) << ToString(shape);
        EXPECT_TRUE(Close(results[1], Ints({shape[0], k, inner}, indices))) << ToString(shape);
      }
    }
  }
}

// Boxes lie in 37 places, so only the best of each place survives, and most candidates do not.
TEST_P(Ranking, SuppressesAllButTheBestBoxOfEachPlace) {
  constexpr int64_t kBoxes = 370, kPlaces = 37;
  std::vector<double> boxes, scores;
  for (int64_t i = 0; i < kBoxes; ++i) {
    const auto place = static_cast<double>(i % kPlaces);
    boxes.insert(boxes.end(), {0, 9 * place, 10, 9 * place + 10});
    const int64_t turn = i / kPlaces;
    scores.push_back(100 * place + static_cast<double>(turn));
  }
  scores[0] = NAN;
  for (const auto& [limit, threshold, count] : {std::tuple{1000, -1.0, 37}, {20, -1.0, 20}, {1000, 1009.0, 26}}) {
    std::vector<int64_t> expected;
    for (int64_t i = 0; i < count; ++i) expected.insert(expected.end(), {0, 0, kBoxes - 1 - i});
    const Inputs operands = {{"b", Floats({1, kBoxes, 4}, boxes)},
                             {"s", Floats({1, 1, kBoxes}, scores)},
                             {"n", Ints({1}, {limit})},
                             {"o", Floats({1}, {0.5})},
                             {"t", Floats({1}, {threshold})}};
    EXPECT_EQ(Results("y = NonMaxSuppression(b, s, n, o, t)", operands)[0], Ints({count, 3}, expected));
  }
}

TEST(NonZero, ListsTheCoordinatesOfALargeTensorInOrder) {
  const Tensor x = RandomInts({7, 50, 101}, 0, 1, 1, kBool);
  std::vector<int64_t> expected;
  for (const auto& [stride, extent] : {std::pair{5050, 7}, {101, 50}, {1, 101}}) {
    for (int64_t i = 0, count = x.count(); i < count; ++i) {
      if (x.data<bool>()[i]) expected.push_back(i / stride % extent);
    }
  }
  EXPECT_TRUE(Results("y = NonZero(x)", {{"x", x}})[0] == Ints({3, std::ssize(expected) / 3}, expected));
}

TEST(Unique, SortsManyValuesOfAWideRange) {
  const std::vector<int64_t> distinct = {INT64_MIN, -5, 0, 1 << 20, INT64_MAX};
  std::vector<int64_t> values, inverse;
  for (int64_t i = 0; i < 200; ++i) {
    inverse.push_back(4 - i % 5);
    values.push_back(distinct[inverse.back()]);
  }
  const std::vector<Tensor> results = Results("y, f, i, c = Unique(x)", {{"x", Ints({200}, values)}});
  EXPECT_EQ(results[0], Ints({5}, distinct));
  EXPECT_EQ(results[1], Ints({5}, {4, 3, 2, 1, 0}));
  EXPECT_EQ(results[2], Ints({200}, inverse));
  EXPECT_EQ(results[3], Ints({5}, {40, 40, 40, 40, 40}));
}

}  // namespace
}  // namespace frit::test
