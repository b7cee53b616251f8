// The library as a whole: which it is, its tables, its environment and its providers.

#include "test/dropin/client.h"

#include <cpu_provider_factory.h>

#include <cstdlib>

#include "test/support/serialize.h"

namespace frit::test {

std::string ModelBytes(const std::string& graph, const std::string& header) {
  return SerializeWhole(R"(<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3])" + header + ">" + graph);
}

Ort::Value Over(Floats& elements, const Extents& shape) {
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault), elements.data(),
                                  elements.size(), shape.data(), shape.size());
}

Ort::Value Fetch(Ort::Session& session, const char* output, const Ort::Value& x, const Ort::RunOptions& options) {
  const char* input = "x";
  return std::move(session.Run(options, &input, &x, 1, &output, 1)[0]);
}

Ort::Session Client::Load(const std::string& graph, const std::string& header) {
  const std::string bytes = ModelBytes(graph, header);
  return {env, bytes.data(), bytes.size(), options};
}

namespace {

using namespace testing;

using Environment = Client;
using Providers = Client;
using FritOnly = Client;

bool HasGpu() { return Ort::GetAvailableProviders()[0] == "CUDAExecutionProvider"; }

void Record(void* lines, OrtLoggingLevel /*level*/, const char* /*category*/, const char* id, const char* /*location*/,
            const char* message) {
  static_cast<Texts*>(lines)->push_back(std::string(id) + ": " + message);
}

TEST(Library, IsTheOneExpected) {
  const char* expected = std::getenv("EXPECTED_LIBRARY");
  ASSERT_NE(expected, nullptr) << "set EXPECTED_LIBRARY to Frit or ORT";
  EXPECT_THAT(Ort::GetBuildInfoString(), StartsWith(expected));
  EXPECT_THAT(Ort::GetVersionString(), StartsWith("1."));
}

TEST(Library, ServesOldVersionsAndNotFutureOnes) {
  EXPECT_NE(OrtGetApiBase()->GetApi(1), nullptr);
  EXPECT_EQ(OrtGetApiBase()->GetApi(1000), nullptr);
}

TEST(Library, HasTheTablesThatBindingsRead) {
  EXPECT_NE(Ort::GetApi().GetCompileApi()->CompileModel, nullptr);
  EXPECT_NE(Ort::GetApi().GetModelEditorApi()->CreateModel, nullptr);
  EXPECT_NE(Ort::GetApi().GetEpApi()->CreateEpDevice, nullptr);
  EXPECT_NE(Ort::GetApi().GetInteropApi(), nullptr);
}

TEST(Library, KeepsAStatusAndReleasesNull) {
  const Ort::Status status("text", ORT_EP_FAIL);
  EXPECT_EQ(status.GetErrorCode(), ORT_EP_FAIL);
  EXPECT_EQ(status.GetErrorMessage(), "text");
  Ort::GetApi().ReleaseStatus(nullptr);
  Ort::GetApi().ReleaseValue(nullptr);
  Ort::GetApi().ReleaseSession(nullptr);
  Ort::GetApi().ReleaseEnv(nullptr);
}

TEST(Library, KeepsKeyValuePairs) {
  Ort::KeyValuePairs pairs({{"a", "1"}, {"b", "2"}});
  pairs.Add("a", "3");
  pairs.Remove("b");
  EXPECT_EQ(pairs.GetValue("b"), nullptr);
  EXPECT_THAT(pairs.GetKeyValuePairs(), ElementsAre(Pair("a", "3")));
}

TEST(Logging, GoesToTheEnvironmentsFunctionAtItsLevel) {
  Texts lines;
  Ort::Env env(ORT_LOGGING_LEVEL_ERROR, "id", Record, &lines);
  const std::string bytes = ModelBytes(kAddAndNegate);
  const Ort::Session quiet(env, bytes.data(), bytes.size(), Ort::SessionOptions());
  EXPECT_THAT(lines, IsEmpty());
  env.UpdateEnvWithCustomLogLevel(ORT_LOGGING_LEVEL_INFO);
  const Ort::Session loud(env, bytes.data(), bytes.size(), Ort::SessionOptions());
  EXPECT_THAT(lines, Contains(HasSubstr("Session successfully initialized")));
}

TEST_F(Environment, LetsASessionLogElsewhere) {
  Texts lines;
  options.SetLogId("mine").SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options, Record, &lines));
  Load(kAddAndNegate);
  EXPECT_THAT(lines, Contains(StartsWith("mine: Session successfully initialized")));
}

