#include "src/base/weight_pages.h"

#include <gtest/gtest.h>

#include "src/base/system/system.h"

namespace frit {
namespace {

TEST(WeightPages, AReleasedWeightGivesItsMemoryBackAndSparesItsNeighbours) {
  constexpr int64_t kBytes = (1 << 20) + 100;
  std::vector<Tensor> weights;
  for (uint8_t value = 1; value <= 3; ++value) {
    weights.push_back(AllocateWeight(kUint8, {kBytes}).value());
    std::fill_n(weights.back().mutable_data<uint8_t>(), kBytes, value);
  }
  const void* released = weights[1].data();
  weights[1] = Tensor();
  EXPECT_EQ(os::UntouchedBytes(released, kBytes), 1 << 20);
  EXPECT_EQ(std::ranges::count(weights[0].values<uint8_t>(), 1), kBytes);
  EXPECT_EQ(std::ranges::count(weights[2].values<uint8_t>(), 3), kBytes);
}

}  // namespace
}  // namespace frit
