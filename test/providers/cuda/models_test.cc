#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "contrib_ops/contrib_ops.h"
#include "src/onnx/datum_file.h"
#include "src/onnx/import.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/cases.h"

namespace frit::test {
namespace {

namespace fs = std::filesystem;

// Classical models and Longformer's data-dependent sizes need the CPU.
bool RunsWhollyOnTheDevice(std::string_view name) {
  return std::ranges::none_of(std::array{"sklearn", "lightgbm", "xgboost", "longformer"},
                              [&](const char* part) { return name.find(part) != std::string_view::npos; });
}

StatusOr<std::unique_ptr<Session>> LoadCase(const fs::path& folder, SessionOptions options) {
  FRIT_ASSIGN(Model model, ImportFile(folder / "model.onnx", {.ops = &contrib::AllOps()}));
  return Load(std::move(model), std::move(options));
}

Inputs InputsOf(const fs::path& folder, const Session& session) {
  Inputs inputs;
  for (const Port& port : session.inputs()) {
    std::ifstream file(folder / StrCat("test_data_set_0/input_", inputs.size(), ".pb"), std::ios::binary);
    if (!file) break;
    const std::string bytes = (std::ostringstream() << file.rdbuf()).str();
    inputs[port.name] = Check(Check(ParseDatum(bytes, port.fact)).datum.Owned());
  }
  return inputs;
}

// `tolerance` is relative to each output's largest element.
void ExpectNearTheCpu(const fs::path& folder, const Session& session, double tolerance) {
  const auto reference = Check(LoadCase(folder, {.threads = 1}));
  const Inputs inputs = InputsOf(folder, session);
  const std::vector<Tensor> expected = Outputs(*reference, inputs);
  const std::vector<Tensor> actual = Outputs(session, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    double peak = 0;
    for (const double element : expected[i].ToDoubles()) peak = std::max(peak, std::abs(element));
    EXPECT_TRUE(Close(actual[i], expected[i], 0, tolerance * peak)) << "output " << i;
  }
}

TEST_P(Cuda, TheZooRunsWhollyOnTheDevice) {
  if (GetParam() == Backend::kAwkward) GTEST_SKIP() << "the operators' own tests cover alignment";
  SessionOptions options = Options();
  options.rewrites.disabled = {"drop_islands"};
  int count = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(Cases("zoo"))) {
    const fs::path& folder = entry.path();
    const std::string name = folder.filename();
    if (!RunsWhollyOnTheDevice(name)) continue;
    SCOPED_TRACE(name);
    const auto session = Check(LoadCase(folder, options));
    EXPECT_EQ(OperatorsOnCpu(session->graph()), "");
    ExpectNearTheCpu(folder, *session, name.find("fp16") != std::string::npos ? 5e-3 : 1e-4);
    ++count;
  }
  EXPECT_GT(count, 80);
}

TEST_P(Cuda, TheZooPassesItsOverflowChecksInFloat16) {
  if (GetParam() == Backend::kAwkward) GTEST_SKIP() << "the operators' own tests cover alignment";
  SessionOptions options = Options();
  options.passes.precision = kFloat16;
  for (const fs::directory_entry& entry : fs::directory_iterator(Cases("zoo"))) {
    if (!RunsWhollyOnTheDevice(entry.path().filename().string())) continue;
    const auto session = Check(LoadCase(entry.path(), options));
    EXPECT_EQ(Evaluate(*session, InputsOf(entry.path(), *session)).status(), OkStatus()) << entry.path();
  }
}

bool UsesTheDevice(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->provider->has_own_memory(); });
}

TEST_P(Cuda, OnnxsNodeTestsAndTheTrapsAgreeWithTheCpu) {
  if (GetParam() == Backend::kAwkward) GTEST_SKIP() << "the operators' own tests cover alignment";
  int count = 0;
  for (const char* suite : {"node", "traps"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(Cases(suite))) {
      SCOPED_TRACE(entry.path().filename());
      const auto reference = LoadCase(entry.path(), {.threads = 1});
      if (!reference.ok()) continue;  // The conformance test answers for these.
      const auto session = Check(LoadCase(entry.path(), Options()));
      if (!UsesTheDevice(session->graph())) continue;
      const Inputs inputs = InputsOf(entry.path(), *session);
      const std::vector<Tensor> expected = Outputs(**reference, inputs);
      const std::vector<Tensor> actual = Outputs(*session, inputs);
      for (size_t i = 0; i < expected.size(); ++i) {
        const double tolerance = 4 * ToleranceOf(expected[i].dtype());
        EXPECT_TRUE(!expected[i].defined() || Close(actual[i], expected[i], tolerance, tolerance)) << "output " << i;
      }
      ++count;
    }
  }
  EXPECT_GT(count, 800);
}

TEST_P(Cuda, TheFusedEncoderRunsInEachPrecision) {
  const fs::path folder = Cases("zoo") / "bert_sdpa_dyn18";
  for (const auto& [precision, tolerance] : {std::pair{kFloat32, 1e-5}, {kFloat16, 4e-3}, {kBFloat16, 3e-2}}) {
    SCOPED_TRACE(Name(precision));
    SessionOptions options = Options();
    options.passes.precision = precision;
    const auto session = Check(LoadCase(folder, options));
    EXPECT_EQ(OperatorsOnCpu(session->graph()), "");
    EXPECT_EQ(Count(session->graph(), "frit.EmbedLayerNormalization"), 1);
    EXPECT_EQ(Count(session->graph(), "frit.SkipLayerNormalization"), 4);
    EXPECT_EQ(std::ranges::count_if(
                  session->graph().nodes(),
                  [&](const Node* node) { return node->is("frit.Attention") && node->output()->dtype() == precision; }),
              2);
    ExpectNearTheCpu(folder, *session, tolerance);
  }
}

}  // namespace
}  // namespace frit::test
