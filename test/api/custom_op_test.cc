#include <algorithm>
#include <memory>

#include "test/api/support.h"

namespace {

using frit::test::Elements;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr frit_result kLikeFirstInput = {FRIT_UNDEFINED, 0};
constexpr float kSamples[] = {1, -2, 3};

frit::Session Load(const std::string& graph, const frit::Options& options) {
  const std::string header = R"(<ir_version: 10, opset_import: ["": 21, "acme": 1]>)";
  return frit::Session::FromBytes(frit::test::Serialize(header + graph), options);
}

std::vector<frit::Value> RunGraph(const std::string& graph, const frit::Options& options) {
  return Load(graph, options).Run({{"x", frit::Value::Borrow(kSamples, {3})}});
}

void Scale(frit::Call& call) {
  const frit::Value x = call.input(0);
  const std::optional<frit::Value> by = call.attribute("by");
  const float factor = by ? *by->data<float>() : 1;
  std::transform(x.data<float>(), x.data<float>() + x.count(), static_cast<float*>(call.Allocate(0, x.shape())),
                 [&](float value) { return value * factor; });
}

// How a node of this operator fails.
std::string FailureOf(frit_result result, frit::Operator run) {
  try {
    RunGraph("g (float[N] x) => (y) { y = acme.Op(x) }",
             frit::Options().AddOperator("acme", "Op", {result}, std::move(run)));
  } catch (const frit::Error& error) {
    return error.what();
  }
  return "";
}

TEST(CustomOperator, RunsBetweenStandardOnesAndInBodies) {
  const auto outputs =
      RunGraph(R"(g (float[N] x) => (y, z) <int64 two = {2}> {
      r = Relu(x)  s = acme.Scale<by = 2.0>(r)  t = acme.Scale(s)  y = Add(t, x)
      z = Loop(two, "", x) <body = b (int64 i, bool c, float[N] v) => (c, w) { w = acme.Scale<by = 10.0>(v) }> })",
               frit::Options().AddProvider("cpu").AddOperator("acme", "Scale", {kLikeFirstInput}, Scale));
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(3, -2, 9));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(100, -200, 300));
}

TEST(CustomOperator, SizesItsResultsAndGivesStrings) {
  const auto positives = [](frit::Call& call) {
    EXPECT_EQ(call.input_count(), 2);
    EXPECT_EQ(call.input(0).kind(), FRIT_NONE);
    std::vector<float> kept = Elements(call.input(1));
    std::erase_if(kept, [](float value) { return value <= 0; });
    call.SetOutput(0, frit::Value::Borrow(kept.data(), {std::ssize(kept)}));
    call.SetOutput(1, frit::Value::Strings({std::string(call.attribute("words")->string(1))}, {}));
  };
  frit::Options options;
  options.AddOperator("acme", "Positives", {{FRIT_FLOAT32, -1}, {FRIT_STRING, -1}}, positives);
  options.AddOperator("acme", "Scale", {kLikeFirstInput}, Scale);
  const auto outputs = RunGraph(R"(g (float[N] x) => (y, word) {
      p, word = acme.Positives<words = ["a", "b"]>("", x)  n = Neg(p)  y = acme.Scale<by = 2.0>(n) })",
                                options);
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(-2, -6));
  EXPECT_EQ(outputs[1].string(0), "b");
}

TEST(CustomOperator, LivesAsLongAsASessionNeedsIt) {
  auto calls = std::make_shared<int>();
  const std::weak_ptr<int> watch = calls;
  std::optional<frit::Session> session = Load(
      "g () => (y) <float k = {2}> { a = acme.Count(k)  b = acme.Count(k)  y = Add(a, b) }",
      frit::Options().AddOperator("acme", "Count", {kLikeFirstInput}, [owned = std::move(calls)](frit::Call& call) {
        *static_cast<float*>(call.Allocate(0, {})) = static_cast<float>(++*owned);
      }));
  EXPECT_THAT(Elements(session->Run({})[0]), ElementsAre(1 + 2));
  EXPECT_THAT(Elements(session->Run({})[0]), ElementsAre(3 + 4));
  session.reset();
  EXPECT_TRUE(watch.expired());
}

TEST(CustomOperator, MistakesFailTheRun) {
  EXPECT_EQ(FailureOf(kLikeFirstInput, [](frit::Call&) { throw std::runtime_error("no licence"); }),
            "acme.Op node 'y': no licence");
  EXPECT_THAT(FailureOf(kLikeFirstInput, [](frit::Call&) {}), HasSubstr("did not set output 0"));
  EXPECT_THAT(FailureOf(kLikeFirstInput, [](frit::Call& call) { call.Allocate(0, {4}); }),
              HasSubstr("has shape [4], but is declared like input 0"));
  EXPECT_THAT(FailureOf(kLikeFirstInput, [](frit::Call& call) { call.Allocate(1, {3}); }), HasSubstr("no output 1"));
  EXPECT_THAT(FailureOf({FRIT_INT64, 0}, [](frit::Call& call) { call.SetOutput(0, call.input(0)); }),
              HasSubstr("is float32, but is declared as int64"));
  EXPECT_THAT(FailureOf({FRIT_UNDEFINED, 1}, Scale), HasSubstr("declared like input 1"));
  EXPECT_THAT(FailureOf({FRIT_UNDEFINED, -1}, Scale), HasSubstr("needs an element type"));
}

