#include "providers/cuda/chain.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace frit::cuda {
namespace {

constexpr const char* kSource = R"(#include "providers/cuda/kernels/combine.h"
using namespace frit::cuda;

template <int kWidth>
FRIT_DEVICE void Run(const ChainArgs& args) {
  WaitForEarlierKernels();
  ForEachMapItem<kWidth>(args, [](const auto& item) {
    float v[$0][kWidth];
$1  });
}

extern "C" __global__ void $2(const __grid_constant__ ChainArgs args) { Run<1>(args); }
extern "C" __global__ void $3(const __grid_constant__ ChainArgs args) { Run<kPack>(args); }
)";

// By its bits, as infinities and NaN have no literal.
std::string Literal(float number) { return absl::StrCat("BitCast<float>(", std::bit_cast<uint32_t>(number), "U)"); }

}  // namespace

std::string SourceOf(const Chain& chain) {
  std::string body;
  int count = 0;
  for (const Element type : chain.inputs) {
    absl::SubstituteAndAppend(&body, "    item.Load($0, Element($1), v[$0]);\n", count++, static_cast<int>(type));
  }
  for (const auto& [function, operands] : chain.steps) {
    absl::SubstituteAndAppend(&body, "    ApplyStep({Operation($0), $1, $2}, v[$3], v[$4], v[$5], v[$6]);\n",
                              static_cast<int>(function.operation), Literal(function.alpha), Literal(function.beta),
                              operands[0], operands[1], operands[2], count++);
  }
  absl::SubstituteAndAppend(&body, "    item.Store(Element($0), v[$1]);\n", static_cast<int>(chain.output), count - 1);
  return absl::Substitute(kSource, count, body, kByElementName, kByPackName);
}

}  // namespace frit::cuda
