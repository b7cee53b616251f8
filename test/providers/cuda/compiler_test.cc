// The real NVRTC, which needs no GPU. This is a program of its own, as the other tests link the stub's.

#include "providers/cuda/gpu/compiler.h"

#include <gmock/gmock.h>

#include "providers/cuda/chain.h"
#include "test/support/models.h"

namespace frit::test {
namespace {

using cuda::Element;
using cuda::Operation;
using testing::HasSubstr;

std::string Gate() {
  return cuda::SourceOf(
      {.inputs = {Element::kFloat16, Element::kFloat32},
       .steps = {{{Operation::kSilu, 2}, {0}}, {{Operation::kConstant, -HUGE_VALF}}, {{Operation::kWhere}, {1, 2, 3}}},
       .output = Element::kBFloat16});
}

TEST(ChainSource, CompilesForTheOldestGpuBesideOthers) {
  const std::string sources[] = {Gate(), "nonsense", R"(extern "C" __global__ void Other() {})"};
  const auto codes = cuda::CompileAllForGpu(sources, 80, "");
  const std::string code = Check(codes[0]);
  EXPECT_TRUE(code.starts_with("\177ELF"));
  for (const char* name : {cuda::kByElementName, cuda::kByPackName}) EXPECT_NE(code.find(name), std::string::npos);
  EXPECT_THAT(codes[1].status().message(), HasSubstr("chain.cu(1)"));
  EXPECT_NE(Check(codes[2]).find("Other"), std::string::npos);
}

TEST(ChainSource, BecomesPtxThatWaitsForEarlierKernelsOnAnUnknownGpu) {
  const std::string code = Check(cuda::CompileForGpu(Gate(), 91, ""));
  EXPECT_THAT(code, HasSubstr(".target sm_90"));
  EXPECT_LT(code.find("griddepcontrol.wait"), code.find("ld.global"));
  EXPECT_THAT(code, testing::Not(HasSubstr("ld.global.nc")));
}

}  // namespace
}  // namespace frit::test