TEST(CustomOperator, CannotReplaceAnother) {
  EXPECT_THROW(frit::Options().AddOperator("", "Relu", {kLikeFirstInput}, Scale), frit::Error);
}

frit::OperatorFactory Describing(const frit::OutputDescription& output, const frit::Operator& run) {
  return {[=](frit::Node /*node*/) { return std::vector{output}; }, [=](frit::Node /*node*/) { return run; }};
}

TEST(OperatorFactory, MakesAKernelForEachNodeAndReleasesIt) {
  const auto alive = std::make_shared<int>();
  const auto compile = [&](frit::Node node) -> frit::Operator {
    EXPECT_EQ(node.version(), 1);
    EXPECT_EQ(node.input(0)->type(), "float32[N]");
    EXPECT_EQ(node.constant(0).kind(), FRIT_NONE);
    return [alive, offset = *node.constant(1).data<float>()](frit::Call& call) {
      const float* x = call.input(0).data<float>();
      auto* y = static_cast<float*>(call.Allocate(0, {3}));
      call.ParallelFor(3, [&](size_t i) { y[i] = x[i] + offset; });
    };
  };
  const auto infer = [](frit::Node node) {
    return std::vector<frit::OutputDescription>{{FRIT_FLOAT32, {{-1}}, {node.input(0)->dim_name(0)}}};
  };
  std::optional<frit::Session> session =
      Load("g (float[N] x) => (y) <float a = {10}, float b = {100}> { t = acme.Shift(x, a)  y = acme.Shift(t, b) }",
           frit::Options().AddOperatorFactory("acme", "Shift", {infer, compile}));
  EXPECT_EQ(alive.use_count(), 3);
  EXPECT_EQ(session->outputs()[0].type(), "float32[N]");
  EXPECT_THAT(Elements(session->Run({{"x", frit::Value::Borrow(kSamples, {3})}})[0]), ElementsAre(111, 108, 113));
  session.reset();
  EXPECT_EQ(alive.use_count(), 1);
}

TEST(OperatorFactory, HoldsResultsToTheirDescription) {
  const auto run = [](const frit::OutputDescription& output, const frit::Operator& body) {
    RunGraph("g (float[N] x) => (y) { y = acme.Op(x) }",
             frit::Options().AddOperatorFactory("acme", "Op", Describing(output, body)));
  };
  const auto four = [](frit::Call& call) { call.Allocate(0, {4}); };
  EXPECT_NO_THROW(run({FRIT_FLOAT32, {{-1}}, {"M"}}, four));
  EXPECT_FAILS(run({FRIT_FLOAT32, {{-1}}, {"N"}}, four), FRIT_INVALID, "has shape [4], but the operator described");
  EXPECT_FAILS(run({FRIT_FLOAT32, {{5}}}, four), FRIT_INVALID, "described it as [5]");
  EXPECT_FAILS(run({FRIT_FLOAT32, {{4, 1}}}, four), FRIT_INVALID, "described it as [4, 1]");
  EXPECT_FAILS(run({}, four), FRIT_INVALID, "the element type of output 0 is unknown");
  const auto throws = [](frit::Call& call) { call.ParallelFor(8, [](size_t) { throw std::runtime_error("late"); }); };
  EXPECT_FAILS(run({FRIT_FLOAT32}, throws), FRIT_FAILED, "late");
}

// Frit's own Neg is still there for the passes, and none of them takes the application's for it.
TEST(OperatorFactory, ReplacesAnOperatorInTheModelsNodesAlone) {
  frit::Options options;
  options.AddOperatorFactory("", "Neg", Describing({FRIT_FLOAT32, {{-1}}, {"N"}}, Scale));
  const std::string graph = "g (float[N] x) => (y) { a = Neg<by = 2.0>(x)  b = Neg<by = 2.0>(a)  y = Sub(b, x) }";
  EXPECT_THAT(Elements(RunGraph(graph, options)[0]), ElementsAre(3, -6, 9));
}

TEST(OperatorFactory, SavedModelsKeepWhatTheOperatorReads) {
  const auto run = [](frit::Call& call) { call.SetOutput(1, call.input(0)); };
  const auto infer = [](frit::Node node) {
    EXPECT_FALSE(node.output(0));
    return std::vector<frit::OutputDescription>();
  };
  frit::Options options;
  options.AddOperatorFactory("acme", "Relu", {infer, [=](frit::Node /*node*/) { return run; }});
  const std::string path = testing::TempDir() + "custom_operator_saved.onnx";
  frit::OptimizeBytes(frit::test::Serialize(R"(<ir_version: 10, opset_import: ["": 21, "acme": 1]>
      g (float[N] x) => (y) <float[N] t> { "", t = acme.Relu(x)  y = Neg(t) })"),
                      path, options);
  EXPECT_THAT(Elements(frit::Session(path, options).Run({{"x", frit::Value::Borrow(kSamples, {3})}})[0]),
              ElementsAre(-1, 2, -3));
}

}  // namespace
