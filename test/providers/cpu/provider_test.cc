#include <gtest/gtest.h>

#include "test/support/models.h"

namespace frit::test {
namespace {

TEST(CpuProvider, SelfSizedKernelsRefuseOtherKindsOfValue) {
  EXPECT_TRUE(Load("g (string[2] s) => (y, n) { y, n = StringSplit(s) }").ok());
  EXPECT_FALSE(Load("g (optional(string[2]) s) => (y, n) { y, n = StringSplit(s) }").ok());
}

}  // namespace
}  // namespace frit::test
