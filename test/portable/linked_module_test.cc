#include <gtest/gtest.h>

#include "src/provider/module.h"
#include "test/support/models.h"

namespace frit::test {
namespace {

TEST(LinkedModule, IsFoundByItsName) {
  EXPECT_EQ(Check(LoadProviderModule("mock"))->name(), "mock");
  EXPECT_FALSE(LoadProviderModule("quantum").ok());
}

}  // namespace
}  // namespace frit::test
