#include "test/providers/cuda/harness/backends.h"

// Kernels that work in tiles, on shapes that span several tiles and end inside one.
namespace frit::test {
namespace {

TEST_P(Cuda, LongRowsAreNormalizedByBlocks) {
  for (const DataType dtype : {kFloat32, kFloat16}) {
    // The last is more than a block's registers hold.
    for (const int64_t size : {4096, 4104, 16392}) {
      const Inputs inputs = {{"x", Random({2, size}, 1, dtype)},
                             {"skip", Random({2, size}, 2, dtype)},
                             {"scale", Random({size}, 3, dtype)},
                             {"bias", Random({size}, 4, dtype)}};
      ExpectSameAsCpu("y, sum = frit.SkipLayerNormalization(x, skip, scale, bias) z = RMSNormalization(x, scale)",
                      inputs, "y, sum, z");
    }
  }
}

TEST_P(Cuda, TransposesInTiles) {
  for (const DataType dtype : {kUint8, kFloat16, kFloat32, kInt64}) {
    const Inputs x = {{"x", RandomInts({2, 33, 3, 40}, 0, 255, 1, dtype)}};
    for (const char* order : {"[0, 2, 3, 1]", "[3, 2, 0, 1]", "[0, 3, 1, 2]"}) {
      ExpectSameAsCpu(StrCat("y = Transpose<perm=", order, ">(x)"), x, "y", 0);
    }
  }
}

// Convolutions that double each channel put the channels last.
TEST_P(Cuda, GroupsInNhwcMayStraddleVectors) {
  struct Case {
    int64_t channels, groups, width;
  };
  for (const DataType dtype : {kFloat32, kFloat16}) {
    for (const auto& [channels, groups, width] : {Case{160, 16, 55}, {120, 4, 3}, {24, 24, 5}}) {
      const std::string image = StrCat("sizes = Constant<value_ints=[", channels, ", 1, 1, 1]>() ",
                                       "two = ConstantOfShape<value = float[1] {2}>(sizes) w = CastLike(two, x) ",
                                       "c = Conv<group=", channels, ">(x, w) ");
      const std::string op = StrCat("frit.GroupNormalization<groups=", groups);
      const Inputs inputs = {{"x", Random({2, channels, 2, width}, 1, dtype)},
                             {"scale", Random({channels}, 2, dtype)},
                             {"bias", Random({channels}, 3, dtype)},
                             {"each", Random({2, channels, 1, 1}, 4, dtype)},
                             {"both", Random({1, channels, 1, 1}, 5, dtype)}};
      const std::string body =
          StrCat(image, "y = ", op, ", silu=1>(c, scale, bias) z = ", op, ">(c, scale, bias, each) v = ", op,
                 ">(c, scale, bias, both) u, sum = ", op, ">(c, scale, bias, x)");
      constexpr std::string_view kResults = "y, z, v, u, sum";
      ExpectSameAsCpu(body, inputs, kResults, 2);
      EXPECT_EQ(Count(Check(Load(ModelOf(body, inputs, kResults), Options()))->graph(), "last.GroupNormalization"), 4);
    }
  }
}

}  // namespace
}  // namespace frit::test
