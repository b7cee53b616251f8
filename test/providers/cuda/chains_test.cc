#include <gmock/gmock.h>

#include <filesystem>

#include "providers/cuda/chain.h"
#include "providers/cuda/disk_cache.h"
#include "src/base/atomic_file.h"
#include "src/provider/module.h"
#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;
using cuda::Element;
using cuda::Operation;
using testing::HasSubstr;

TEST_P(Cuda, AChainOfElementwiseOperatorsIsOneKernel) {
  constexpr const char* kBody = "s = Sigmoid(a) m = Mul(s, b) t = Sub(c, m) l = LeakyRelu<alpha=0.3>(t) y = Add(l, a)";
  for (const DataType dtype : kRealTypeList) {
    for (const int64_t columns : {7, 40}) {
      const Inputs inputs = {{"a", Random({3, 30, columns}, 1, dtype)},
                             {"b", Random({columns}, 2, dtype)},
                             {"c", Random({3, 1, 1}, 3, dtype)}};
      ExpectSameAsCpu(kBody, inputs, "y", 2);
      EXPECT_EQ(Count(Check(Load(ModelOf(kBody, inputs), Options()))->graph(), "frit.Elementwise"), 1);
    }
  }
}

TEST_P(Cuda, AChainKeepsItsCastsAndOpenBounds) {
  ExpectSameAsCpu(R"(low = Constant<value_float=-0.5>() c = Clip(x, low) h = Cast<to=16>(c) w = Cast<to=1>(h)
                     d = Sub(w, x) b = Cast<to=9>(d) f = Cast<to=1>(b) y = Add(f, d))",
                  {{"x", Floats({4}, {-3, 1, 1.001, 1e30})}}, "y", 0);
}

const cuda::Chain& Gate() {
  static const cuda::Chain chain = {
      .inputs = {Element::kFloat16, Element::kFloat32},
      .steps = {{{Operation::kSilu, 2}, {0}}, {{Operation::kConstant, -HUGE_VALF}}, {{Operation::kWhere}, {1, 2, 3}}},
      .output = Element::kBFloat16};
  return chain;
}

TEST(ChainSource, LoadsTheInputsAndStoresTheLastStep) {
  const std::string source = SourceOf(Gate());
  EXPECT_THAT(source, HasSubstr("item.Load(0, Element(1), v[0]);\n    item.Load(1, Element(0), v[1]);"));
  EXPECT_THAT(source, HasSubstr("BitCast<float>(4286578688U), BitCast<float>(0U)}, v[0], v[0], v[0], v[3]);"));
  EXPECT_THAT(source, HasSubstr("v[1], v[2], v[3], v[4]);\n    item.Store(Element(2), v[4]);"));
}

TEST(CudaModule, NamesWhatAMachineWithoutAGpuLacks) {
  const auto provider = LoadProviderModule("cuda");
  if (provider.ok()) GTEST_SKIP() << "this machine has a GPU";
#ifdef FRIT_HAS_CUDA_MODULE
  EXPECT_THAT(provider.status().message(), testing::AnyOf(HasSubstr("NVIDIA driver"), HasSubstr("compute capability")));
#else
  EXPECT_THAT(provider.status().message(), HasSubstr("not built"));
#endif
}

TEST(DiskCache, RemakesOnlyWhatIsMissingOrDamaged) {
  const fs::path folder = fs::path(testing::TempDir()) / StrCat("frit-cache-", getpid());
  int made = 0;
  const auto get = [&](const fs::path& in, const char* key) {
    return Check(cuda::Cached(in, key, [&] { return StrCat(key, ++made); }));
  };
  EXPECT_EQ(get(folder, "a"), "a1");
  EXPECT_EQ(get(folder, "a"), "a1");
  const fs::path entry = fs::directory_iterator(folder)->path();
  EXPECT_EQ(get(folder, "b"), "b2");
  fs::resize_file(entry, fs::file_size(entry) - 1);
  EXPECT_EQ(get(folder, "a"), "a3");
  Check(WriteFile(entry, ""));
  EXPECT_EQ(get(folder, "a"), "a4");
  EXPECT_EQ(get(folder, "a"), "a4");
  // Not even root can make a folder inside a file.
  EXPECT_EQ(get(entry / "inside", "a"), "a5");
  fs::remove_all(folder);
}

}  // namespace
}  // namespace frit::test
