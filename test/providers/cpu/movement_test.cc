#include <gmock/gmock.h>

#include <cstring>

#include "providers/cpu/kernels/strided_copy.h"
#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

FRIT_SIMD_SUITE(DataMovement);

constexpr DataType kOneOfEachWidth[] = {kUint8, kInt16, kInt32, kInt64};

Tensor Noise(Shape shape, DataType dtype) {
  Tensor x = Check(Tensor::Allocate(dtype, std::move(shape)));
  auto* bytes = x.mutable_data<uint8_t>();
  for (uint32_t i = 0, count = x.bytes(), state = 1; i < count; ++i) bytes[i] = (state = state * 1664525 + 1) >> 24;
  return x;
}

// Element i of the result is element `source(i)` of x.
Tensor Pick(const Tensor& x, Shape shape, absl::FunctionRef<int64_t(int64_t)> source) {
  Tensor y = Check(Tensor::Allocate(x.dtype(), std::move(shape)));
  const size_t width = ElementSize(x.dtype());
  const auto* from = x.data<std::byte>();
  auto* to = y.mutable_data<std::byte>();
  for (int64_t i = 0, count = y.count(); i < count; ++i) std::memcpy(to + i * width, from + source(i) * width, width);
  return y;
}

std::vector<Tensor> Results(std::string_view node, const Inputs& operands) {
  return Outputs(SingleNodeModel(node, operands), operands);
}

void ExpectCopy(const Shape& shape, const StridedView& view, DataType dtype) {
  const Tensor x = Noise(shape, dtype);
  Tensor y = Check(Tensor::Allocate(dtype, view.shape));
  ThreadPool pool(1);
  cpu::StridedCopy(dtype, view).Run(x.data(), y.mutable_data(), pool);
  EXPECT_TRUE(y == Pick(x, view.shape, [&](int64_t i) { return view.OffsetOf(i); }))
      << Name(dtype) << ToString(view.shape) << " by " << ToString(view.strides);
}

TEST_P(DataMovement, TransposesPlanesPixelsAndAwkwardStrides) {
  const Shape shapes[] = {{2, 67}, {3, 67}, {4, 67},  {67, 2},  {67, 3},   {67, 4},  {3, 3},
                          {5, 9},  {6, 7},  {17, 19}, {37, 70}, {11, 512}, {70, 128}};
  for (const DataType dtype : kOneOfEachWidth) {
    for (const Shape& shape : shapes) ExpectCopy(shape, TransposeView(shape, {1, 0}), dtype);
  }
  ExpectCopy({3, 1500}, TransposeView({3, 1500}, {1, 0}), kInt64);
  ExpectCopy({1500, 3}, TransposeView({1500, 3}, {1, 0}), kInt64);
}

TEST_P(DataMovement, RepeatsReversesAndSkips) {
  for (const DataType dtype : kOneOfEachWidth) {
    for (const int64_t length : {2, 3, 4, 5, 32, 33, 71}) {
      ExpectCopy({35, 1}, ExpandView({35, 1}, {35, length}), dtype);
      ExpectCopy({2, length}, StridedView::Dense({2, length}).Narrowed(1, length - 1, length, -1), dtype);
      const Shape odd = {2, 2 * length - 1};
      ExpectCopy(odd, StridedView::Dense(odd).Narrowed(1, 0, length, 2), dtype);
    }
  }
}

TEST_P(DataMovement, CopiesAndGathersRowsOfAnyLength) {
  const Tensor order = Ints({4}, {2, -1, 0, 1});
  for (const int64_t length : {1, 2, 3, 4, 7, 8, 9, 16, 32, 33, 100, 600}) {
    ExpectCopy({3, length + 1}, StridedView::Dense({3, length + 1}).Narrowed(1, 1, length), kUint8);
    const Tensor x = Noise({3, length}, kUint8);
    const auto source = [&](int64_t i) { return (order.data<int64_t>()[i / length] + 3) % 3 * length + i % length; };
    EXPECT_TRUE(Results("y = Gather(x, i)", {{"x", x}, {"i", order}})[0] == Pick(x, {4, length}, source)) << length;
  }
}

