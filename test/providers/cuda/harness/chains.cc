#include <memory>

#include "providers/cuda/kernels/combine.h"
#include "test/providers/cuda/harness/emulator.h"

namespace frit::test {
namespace {

template <int kWidth>
void RunChain(const cuda::Chain& chain, const void* args) {
  const auto v = std::make_unique<float[][kWidth]>(chain.inputs.size() + chain.steps.size());
  cuda::ForEachMapItem<kWidth>(*static_cast<const cuda::ChainArgs*>(args), [&](const auto& item) {
    int count = 0;
    for (; count < chain.inputs.size(); ++count) item.Load(count, chain.inputs[count], v[count]);
    for (const auto& [function, at] : chain.steps) cuda::ApplyStep(function, v[at[0]], v[at[1]], v[at[2]], v[count++]);
    item.Store(chain.output, v[count - 1]);
  });
}

}  // namespace

HostKernel HostKernelOf(const cuda::Chain& chain, bool packs) {
  const auto run = packs ? RunChain<cuda::kPack> : RunChain<1>;
  return {{[=](const void* args) { run(chain, args); }}, cuda::kBlockThreads, sizeof(cuda::ChainArgs)};
}

}  // namespace frit::test
