// How providers/cuda/gpu chooses among cuDNN's engines, and the rules that the stub holds it to.

#include <gmock/gmock.h>

#include <cmath>

#include "absl/strings/str_join.h"
#include "providers/cpu/provider.h"
#include "providers/cuda/commands.h"
#include "providers/cuda/gpu/dnn_descriptor.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/stub/stub.h"

namespace frit::test::stub {
namespace {

using cuda::DnnDescriptor;
using testing::HasSubstr;

constexpr const char* kCompiler = "cuDNN's compiler";
// Of the stub's engines. Each of Frit's kernels takes kKernel, and two of those change the layout of a convolution.
constexpr double kKernel = 1, kFirst = 1, kDropsNan = 0.25, kKeepsNan = 0.5, kCompiled = 0.125, kLastResort = 8;
constexpr double kTransposes = 2 * kKernel;

class DnnOnTheStub : public testing::Test {
 protected:
  void SetUp() override {
#if !__has_builtin(__builtin_clear_padding)
    GTEST_SKIP() << "this compiler cannot clear padding, so equal lists may not compare equal";
#endif
    Reset();
    machine().kernel_milliseconds = kKernel;
  }
  void TearDown() override { ExpectNoReportsOrLeaks(); }
};

struct Outcome {
  double first_milliseconds = 0, tuned_milliseconds = 0;
  bool keeps_bits = true;
  int64_t refusals = 0;
};

// Runs the model until it is tuned, and holds every result to the CPU's.
Outcome RunUntilTuned(const std::string& body, const Inputs& inputs, bool max_autotune = false, int gpu = 0) {
  const std::string model = ModelOf(body, inputs);
  SessionOptions options = {.providers = {Check(OpenProvider(gpu)), cpu::CreateProvider()}, .threads = 1};
  options.rewrites.max_autotune = max_autotune;
  const auto session = Check(Load(model, options));
  const Tensor expected = Outputs(model, inputs, {.threads = 1})[0];
  const double tolerance = 4 * ToleranceOf(expected.dtype());
  Outcome outcome;
  Tensor first;
  for (int run = 0; run <= cuda::Commands::kRunsBeforeRecording + 1; ++run) {
    const double before = BusyMilliseconds();
    const Tensor actual = Outputs(*session, inputs)[0];
    (run == 0 ? outcome.first_milliseconds : outcome.tuned_milliseconds) = BusyMilliseconds() - before;
    if (run == 0) first = actual;
    EXPECT_TRUE(Close(actual, expected, tolerance, tolerance)) << body << " in run " << run;
    outcome.keeps_bits &= actual == first;
  }
  EXPECT_EQ(options.providers[0]->counts().at("failed_graph_captures"), 0);
  outcome.refusals = options.providers[0]->counts().at("cudnn_refusals");
  return outcome;
}

// Just large enough to be tuned. One pixel is NaN.
Outcome Convolve(std::string_view ending, bool max_autotune = false, int gpu = 0) {
  std::vector<double> pixels = Random({1, 2, 64, 33}, 1).ToDoubles();
  pixels[100] = NAN;
  return RunUntilTuned(StrCat("w = Constant<value = float[2, 2, 1, 2] {1.1, -2.3, 3, 4, 0.7, 6, -7, 8}>() "
                              "b = Constant<value = float[2] {0.3, -1}>() c = Conv(x, w, b) ",
                              ending),
                       {{"x", Floats({1, 2, 64, 33}, pixels)}}, max_autotune, gpu);
}

Outcome Attend(bool max_autotune) {
  return RunUntilTuned(
      "y = frit.Attention<heads=2, kv_heads=1, head_size=8, value_size=64, scale=0.3, merge_heads=1>(q, k, v)",
      {{"q", Random({1, 2, 32, 8}, 1, kFloat16)},
       {"k", Random({1, 1, 3, 8}, 2, kFloat16)},
       {"v", Random({1, 1, 3, 64}, 3, kFloat16)}},
      max_autotune);
}

TEST_F(DnnOnTheStub, TheBiasIsFusedAtOnceAndTheEngineIsTuned) {
  const Outcome outcome = Convolve("y = Identity(c)", /*max_autotune=*/false, /*gpu=*/1);
  EXPECT_EQ(outcome.first_milliseconds, kTransposes + kFirst);
  EXPECT_EQ(outcome.tuned_milliseconds, kTransposes + kDropsNan);
  EXPECT_TRUE(outcome.keeps_bits);
  EXPECT_FALSE(HasContext(0));
}

TEST_F(DnnOnTheStub, AnActivationMovesOnlyIntoAnEngineThatKeepsNan) {
  for (const char* ending : {"y = Relu(c)",
                             "low = Constant<value_float = 0.0>() high = Constant<value_float = 6.0>() "
                             "y = Clip(c, low, high)"}) {
    const Outcome outcome = Convolve(ending);
    EXPECT_EQ(outcome.first_milliseconds, kTransposes + kFirst + kKernel);
    EXPECT_EQ(outcome.tuned_milliseconds, kTransposes + kKeepsNan);
    EXPECT_TRUE(outcome.keeps_bits);
    EXPECT_EQ(outcome.refusals, 0);
  }
  EXPECT_EQ(Calls(kCompiler), 0);
}

TEST_F(DnnOnTheStub, SiluIsCompiledInOnlyOnRequest) {
  constexpr const char* kSilu = "s = Sigmoid(c) y = Mul(c, s)";
  EXPECT_EQ(Convolve(kSilu).tuned_milliseconds, kTransposes + kDropsNan + kKernel);
  EXPECT_EQ(Calls(kCompiler), 0);
  const Outcome outcome = Convolve(kSilu, /*max_autotune=*/true);
  EXPECT_EQ(outcome.first_milliseconds, kTransposes + kFirst + kKernel);
  EXPECT_EQ(outcome.tuned_milliseconds, kTransposes + kCompiled);
}

TEST_F(DnnOnTheStub, ARefusedEpilogueLeavesTheBareConvolution) {
  machine().has_fast_engines = false;
  const Outcome outcome = Convolve("y = Relu(c)");
  EXPECT_EQ(outcome.tuned_milliseconds, kTransposes + kLastResort + kKernel);
  EXPECT_EQ(outcome.refusals, 1);
}

TEST_F(DnnOnTheStub, WhatIsRefusedAltogetherIsCountedAndStillComputed) {
  for (const char* function : {"cudnnBackendFinalize", "cudnnBackendExecute"}) {
    machine().failing = {function};
    EXPECT_GT(Convolve("y = Relu(c)").refusals, 1) << function;
    EXPECT_EQ(Attend(/*max_autotune=*/true).tuned_milliseconds, kKernel) << function;
  }
}

TEST_F(DnnOnTheStub, AttentionIsHandedOverOnlyOnRequestAndToAFasterEngineThatAgrees) {
  const Outcome plain = Attend(/*max_autotune=*/false);
  EXPECT_EQ(plain.tuned_milliseconds, kKernel);
  EXPECT_TRUE(plain.keeps_bits);
  EXPECT_EQ(Calls("cudnnBackendCreateDescriptor"), 0);

  const Outcome offered = Attend(/*max_autotune=*/true);
  EXPECT_EQ(offered.first_milliseconds, kKernel);
  EXPECT_EQ(offered.tuned_milliseconds, kCompiled);
  EXPECT_EQ(offered.refusals, 0);

  machine().kernel_milliseconds = kCompiled;
  const int executions = Calls("cudnnBackendExecute");
  EXPECT_TRUE(Attend(/*max_autotune=*/true).keeps_bits);
  EXPECT_GT(Calls("cudnnBackendExecute"), executions);
}

TEST_F(DnnOnTheStub, TheStubHoldsDescriptorsToTheManual) {
  using Attributes = std::vector<DnnDescriptor::Attribute>;
  const auto report = [](cudnnBackendDescriptorType_t type, const Attributes& attributes) {
    EXPECT_FALSE(DnnDescriptor::Make(type, attributes).status().ok());
    return absl::StrJoin(TakeReports(), "\n");
  };
  constexpr auto kTensor = CUDNN_BACKEND_TENSOR_DESCRIPTOR;
  EXPECT_THAT(report(kTensor, {{CUDNN_ATTR_TENSOR_UNIQUE_ID, int64_t{1}}}), HasSubstr("is not set"));
  EXPECT_THAT(report(kTensor, {{CUDNN_ATTR_TENSOR_UNIQUE_ID, 1.0}}), HasSubstr("has type"));
  EXPECT_THAT(report(kTensor, {{CUDNN_ATTR_TENSOR_UNIQUE_ID, Shape{1, 2}}}), HasSubstr("cannot have 2 values"));
  EXPECT_THAT(report(kTensor, {{CUDNN_ATTR_POINTWISE_SWISH_BETA, 1.0}}), HasSubstr("has no attribute"));

  cudnnBackendDescriptor_t tensor = nullptr, operation = nullptr;
  cudnnBackendCreateDescriptor(kTensor, &tensor);
  cudnnBackendCreateDescriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, &operation);
  cudnnBackendSetAttribute(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &tensor);
  EXPECT_THAT(TakeReports(), testing::ElementsAre(HasSubstr("not finalised")));
  cudnnBackendDestroyDescriptor(tensor);
  cudnnBackendSetAttribute(operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &tensor);
  EXPECT_THAT(TakeReports(), testing::ElementsAre(HasSubstr("has been destroyed")));
  cudnnBackendDestroyDescriptor(operation);
}

}  // namespace
}  // namespace frit::test::stub
