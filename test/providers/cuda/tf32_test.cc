#include "src/passes/pass.h"
#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

// TF32 has 10 bits of mantissa, so that this is 1, whichever way it rounds.
constexpr double kAboveOne = 1 + 0x1p-12;
// Large enough that cuBLASLt chooses tensor cores where it may.
constexpr int64_t kSide = 128;

// As frit_options_set_tf32 does.
SessionOptions WithTf32(SessionOptions options, const std::string& pin = "") {
  if (!pin.empty()) options.passes.keep_float32 = {pin};
  options.rewrites.allows_tf32 = [passes = options.passes](const Node& node) { return MayRoundFactors(node, passes); };
  return options;
}

// What the GEMM made of the factor kAboveOne.
double FactorSeen(std::string_view body, const SessionOptions& options, int64_t depth = kSide) {
  const Inputs inputs = {{"a", Floats({kSide, depth}, std::vector(kSide * depth, kAboveOne))},
                         {"b", Floats({depth, kSide}, std::vector(kSide * depth, 1.0))}};
  return Outputs(ModelOf(body, inputs), inputs, options)[0].ToDoubles().back() / static_cast<double>(depth);
}

TEST_P(Cuda, Tf32RoundsTheFactorsOfGemmsOnlyOnRequest) {
  for (const char* body : {"y = MatMul(a, b)", "y = Gemm(a, b)", "y = frit.Linear(a, b)"}) {
    SCOPED_TRACE(body);
    EXPECT_EQ(FactorSeen(body, WithTf32(Options())), 1);
    EXPECT_EQ(FactorSeen(body, Options()), kAboveOne);
  }
}

TEST_P(Cuda, Tf32SparesPinnedAndShallowGemms) {
  EXPECT_EQ(FactorSeen("y = MatMul(a, b)", WithTf32(Options(), "MatMul")), kAboveOne);
  EXPECT_EQ(FactorSeen("y = MatMul(a, b)", WithTf32(Options()), /*depth=*/4), kAboveOne);
}

TEST(Tf32, MeansNothingOnTheCpu) { EXPECT_EQ(FactorSeen("y = MatMul(a, b)", WithTf32({})), kAboveOne); }

}  // namespace
}  // namespace frit::test
