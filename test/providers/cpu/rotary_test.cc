#include "test/support/float64_oracle.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

TEST(CpuRotary, TurnsEachTokenByItsOwnAnglesWhenTokensAreRows) {
  const Shape angles = {5, 1, 1, 12};
  for (const Shape& shape : {Shape{5, 1, 3, 14}, Shape{5, 3, 1, 14}, Shape{5, 1, 1, 12}}) {
    const Inputs inputs = {{"x", Random(shape, 1)}, {"cos", Random(angles, 2)}, {"sin", Random(angles, 3)}};
    EXPECT_TRUE(MatchesFloat64("y = frit.RotaryEmbedding(x, cos, sin)", inputs));
    EXPECT_TRUE(MatchesFloat64("y = frit.RotaryEmbedding<interleaved = 1>(x, cos, sin)", inputs));
  }
}

}  // namespace
}  // namespace frit::test
