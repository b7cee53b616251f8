#include "src/base/shape.h"

#include <gtest/gtest.h>

namespace frit {
namespace {

TEST(Shape, CeilDivDoesNotOverflow) {
  EXPECT_EQ(CeilDiv(0, 3), 0);
  EXPECT_EQ(CeilDiv(6, 3), 2);
  EXPECT_EQ(CeilDiv(7, 3), 3);
  EXPECT_EQ(CeilDiv(7, INT64_MAX), 1);
  EXPECT_EQ(CeilDiv(INT64_MAX, 2), int64_t{1} << 62);
}

TEST(Shape, HasAtMost64Axes) {
  EXPECT_EQ(CheckedByteSize(Shape(64, 1), 4).value_or(0), 4);
  EXPECT_EQ(CheckedByteSize(Shape(65, 1), 4).status().message(), "a tensor has 65 axes; the limit is 64");
}

}  // namespace
}  // namespace frit
