#include "src/base/growing_pages.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace frit {
namespace {

TEST(GrowingPages, KeepTheirContentsAndAddZeros) {
  GrowingPages pages;
  for (size_t filled = 0, bytes = 1000; bytes < 8 << 20; filled = bytes, bytes *= 3) {
    ASSERT_EQ(pages.Grow(bytes), OkStatus());
    auto* start = static_cast<char*>(pages.data());
    EXPECT_EQ(std::count(start, start + filled, 1), filled);
    EXPECT_EQ(std::count(start + filled, start + bytes, 0), bytes - filled);
    std::fill_n(start, bytes, 1);
  }
}

}  // namespace
}  // namespace frit
