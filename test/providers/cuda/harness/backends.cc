#include "test/providers/cuda/harness/backends.h"

#include <cstdlib>

#include "absl/strings/str_join.h"
#include "providers/cpu/provider.h"
#include "providers/cuda/provider.h"
#include "src/ops/op_def.h"
#include "src/provider/module.h"
#include "src/runtime/plan_time.h"
#include "test/providers/cuda/harness/emulated_device.h"
#include "test/providers/cuda/harness/guards.h"
#include "test/providers/cuda/stub/stub.h"

namespace frit::test {
namespace {

std::string NameOf(const testing::TestParamInfo<Backend>& info) {
  if (info.param == Backend::kGpu) return "Gpu";
  if (info.param == Backend::kStub) return "Stub";
  return info.param == Backend::kEmulated ? "Emulated" : "Awkward";
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(On, Cuda,
                         testing::Values(Backend::kEmulated, Backend::kAwkward, Backend::kStub, Backend::kGpu), NameOf);

void Cuda::SetUp() {
  if (GetParam() == Backend::kStub) {
#ifdef FRIT_HAS_CUDA_MODULE
    stub::Reset();
    provider_ = Check(stub::OpenProvider());
    return;
#else
    GTEST_SKIP() << "built without the CUDA toolkit";
#endif
  }
  if (GetParam() != Backend::kGpu) {
    const bool awkward = GetParam() == Backend::kAwkward;
    auto device = std::make_shared<EmulatedDevice>();
    device->has_epilogues = !awkward;
    if (awkward) device->largest_grid = 3;
    provider_ = WithGuards(cuda::CreateProvider(std::move(device)), /*misalign=*/awkward);
    return;
  }
  static const auto loaded = LoadProviderModule("cuda");
  if (!loaded.ok()) {
    if (std::getenv("FRIT_REQUIRE_GPU") != nullptr) FAIL() << loaded.status().message();
    GTEST_SKIP() << loaded.status().message();
  }
  provider_ = *loaded;
}

void Cuda::TearDown() {
  provider_ = nullptr;
#ifdef FRIT_HAS_CUDA_MODULE
  if (GetParam() == Backend::kStub) stub::ExpectNoReportsOrLeaks();
#endif
}

SessionOptions Cuda::Options() const { return {.providers = {provider_, cpu::CreateProvider()}, .threads = 1}; }

void Cuda::ExpectSameAsCpu(std::string_view body, const Inputs& inputs, std::string_view outputs, double slack,
                           std::source_location caller) const {
  const std::string model = ModelOf(body, inputs, outputs);
  const testing::ScopedTrace trace(caller.file_name(), static_cast<int>(caller.line()), model);
  const auto session = Load(model, Options());
  ASSERT_TRUE(session.ok()) << session.status();
  EXPECT_EQ(OperatorsOnCpu((*session)->graph()), "");
  const auto actual = Evaluate(**session, inputs);
  ASSERT_TRUE(actual.ok()) << actual.status();
  const std::vector<Tensor> expected = Outputs(model, inputs, {.threads = 1});
  for (size_t i = 0; i < expected.size(); ++i) {
    const double tolerance = slack * ToleranceOf(expected[i].dtype());
    EXPECT_TRUE(Close((*actual)[i].tensor(), expected[i], tolerance, tolerance)) << "output " << i;
  }
}

double ToleranceOf(DataType dtype) {
  if (dtype == kFloat16) return 0x1p-9;
  return dtype == kBFloat16 ? 0x1p-6 : 1e-5;
}

std::string ModelOf(std::string_view body, const Inputs& inputs, std::string_view outputs) {
  std::vector<std::string> declarations;
  for (const auto& [name, datum] : inputs) {
    const Tensor& tensor = datum.tensor();
    const std::string_view type = tensor.dtype() == kFloat32 ? "float" : Name(tensor.dtype());
    declarations.push_back(StrCat(type, tensor.rank() > 0 ? ToString(tensor.shape()) : "", " ", name));
  }
  return StrCat("g (", absl::StrJoin(declarations, ", "), ") => (", outputs, ") { ", body, " }");
}

std::string OperatorsOnCpu(const Graph& graph) {
  const PlanTimeNodes plan_time(graph);
  std::vector<std::string_view> names;
  for (const Node* node : graph.nodes()) {
    const bool computes = !node->def().is(Trait::kView) && !plan_time.contains(*node);
    if (computes && !node->provider->has_own_memory()) names.push_back(node->op());
  }
  return absl::StrJoin(names, " ");
}

}  // namespace frit::test
