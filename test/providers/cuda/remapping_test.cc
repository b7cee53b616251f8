#include <gmock/gmock.h>

#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

using testing::HasSubstr;

constexpr DataType kOneTypeOfEachWidth[] = {kUint8, kFloat16, kFloat32, kInt64};

Tensor Any(const Shape& shape, int seed, DataType dtype) { return RandomInts(shape, 1, 250, seed, dtype); }

TEST_P(Cuda, PadReflectsWrapsAndRepeatsTheEdge) {
  for (const DataType dtype : kOneTypeOfEachWidth) {
    // The last axes, whole rows, more than the operand holds, what negative margins leave, and a single position.
    for (const char* pads : {"0, 0, 1, 2, 0, 0, 2, 1", "0, 1, 0, 0, 0, 2, 0, 0", "3, 0, 11, 0, 0, 0, 9, 0",
                             "0, -1, 2, -3, 0, 4, -1, 7", "-1, 0, 0, 0, 2, 0, 0, 0"}) {
      ExpectSameAsCpu(StrCat("p = Constant<value_ints=[", pads, "]>() y = Pad<mode=\"reflect\">(x, p) ",
                             "z = Pad<mode=\"wrap\">(x, p) w = Pad<mode=\"edge\">(x, p)"),
                      {{"x", Any({2, 3, 4, 8}, 1, dtype)}}, "y, z, w", 0);
    }
  }
}

TEST_P(Cuda, TriluKeepsEitherSideOfAnyDiagonal) {
  for (const DataType dtype : kOneTypeOfEachWidth) {
    for (const int64_t k : {INT64_MIN, int64_t{-2}, int64_t{3}, INT64_MAX}) {
      ExpectSameAsCpu("y = Trilu(x, k) z = Trilu<upper=0>(x, k) w = Trilu(x)",
                      {{"x", Any({2, 5, 7}, 1, dtype)}, {"k", Ints({}, {k})}}, "y, z, w", 0);
    }
  }
}

TEST_P(Cuda, TensorScatterWritesAtEachEntrysPosition) {
  for (const DataType dtype : kOneTypeOfEachWidth) {
    const Inputs inputs = {{"cache", Any({2, 3, 6, 8}, 1, dtype)},
                           {"rows", Any({2, 3, 4, 8}, 2, dtype)},
                           {"ends", Any({2, 3, 6, 3}, 3, dtype)},
                           {"none", Any({2, 0, 6, 8}, 4, dtype)},
                           {"near", Ints({2}, {2, 1})},
                           {"far", Ints({2}, {INT64_MAX, -1})}};
    for (const char* call : {"(cache, rows, near)", "(cache, rows)", "<mode=\"circular\">(cache, rows, far)",
                             "<axis=3, mode=\"circular\">(cache, ends, far)", "<axis=1>(cache, none, near)"}) {
      ExpectSameAsCpu(StrCat("y = TensorScatter", call), inputs, "y", 0);
    }
  }
}

TEST_P(Cuda, ReverseSequenceTakesTimeFirstOrSecond) {
  for (const DataType dtype : kOneTypeOfEachWidth) {
    ExpectSameAsCpu("y = ReverseSequence(x, a) z = ReverseSequence<time_axis=1, batch_axis=0>(x, b)",
                    {{"x", Any({4, 3, 6}, 1, dtype)}, {"a", Ints({3}, {4, 0, 3})}, {"b", Ints({4}, {1, 3, 2, 0})}},
                    "y, z", 0);
  }
}

TEST_P(Cuda, APositionBeyondACacheOrASequenceIsAnError) {
  Inputs inputs = {{"x", Random({2, 5, 4}, 1)}, {"rows", Random({2, 2, 4}, 2)}, {"i", Ints({2}, {0, 0})}};
  for (const auto& [body, limit] :
       {std::pair{"y = TensorScatter(x, rows, i)", 3}, {"y = ReverseSequence<time_axis=1, batch_axis=0>(x, i)", 5}}) {
    const auto session = Check(Load(ModelOf(body, inputs), Options()));
    for (const int64_t bad : {int64_t{limit + 1}, int64_t{-1}, INT64_MAX, INT64_MIN}) {
      inputs["i"] = Ints({2}, {0, bad});
      EXPECT_THAT(Evaluate(*session, inputs).status().message(), HasSubstr("is out of range for an axis of size 5"));
      inputs["i"] = Ints({2}, {0, limit});
      EXPECT_TRUE(Evaluate(*session, inputs).ok());
    }
  }
}

}  // namespace
}  // namespace frit::test