TEST_P(DataMovement, GathersTheChannelsOfPixels) {
  for (const DataType dtype : kOneOfEachWidth) {
    const Tensor x = Noise({301, 3}, dtype);
    for (const int64_t count : {1, 3, 4}) {
      const Tensor order = RandomInts({count}, 0, 2, 5);
      const auto source = [&](int64_t i) { return i / count * 3 + order.data<int64_t>()[i % count]; };
      EXPECT_TRUE(Results("y = Gather<axis = 1>(x, i)", {{"x", x}, {"i", order}})[0] == Pick(x, {301, count}, source));
    }
  }
}

TEST_P(DataMovement, SplitsAndJoinsBandsOfColumns) {
  for (const auto& [rows, widths] :
       {std::pair<int64_t, Shape>{1500, {1, 1, 1}}, {70, {1, 5, 20}}, {2, {3, 4500, 90}}}) {
    const int64_t total = widths[0] + widths[1] + widths[2];
    const Tensor x = Noise({rows, total}, kInt32);
    const std::vector<Tensor> parts =
        Results("a, b, c = Split<axis = 1>(x, s)", {{"x", x}, {"s", Tensor::Vector<int64_t>(widths)}});
    for (int64_t part = 0, left = 0; part < 3; left += widths[part++]) {
      const int64_t width = widths[part];
      EXPECT_TRUE(parts[part] ==
                  Pick(x, {rows, width}, [&](int64_t i) { return i / width * total + left + i % width; }));
    }
    EXPECT_TRUE(Results("y = Concat<axis = 1>(a, b, c)", {{"a", parts[0]}, {"b", parts[1]}, {"c", parts[2]}})[0] == x);
  }
}

TEST(ElementIndices, MoveWholeRowsOnlyIfEveryRowRepeats) {
  const Tensor x = Random({2, 5, 11}, 1);
  const Tensor updates = Random({2, 7, 9}, 2);
  const Tensor rows = RandomInts({14}, 0, 4, 3);
  for (const bool repeats : {true, false}) {
    Tensor indices = Pick(rows, {2, 7, 9}, [](int64_t i) { return i / 9; });
    int64_t* index = indices.mutable_data<int64_t>();
    if (!repeats) index[125] = (index[125] + 1) % 5;
    const auto place = [&](int64_t i) { return (i / 63 * 5 + index[i]) * 11 + i % 9; };
    EXPECT_EQ(Results("y = GatherElements<axis = 1>(x, i)", {{"x", x}, {"i", indices}})[0], Pick(x, {2, 7, 9}, place));

    const Inputs operands = {{"x", x}, {"i", indices}, {"u", updates}};
    constexpr std::string_view kScatter = "y = ScatterElements<axis = 1, reduction = \"add\">(x, i, u)";
    Tensor sums = Check(x.Clone());
    for (int64_t i = 0; i < 126; ++i) sums.mutable_data<float>()[place(i)] += updates.data<float>()[i];
    EXPECT_EQ(Results(kScatter, operands)[0], sums);

    std::fill_n(index + 9, 9, 5);
    EXPECT_THAT(Failure(SingleNodeModel(kScatter, operands), operands),
                testing::HasSubstr("index 5 is out of range for an axis of size 5"));
  }
}

TEST(OneHot, CountsFromTheEndAndSkipsWhatIsOutOfRange) {
  Inputs operands = {{"i", Ints({4}, {1, -1, 3, -4})}, {"d", Floats({}, {3})}, {"v", Floats({2}, {5, 7})}};
  EXPECT_EQ(Results("y = OneHot<axis = 0>(i, d, v)", operands)[0],
            Floats({3, 4}, {5, 5, 5, 5, 7, 5, 5, 5, 5, 7, 5, 5}));
  operands["d"] = Floats({}, {-2});
  EXPECT_THAT(Failure(SingleNodeModel("y = OneHot(i, d, v)", operands), operands), testing::HasSubstr("depth is -2"));
}

}  // namespace
}  // namespace frit::test
