#include "src/onnx/export.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "src/base/atomic_file.h"
#include "src/onnx/import.h"
#include "src/ops/builder.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;

class ExportTest : public testing::Test {
 protected:
  ExportTest() { fs::create_directories(folder_); }
  ~ExportTest() override {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  // y = x + weight
  static Model Adding(const Tensor& weight) {
    Model model{.graph = std::make_unique<Graph>(StandardOps())};
    Builder b(*model.graph);
    Value* x = model.graph->AddInput("x", Fact::OfTensor(kFloat32, Dims{}));
    model.graph->AddOutput("y", b.Op("Add", {x, b.Constant(weight)}));
    return model;
  }

  static Tensor RunFile(const std::string& path, const Inputs& inputs) {
    return Outputs(*Check(Load(Check(ImportFile(path)))), inputs)[0];
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / StrCat("frit_export_", getpid());
  const std::string path_ = folder_ / "model.onnx";
  const Tensor weight_ = Random({5000}, 1);
};

TEST_F(ExportTest, WeightsPastTheLimitGoIntoAFileOfTheirOwn) {
  Model model = Adding(weight_);
  Check(ExportFile(model, path_, {.max_embedded_bytes = 100}));
  EXPECT_LT(fs::file_size(path_), 1000);
  EXPECT_EQ(fs::file_size(path_ + ".data"), weight_.bytes());
  EXPECT_TRUE(Close(RunFile(path_, {{"x", Floats({}, {0})}}), weight_, 0, 0));
}

TEST_F(ExportTest, ExternalWeightsAreAsPrivateAsTheFileThatIsReplaced) {
  Model model = Adding(weight_);
  Check(WriteFile(path_, "older"));
  fs::permissions(path_, fs::perms::owner_read);
  Check(ExportFile(model, path_, {.max_embedded_bytes = 100}));
  for (const std::string& file : {path_, path_ + ".data"})
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read);
}

TEST_F(ExportTest, WritesNothingIfTheModelIsOverwrittenMeanwhile) {
  Model first = Adding(weight_);
  Check(ExportFile(first, path_));
  Model model = Check(ImportFile(path_));
  fs::resize_file(path_, 100);
  EXPECT_THAT(ExportFile(model, folder_ / "saved.onnx").message(), testing::HasSubstr("overwritten"));
  EXPECT_FALSE(fs::exists(folder_ / "saved.onnx"));
}

TEST_F(ExportTest, NeverReplacesTheModelsOwnFiles) {
  Model first = Adding(weight_);
  Check(ExportFile(first, path_, {.max_embedded_bytes = 100}));
  const std::string renamed = folder_ / "renamed.onnx";
  fs::rename(path_, renamed);
  for (const std::string& target : {renamed, path_ + ".data", path_}) {
    Model model = Check(ImportFile(renamed));
    EXPECT_THAT(ExportFile(model, target, {.max_embedded_bytes = 100}).message(),
                testing::HasSubstr("is read from that file"));
  }
  EXPECT_TRUE(Close(RunFile(renamed, {{"x", Floats({}, {0})}}), weight_, 0, 0));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), fs::directory_iterator()), 2);
}

TEST_F(ExportTest, LeavesOutTheUncheckedTypeOfAnOptional) {
  Model model = Check(Import("g (float x) => (y) { o = Optional<type = [7]>(x)  y = OptionalGetElement(o) }"));
  Check(ExportFile(model, path_));
  const Model saved = Check(ImportFile(path_));
  EXPECT_FALSE(saved.graph->nodes()[0]->attributes.Has("type"));
  EXPECT_TRUE(Close(RunFile(path_, {{"x", Floats({}, {3})}}), Floats({}, {3})));
}

TEST_F(ExportTest, SpellsOutEveryFormOfShapeExpression) {
  const Dim m = Dim::Symbol("m");
  const Dim n = Dim::Symbol("n");
  const Dims dims = {3 * m * n - n + 2, FloorDiv(m, 2), FloorDiv(m - n, 3), Mod(m - n, 4),
                     Min(m, n),         Max(m, n),      Broadcast(m, n),    7};
  Model model{.graph = std::make_unique<Graph>(StandardOps())};
  model.graph->AddInput("x", Fact::OfTensor(kFloat32, Dims{m, n}));
  model.graph->AddOutput("y", Builder(*model.graph).DimsVector(dims));
  Check(ExportFile(model, path_));
  EXPECT_EQ(Count(*Check(ImportFile(path_)).graph, "frit.Dims"), 0);
  EXPECT_TRUE(Close(RunFile(path_, {{"x", Random({1, 6}, 1)}}), Ints({8}, {14, 0, -2, 3, 1, 6, 6, 7})));
  EXPECT_TRUE(Close(RunFile(path_, {{"x", Random({5, 1}, 1)}}), Ints({8}, {16, 2, 1, 0, 1, 5, 5, 7})));
}

TEST_F(ExportTest, ShapeExpressionsAreReadBackAsTheyWere) {
  const auto expressions = [](const Dims& shape) {
    const Dim &m = shape[0], &n = shape[1];
    return Dims{FloorDiv(m - n, 3), FloorDiv(m, n - 1), Broadcast(m, n)};
  };
  const Dims shape = {Dim::Symbol("m"), Dim::Symbol("n")};
  Model model{.graph = std::make_unique<Graph>(StandardOps())};
  model.graph->AddInput("x", Fact::OfTensor(kFloat32, shape));
  model.graph->AddOutput("y", Builder(*model.graph).DimsVector(expressions(shape)));
  Check(ExportFile(model, path_));
  const Model saved = Check(ImportFile(path_));
  EXPECT_EQ(saved.graph->outputs()[0]->fact.elements, expressions(saved.graph->inputs()[0]->shape()));
}

}  // namespace
}  // namespace frit::test
