// What happens when a model's file is replaced during and after its load.

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "providers/cpu/provider.h"
#include "src/onnx/export.h"
#include "src/ops/builder.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// The CPU, with something to do just before the weights are packed.
class Interrupted final : public Provider {
 public:
  explicit Interrupted(std::function<void()> interruption) : interruption_(std::move(interruption)) {}

  std::string_view name() const override { return cpu_->name(); }
  bool Supports(const Node& node) const override { return cpu_->Supports(node); }
  Status Rewrite(Graph& /*graph*/, const RewriteOptions& /*options*/, RewriteLog& /*log*/) const override {
    if (interruption_) std::exchange(interruption_, nullptr)();
    return OkStatus();
  }
  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const override {
    return cpu_->Compile(node, weights);
  }

 private:
  std::shared_ptr<const Provider> cpu_ = cpu::CreateProvider();
  mutable std::function<void()> interruption_;
};

// The parameter says whether the weights are external.
class ChangingFiles : public testing::TestWithParam<bool> {
 protected:
  ChangingFiles() { fs::create_directories(folder_ / "new"); }
  ~ChangingFiles() override { fs::remove_all(folder_); }

  // y = Concat(a, b) x w, where each element of w is `weight`.
  static void Save(const fs::path& path, int64_t columns, float weight) {
    Model model{.graph = std::make_unique<Graph>(StandardOps())};
    Builder b(*model.graph);
    const auto input = [&](const char* name) {
      return model.graph->AddInput(name, Fact::OfTensor(kFloat32, Dims{Dim::Symbol("n"), 1}));
    };
    Value* x = b.Op("Concat", {input("a"), input("b")}, {{"axis", 0}});
    const Tensor w = Tensor::Of<float>({1, columns}, std::vector<float>(columns, weight));
    model.graph->AddOutput("y", b.Op("MatMul", {x, b.Constant(w)}));
    Check(ExportFile(model, path, {.max_embedded_bytes = GetParam() ? 0 : SIZE_MAX}));
  }

  StatusOr<std::unique_ptr<Session>> LoadWhile(int64_t columns, std::function<void()> change) {
    Save(folder_ / "model.onnx", columns, 1);
    Save(folder_ / "new/model.onnx", columns, 2);
    return Session::Load(ModelSource::OfFile(folder_ / "model.onnx", {}),
                         {.providers = {std::make_shared<Interrupted>(std::move(change))}, .threads = 2});
  }

  static StatusOr<float> LastResult(const Session& session, int64_t rows_of_a) {
    FRIT_ASSIGN(const auto outputs, Evaluate(session, {{"a", Random({rows_of_a, 1}, 1)}, {"b", Floats({1, 1}, {5})}}));
    return outputs[0].tensor().values<float>().back();
  }

  void RewriteInPlace() const {
    std::fstream(live_, std::ios::in | std::ios::out | std::ios::binary)
        << std::ifstream(next_, std::ios::binary).rdbuf();
  }

  static constexpr int64_t kSmall = 1 << 14;
  static constexpr int64_t kLarge = 1 << 21;
  const fs::path folder_ = fs::path(testing::TempDir()) / StrCat("frit_changing_", getpid());
  const fs::path live_ = folder_ / (GetParam() ? "model.onnx.data" : "model.onnx");
  const fs::path next_ = folder_ / "new" / live_.filename();
};

TEST_P(ChangingFiles, CuttingOneShortDuringTheLoadIsAnError) {
  EXPECT_THAT(LoadWhile(kSmall, [&] { fs::resize_file(live_, 0); }).status().message(),
              HasSubstr(live_.string() + " was overwritten"));
}

TEST_P(ChangingFiles, SoIsRewritingItInPlaceWhateverItsDate) {
  const auto rewrite = [&] {
    // Past a tick of the clock that dates files.
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    const fs::file_time_type date = fs::last_write_time(live_);
    RewriteInPlace();
    fs::last_write_time(live_, date);
  };
  EXPECT_THAT(LoadWhile(kSmall, rewrite).status().message(), HasSubstr("overwritten"));
}

TEST_P(ChangingFiles, RenamingAnotherOverItLeavesTheLoadAlone) {
  const std::unique_ptr<Session> session = Check(LoadWhile(kLarge, [&] { fs::rename(next_, live_); }));
  EXPECT_EQ(Check(LastResult(*session, 1)), 5);
  fs::remove_all(folder_);
  EXPECT_EQ(Check(LastResult(*session, 2)), 5);
}

TEST_P(ChangingFiles, AVariantNeverTakesOtherWeights) {
  const std::unique_ptr<Session> small = Check(LoadWhile(kSmall, nullptr));
  RewriteInPlace();
  EXPECT_EQ(Check(LastResult(*small, 2)), 5);

  const std::unique_ptr<Session> large = Check(LoadWhile(kLarge, nullptr));
  fs::resize_file(live_, 1000);
  EXPECT_EQ(Check(LastResult(*large, 1)), 5);
  EXPECT_THAT(LastResult(*large, 2).status().message(), HasSubstr("overwritten"));
}

INSTANTIATE_TEST_SUITE_P(, ChangingFiles, testing::Bool());

}  // namespace
}  // namespace frit::test