TEST_F(Environment, IsSharedUntilItsLastRelease) {
  EXPECT_EQ(static_cast<OrtEnv*>(Ort::Env()), static_cast<OrtEnv*>(env));
  env.DisableTelemetryEvents();
  EXPECT_EQ(Load(kAddAndNegate).GetInputCount(), 1);
}

TEST_F(Environment, LendsThreadsOnlyIfItHasThem) {
  options.DisablePerSessionThreads();
  EXPECT_THROW(Load(kAddAndNegate), Ort::Exception);
  env = Ort::Env(nullptr);
  env = Ort::Env(Ort::ThreadingOptions().SetGlobalIntraOpNumThreads(2).SetGlobalSpinControl(0));
  Ort::Session session = Load(kAddAndNegate);
  EXPECT_THAT(Elements(Fetch(session, "sum", Row({1, 2}))), ElementsAre(11, 22));
}

TEST_F(Providers, EndWithTheCpuAndRefuseOthers) {
  EXPECT_EQ(Ort::GetAvailableProviders().back(), "CPUExecutionProvider");
  EXPECT_THAT([&] { options.AppendExecutionProvider("Nonsense"); }, Fails(ORT_INVALID_ARGUMENT));
  EXPECT_THAT([&] { options.AppendExecutionProvider("QNN"); },
              Fails(ORT_INVALID_ARGUMENT, "QNN execution provider is not supported in this build"));
  EXPECT_THROW(options.AppendExecutionProvider_TensorRT({}), Ort::Exception);
  Ort::ThrowOnError(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
  EXPECT_EQ(Load(kAddAndNegate).GetInputCount(), 1);
}

TEST_F(Providers, WithoutAGpuCudaFailsAndTheCpuRuns) {
  if (HasGpu()) GTEST_SKIP() << "there is a GPU";
  EXPECT_THAT([&] { options.AppendExecutionProvider_CUDA({}); }, Fails(ORT_FAIL));
  EXPECT_THAT([] { Ort::CUDAProviderOptions().Update({{"device_id", "0"}}); }, Fails(ORT_FAIL));
  Ort::Session session = Load(kAddAndNegate);
  EXPECT_THAT(Elements(Fetch(session, "sum", Row({1, 2}))), ElementsAre(11, 22));
}

TEST_F(Providers, ListTheCpuAsADevice) {
  const std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  ASSERT_THAT(devices, Not(IsEmpty()));
  EXPECT_STREQ(devices[0].EpName(), "CPUExecutionProvider");
  EXPECT_STRNE(devices[0].EpVendor(), "");
  EXPECT_EQ(devices[0].Device().Type(), OrtHardwareDeviceType_CPU);
  EXPECT_THAT(devices[0].EpOptions().GetKeyValuePairs(), IsEmpty());
  EXPECT_THROW(options.AppendExecutionProvider_V2(env, {}, Ort::KeyValuePairs()), Ort::Exception);
  options.AppendExecutionProvider_V2(env, {devices[0]}, Ort::KeyValuePairs());
  const Ort::Session session = Load(kAddAndNegate);
  EXPECT_STREQ(session.GetEpDeviceForInputs()[0].EpName(), "CPUExecutionProvider");
  EXPECT_EQ(session.GetMemoryInfoForOutputs()[1].GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
}

TEST_F(Providers, AreChosenByTheApplicationsDelegate) {
  size_t wanted = 1;
  options.SetEpSelectionPolicy(
      [](const OrtEpDevice** devices, size_t, const OrtKeyValuePairs*, const OrtKeyValuePairs*,
         const OrtEpDevice** chosen, size_t, size_t* count, void* state) -> OrtStatus* {
        chosen[0] = devices[0];
        *count = *static_cast<size_t*>(state);
        return nullptr;
      },
      &wanted);
  EXPECT_EQ(Load(kAddAndNegate).GetInputCount(), 1);
  wanted = 0;
  EXPECT_THAT([&] { Load(kAddAndNegate); }, Fails(ORT_FAIL));
}

// The real library of the tests is built without CUDA, and makes no such options.
TEST_F(FritOnly, CudaOptionsAreKept) {
  Ort::CUDAProviderOptions cuda;
  cuda.Update({{"gpu_mem_limit", "1024"}, {"use_tf32", "false"}});
  cuda.UpdateWithValue("user_compute_stream", &cuda);
  EXPECT_EQ(cuda.GetOptionByName("user_compute_stream"), &cuda);
  EXPECT_THAT(cuda.GetCUDAProviderOptionsAsString(), AllOf(HasSubstr("device_id=0"), HasSubstr("gpu_mem_limit=1024")));
  EXPECT_THAT([&] { cuda.Update({{"device_id", "first"}}); }, Fails(ORT_INVALID_ARGUMENT, "device_id"));
}

template <class Entry>
Entry Slot(const void* table, size_t index) {
  return static_cast<const Entry*>(table)[index];
}

TEST_F(FritOnly, NoEntryOfVersion32IsNull) {
  const OrtApi& api = *OrtGetApiBase()->GetApi(32);
  const std::pair<const void*, size_t> tables[] = {
      {&api, 429},          {api.GetCompileApi(), 48}, {api.GetModelEditorApi(), 28},
      {api.GetEpApi(), 78}, {api.GetInteropApi(), 13}, {Slot<const void* (*)()>(&api, 427)(), 32}};
  for (const auto& [table, size] : tables) {
    for (size_t i = 0; i < size; ++i) EXPECT_NE(Slot<void*>(table, i), nullptr) << i;
  }
}

TEST_F(FritOnly, AnEntryThatIsMissingSaysItsName) {
  EXPECT_THAT([&] { options.EnableOrtCustomOps(); }, Fails(ORT_NOT_IMPLEMENTED, "EnableOrtCustomOps"));
  EXPECT_THAT([&] { Ort::ModelCompilationOptions(env, options); },
              Fails(ORT_NOT_IMPLEMENTED, "CreateModelCompilationOptionsFromSessionOptions"));
  EXPECT_THAT([] { Ort::ThrowOnError(Slot<OrtStatus* (*)()>(&Ort::GetApi(), 415)()); },
              Fails(ORT_NOT_IMPLEMENTED, "RunOptionsEnableProfiling"));
}

TEST_F(FritOnly, EntriesNewerThanTheHeaderAreInTheirPlaces) {
  int has_pattern = 1;
  ExecutionMode mode = ORT_SEQUENTIAL;
  options.DisableMemPattern().SetExecutionMode(ORT_PARALLEL);
  const OrtApi* api = OrtGetApiBase()->GetApi(32);
  Ort::ThrowOnError(Slot<OrtStatus* (*)(const OrtSessionOptions*, int*)>(api, 419)(options, &has_pattern));
  Ort::ThrowOnError(Slot<OrtStatus* (*)(const OrtSessionOptions*, ExecutionMode*)>(api, 420)(options, &mode));
  EXPECT_EQ(has_pattern, 0);
  EXPECT_EQ(mode, ORT_PARALLEL);
  EXPECT_EQ(Slot<const void* (*)(const char*)>(api, 422)("Nonsense"), nullptr);
}

// The real library crashes on this.
TEST_F(FritOnly, AnEmptyOptionalCanBeFedBack) {
  Ort::Session session = Load("g (optional(float[1]) x) => (optional(float[1]) y) { y = Identity(x) }");
  EXPECT_FALSE(Fetch(session, "y", session.Run({}, nullptr, nullptr, 0, Names{"y"}.data(), 1)[0]).HasValue());
}

TEST_F(FritOnly, ANullArgumentIsAnError) {
  size_t count = 0;
  EXPECT_THAT([&] { Ort::ThrowOnError(Ort::GetApi().SessionGetInputCount(nullptr, &count)); },
              Fails(ORT_INVALID_ARGUMENT, "NULL"));
}

}  // namespace
}  // namespace frit::test
