#include "src/provider/weight_store.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <bit>
#include <filesystem>

#include "hwy/targets.h"
#include "src/base/denormals.h"
#include "src/base/memory_account.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;

class Weights : public testing::Test {
 protected:
  ~Weights() override { fs::remove_all(folder_); }

  // A weight in a file, whose reads are counted.
  Tensor InFile(const Tensor& contents, const std::string& origin) {
    const auto load = [this, contents](ThreadPool* /*pool*/) -> StatusOr<Buffer> {
      ++reads_;
      return Buffer(std::make_shared<Tensor>(contents), const_cast<void*>(contents.data()));
    };
    return Tensor::Lazy(contents.dtype(), contents.shape(), load, origin);
  }

  // Packs by reversing.
  StatusOr<Tensor> Pack(WeightStore& store, const Tensor& weight, std::string_view format = "reversed") {
    return store.Pack({&weight, nullptr}, format, [&]() -> StatusOr<Tensor> {
      ++packs_;
      FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kFloat32, weight.shape()));
      std::ranges::reverse_copy(weight.values<float>(), packed.mutable_data<float>());
      return packed;
    });
  }

  // A whole load of one weight.
  Tensor Load(const Tensor& weight, const std::string& cache = "", std::string_view format = "reversed") {
    WeightStore store(cache);
    Tensor packed = Check(Pack(store, weight, format));
    store.Publish();
    return packed;
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / StrCat("frit_weights_", getpid());
  const Tensor a_ = Random({64, 128}, 1), b_ = Random({64, 128}, 2);
  int reads_ = 0, packs_ = 0;
};

TEST_F(Weights, WithoutACacheNoLoadTrustsAFilesDates) {
  const Tensor first = Load(InFile(a_, "a"));
  EXPECT_EQ(Load(InFile(b_, "a")), Load(b_));
}

TEST_F(Weights, EqualOnesAreHeldOnceWhereverTheyComeFrom) {
  const Tensor first = Load(InFile(a_, "a"));
  EXPECT_EQ(Load(InFile(a_, "a copy")).data(), first.data());
  EXPECT_EQ(Load(a_).data(), first.data());
  // No sample sees the difference.
  Tensor almost = Check(a_.Clone());
  almost.mutable_data<float>()[100] += 1;
  EXPECT_NE(Load(almost), first);
  EXPECT_NE(Load(InFile(almost, "almost")), first);
}

TEST_F(Weights, OneThatManyNodesReadIsNotPackedForEach) {
  WeightStore store;
  const Tensor first = Check(Pack(store, a_));
  for (int node = 0; node < 10; ++node) EXPECT_EQ(Check(Pack(store, a_)).data(), first.data());
  EXPECT_LE(packs_, 2);
}

TEST_F(Weights, TheFormatTheShapeAndTheArithmeticArePartOfTheKey) {
  for (const std::string& cache : {std::string(), folder_.string()}) {
    packs_ = 0;
    const Tensor a = InFile(a_, "a");
    std::vector<Tensor> held = {Load(a, cache), Load(a, cache, "other"), Load(a.Reshaped({128, 64}), cache)};
    const FlushDenormals flushing(true);
    held.push_back(Load(a, cache));
    EXPECT_EQ(packs_, 4);
  }
}

TEST_F(Weights, SoIsTheInstructionSet) {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  if (std::has_single_bit(static_cast<uint64_t>(targets))) GTEST_SKIP() << "this processor has one instruction set";
  const Tensor in_memory = Load(InFile(a_, "a")), mapped = Load(b_, folder_);
  hwy::SetSupportedTargetsForTest(targets & (targets - 1));
  Load(InFile(a_, "a"));
  Load(b_, folder_);
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(packs_, 4);
}

// Its file may have been overwritten as it was read.
TEST_F(Weights, ALoadThatFailsLeavesNoKeyBehind) {
  for (const std::string& cache : {std::string(), folder_.string()}) {
    WeightStore failing(cache);
    const Tensor wrong = Check(Pack(failing, InFile(b_, "a")));
    EXPECT_EQ(Load(InFile(a_, "a"), cache), Load(a_));
  }
}

TEST_F(Weights, ACopyOfTheFileIsReadOnceAndNeverPacked) {
  const Tensor expected = Check(Load(InFile(a_, "a"), folder_).Clone());
  EXPECT_EQ(Load(InFile(a_, "a"), folder_), expected);
  EXPECT_EQ(Load(InFile(a_, "a copy"), folder_), expected);
  EXPECT_EQ(Load(InFile(a_, "a copy"), folder_), expected);
  EXPECT_EQ(std::pair(reads_, packs_), std::pair(2, 1));
}

TEST_F(Weights, EachAccountPaysOnceForAsLongAsItHolds) {
  for (const std::string& cache : {std::string(), folder_.string()}) {
    const auto load = [&](MemoryAccount& account) {
      const MemoryAccount::Scope scope(&account);
      return std::pair(Load(a_, cache), Load(a_, cache));
    };
    const auto first = std::make_shared<MemoryAccount>(MemoryAccount::Limits());
    const auto second = std::make_shared<MemoryAccount>(MemoryAccount::Limits());
    const auto held = load(*first);
    auto shared = load(*second);
    EXPECT_EQ(shared.second.data(), held.first.data());
    EXPECT_EQ(first->used(Memory::kHost), a_.bytes());
    EXPECT_EQ(second->used(Memory::kHost), a_.bytes());
    shared = {};
    EXPECT_EQ(second->used(Memory::kHost), 0);

    const auto small = std::make_shared<MemoryAccount>(MemoryAccount::Limits{a_.bytes() - 1, 0});
    const MemoryAccount::Scope scope(small.get());
    WeightStore store(cache);
    EXPECT_TRUE(absl::IsResourceExhausted(Pack(store, a_).status()));
  }
}

TEST_F(Weights, UnpackedOnesAreSharedButNeverWithTheApplicationsMemory) {
  WeightStore store;
  const Tensor applications = a_;
  EXPECT_EQ(Check(store.Share(applications)).data(), a_.data());
  const Tensor first = Check(store.Share(Tensor::Borrow(kFloat32, a_.shape(), a_.data())));
  EXPECT_NE(first.data(), a_.data());
  EXPECT_TRUE(first.shared());
  EXPECT_EQ(Check(store.Share(Check(a_.Clone()))).data(), first.data());
  EXPECT_EQ(store.counts().repeated, a_.bytes());
  EXPECT_NE(Check(store.Pack({&b_}, "as it is", [&] { return b_; })).data(), b_.data());
}

}  // namespace
}  // namespace frit::test
