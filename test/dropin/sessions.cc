// Loading a model, describing it and running it.

#include <fstream>
#include <future>
#include <thread>

#include "test/dropin/client.h"

namespace frit::test {
namespace {

using namespace testing;

using Options = Client;
using Loading = Client;
using Describing = Client;
using Running = Client;
using Binding = Client;

constexpr const char* kExternal =
    R"(g (float[1, 2] x) => (float[1, 2] sum) <float[2] w = ["location": "w.bin"]> { sum = Add(x, w) })";

Floats SumWithOneAndTwo(Ort::Session session) { return Elements(Fetch(session, "sum", Row({1, 2}))); }

std::string_view BytesOf(const auto& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(elements[0])};
}

TEST_F(Options, KeepTheirConfigurationApartFromACopys) {
  options.AddConfigEntry("key", "first");
  const Ort::SessionOptions copy = options.Clone();
  options.AddConfigEntry("key", "second");
  EXPECT_EQ(copy.GetConfigEntry("key"), "first");
  EXPECT_FALSE(copy.HasConfigEntry("other"));
  EXPECT_THAT([&] { copy.GetConfigEntry("other"); }, Fails(ORT_INVALID_ARGUMENT));
  EXPECT_THAT([&] { options.AddConfigEntry("", "value"); }, Fails(ORT_INVALID_ARGUMENT, "Config key is empty"));

  char text[2];
  size_t size = sizeof(text);
  EXPECT_FALSE(Ort::Status(Ort::GetApi().GetSessionConfigEntry(copy, "key", text, &size)).IsOK());
  EXPECT_EQ(size, sizeof("first"));
}

TEST_F(Options, ThatTuneChangeNoResult) {
  options.SetIntraOpNumThreads(2).SetInterOpNumThreads(2).SetExecutionMode(ORT_PARALLEL);
  options.DisableCpuMemArena().DisableMemPattern().SetDeterministicCompute(true);
  for (const auto level : {ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_ALL}) {
    options.SetGraphOptimizationLevel(level);
    EXPECT_THAT(SumWithOneAndTwo(Load(kAddAndNegate)), ElementsAre(11, 22));
  }
  EXPECT_THAT([&] { options.SetGraphOptimizationLevel(static_cast<GraphOptimizationLevel>(10)); },
              Fails(ORT_INVALID_ARGUMENT));
}

TEST_F(Options, FixADimension) {
  options.AddFreeDimensionOverrideByName("N", 3);
  options.AddFreeDimensionOverrideByName("absent", 4);
  EXPECT_THAT(Load(kAddAndNegate).GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(3, 2));
}

TEST_F(Options, SaveAModelThatLoads) {
  const Path saved = folder / "saved.onnx";
  options.SetOptimizedModelFilePath(saved.c_str());
  Load(kAddAndNegate);
  EXPECT_THAT(SumWithOneAndTwo({env, saved.c_str(), Ort::SessionOptions()}), ElementsAre(11, 22));
}

TEST_F(Options, ProfileRuns) {
  const Path prefix = folder / "profile";
  options.EnableProfiling(prefix.c_str());
  Ort::Session session = Load(kAddAndNegate);
  Fetch(session, "sum", Row({1, 2}));
  EXPECT_GT(session.GetProfilingStartTimeNs(), 0);
  const std::string path = session.EndProfilingAllocated(allocator).get();
  EXPECT_THAT(path, AllOf(StartsWith(prefix.string()), EndsWith(".json")));
  std::ifstream file{Path(path)};
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(file), {}), AllOf(HasSubstr("model_run"), HasSubstr("Add")));
  options.DisableProfiling();
  EXPECT_STREQ(Load(kAddAndNegate).EndProfilingAllocated(allocator).get(), "");
}

TEST_F(Loading, NeedsNeitherTheOptionsNorTheBytesAfterwards) {
  Ort::Session session = Load(kAddAndNegate);
  options = Ort::SessionOptions(nullptr);
  EXPECT_THAT(SumWithOneAndTwo(std::move(session)), ElementsAre(11, 22));
}

TEST_F(Loading, ReadsAFileWithoutOptions) {
  const Path path = Write("модель 大.onnx", ModelBytes(kAddAndNegate));
  EXPECT_THAT(SumWithOneAndTwo({env, path.c_str(), Ort::SessionOptions(nullptr)}), ElementsAre(11, 22));
  const Ort::PrepackedWeightsContainer container;
  EXPECT_THAT(SumWithOneAndTwo({env, path.c_str(), options, container}), ElementsAre(11, 22));
}

TEST_F(Loading, SaysWhyItFails) {
  const auto load = [&](const Path& path) { return [=, this] { Ort::Session(env, path.c_str(), options); }; };
  EXPECT_THAT(load(folder / "absent.onnx"), Fails(ORT_NO_SUCHFILE, "absent.onnx failed"));
  EXPECT_THAT(load(Write("text.onnx", "some text")), Fails(ORT_INVALID_PROTOBUF, "Protobuf parsing failed"));
  EXPECT_THAT([&] { Load("g (float x) => (float y) { y = Neg(undefined) }"); }, Throws<Ort::Exception>());
  options.SetLoadCancellationFlag(true);
  EXPECT_THAT([&] { Load(kAddAndNegate); }, Fails(ORT_MODEL_LOAD_CANCELED));
}

TEST_F(Loading, TakesAnInitializerFromTheApplication) {
  Floats weights = {100, 200};
  const Ort::Value w = Over(weights, {2});
  options.AddInitializer("w", w).AddInitializer("another model's", w);
  EXPECT_THAT(SumWithOneAndTwo(Load(kAddAndNegate)), ElementsAre(101, 202));
}

TEST_F(Loading, FindsExternalDataBesideTheModelOrInAFolder) {
  Write("w.bin", BytesOf(Floats{100, 200}));
  EXPECT_THAT(SumWithOneAndTwo({env, Write("m.onnx", ModelBytes(kExternal)).c_str(), options}), ElementsAre(101, 202));
  EXPECT_THROW(Load(kExternal), Ort::Exception);
  options.AddConfigEntry("session.model_external_initializers_file_folder_path", folder.string().c_str());
  EXPECT_THAT(SumWithOneAndTwo(Load(kExternal)), ElementsAre(101, 202));
}

TEST_F(Loading, CopiesExternalInitializers) {
  Floats weights = {100, 200};
  std::vector<Ort::Value> values;
  values.push_back(Over(weights, {2}));
  options.AddExternalInitializers({"w"}, values);
  Ort::Session session = Load(kExternal);
  values.clear();
  weights = Floats(2);
  EXPECT_THAT(SumWithOneAndTwo(std::move(session)), ElementsAre(101, 202));
}

TEST_F(Loading, CopiesExternalFilesInMemory) {
  Floats weights = {100, 200};
  options.AddExternalInitializersFromFilesInMemory({ORT_TSTR("w.bin")}, {reinterpret_cast<char*>(weights.data())}, {8});
  Ort::Session session = Load(kExternal);
  weights = Floats(2);
  EXPECT_THAT(SumWithOneAndTwo(std::move(session)), ElementsAre(101, 202));
}

TEST_F(Describing, MetadataOutlivesItsSession) {
  const Ort::ModelMetadata metadata =
      Load(kAddAndNegate, R"(, producer_name: "maker", domain: "org", model_version: 7, doc_string: "about",
                             metadata_props: ["key": "value"])")
          .GetModelMetadata();
  EXPECT_STREQ(metadata.GetProducerNameAllocated(allocator).get(), "maker");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(allocator).get(), "g");
  EXPECT_STREQ(metadata.GetDomainAllocated(allocator).get(), "org");
  EXPECT_STREQ(metadata.GetDescriptionAllocated(allocator).get(), "about");
  EXPECT_STREQ(metadata.GetGraphDescriptionAllocated(allocator).get(), "");
  EXPECT_EQ(metadata.GetVersion(), 7);
  EXPECT_STREQ(metadata.GetCustomMetadataMapKeysAllocated(allocator).at(0).get(), "key");
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("key", allocator).get(), "value");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("other", allocator), nullptr);
}

TEST_F(Describing, MetadataThatIsLeftOut) {
  const Ort::ModelMetadata metadata = Load(kAddAndNegate).GetModelMetadata();
  EXPECT_EQ(metadata.GetVersion(), INT64_MAX);
  EXPECT_THAT(metadata.GetCustomMetadataMapKeysAllocated(allocator), IsEmpty());
}

TEST_F(Describing, InputsAndOutputs) {
  const Ort::Session session = Load(kAddAndNegate);
  EXPECT_THAT(session.GetInputNames(), ElementsAre("x"));
  EXPECT_THAT(session.GetOutputNames(), ElementsAre("sum", "negated"));
  EXPECT_THAT([&] { session.GetInputNameAllocated(1, Ort::AllocatorWithDefaultOptions()); }, Fails(ORT_FAIL));
  const Ort::TypeInfo type = Load(kAddAndNegate).GetOutputTypeInfo(1);
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  EXPECT_EQ(type.GetONNXType(), ONNX_TYPE_TENSOR);
  EXPECT_EQ(tensor.GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_THAT(tensor.GetShape(), ElementsAre(-1, 2));
  EXPECT_THAT(tensor.GetSymbolicDimensions(), ElementsAre(StrEq("N"), StrEq("")));
}

TEST_F(Describing, AScalarAndAnUnknownRank) {
  const Ort::Session session = Load("g (float a, float[] b) => (float[] y) { y = Add(a, b) }");
  EXPECT_TRUE(session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().HasShape());
  EXPECT_FALSE(session.GetInputTypeInfo(1).GetTensorTypeAndShapeInfo().HasShape());
  EXPECT_EQ(session.GetInputTypeInfo(1).GetTensorTypeAndShapeInfo().GetDimensionsCount(), 0);
}

TEST_F(Running, OverridesAnInitializerThatIsAnInput) {
  Ort::Session session = Load("g (float[1, 2] x, float[2] w = {10, 20}) => (float[1, 2] sum) { sum = Add(x, w) }");
  EXPECT_THAT(session.GetInputNames(), ElementsAre("x"));
  ASSERT_EQ(session.GetOverridableInitializerCount(), 1);
  EXPECT_STREQ(session.GetOverridableInitializerNameAllocated(0, allocator).get(), "w");
  EXPECT_THAT(session.GetOverridableInitializerTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(2));
  const Ort::Value inputs[] = {Filled<float>({3, 4}, {2}), Row({1, 2})};
  EXPECT_THAT(Elements(session.Run({}, Names{"w", "x"}.data(), inputs, 2, Names{"sum"}.data(), 1)[0]),
              ElementsAre(4, 6));
  EXPECT_THAT(SumWithOneAndTwo(std::move(session)), ElementsAre(11, 22));
}

TEST_F(Running, GivesOutputsInTheOrderAskedThatOutliveTheSession) {
  const Ort::Value x = Row({1, 2});
  const auto outputs = Load(kAddAndNegate).Run({}, Names{"x"}.data(), &x, 1, Names{"negated", "sum"}.data(), 2);
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(-1, -2));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(11, 22));
  EXPECT_EQ(outputs[0].GetTensorMemoryInfo().GetAllocatorName(), "Cpu");
}

TEST_F(Running, GivesOutputsThatTheCallerMayOverwrite) {
  Ort::Session session = Load(
      "g (float[1, 2] x) => (float[1, 2] same, float[2] fixed) <float[2] w = {10, 20}> {"
      "  same = Identity(x) fixed = Identity(w) }");
  const Ort::Value x = Row({1, 2});
  for (const char* output : {"same", "fixed"}) Fetch(session, output, x).GetTensorMutableData<float>()[0] = 0;
  EXPECT_THAT(Elements(x), ElementsAre(1, 2));
  EXPECT_THAT(Elements(Fetch(session, "fixed", x)), ElementsAre(10, 20));
}

TEST_F(Running, WritesIntoTheCallersTensorIfItFits) {
  Ort::Session session = Load(kAddAndNegate);
  const auto run_into = [&](Ort::Value sum) {
    const Ort::Value x = Row({1, 2});
    session.Run({}, Names{"x"}.data(), &x, 1, Names{"sum"}.data(), &sum, 1);
  };
  Floats buffer(2);
  run_into(Over(buffer, {1, 2}));
  EXPECT_THAT(buffer, ElementsAre(11, 22));
  EXPECT_THAT([&] { run_into(Over(buffer, {2, 1})); }, Fails(ORT_INVALID_ARGUMENT));
  EXPECT_THAT([&] { run_into(Filled<int32_t>({0, 0}, {1, 2})); }, Fails(ORT_INVALID_ARGUMENT));
}

TEST_F(Running, SaysWhyItFails) {
  Ort::Session session = Load(kAddAndNegate);
  const auto invalid = [](const char* words) { return Fails(ORT_INVALID_ARGUMENT, words); };
  const Ort::Value x = Row({1, 2});
  EXPECT_THAT([&] { Fetch(session, "other", x); }, invalid("Invalid output name: other"));
  EXPECT_THAT([&] { Fetch(session, "sum", Row({1, 2, 3})); }, invalid("Got invalid dimensions for input: x"));
  EXPECT_THAT([&] { Fetch(session, "sum", Filled<float>({1, 2}, {2})); }, invalid("Invalid rank for input: x"));
  EXPECT_THAT([&] { Fetch(session, "sum", Filled<int32_t>({1, 2}, {1, 2})); }, invalid("Unexpected input data type"));
  EXPECT_THAT([&] { session.Run({}, Names{"z"}.data(), &x, 1, Names{"sum"}.data(), 1); },
              invalid("Invalid input name: z"));
  EXPECT_THAT([&] { session.Run({}, nullptr, nullptr, 0, Names{"sum"}.data(), 1); },
              ThrowsMessage<Ort::Exception>(HasSubstr("Missing Input: x")));
  EXPECT_THAT(Elements(Fetch(session, "sum", x)), ElementsAre(11, 22));
}

TEST_F(Running, KeepsItsOptionsAndStopsWhenTold) {
  Ort::Session session = Load(kAddAndNegate);
  Ort::RunOptions run;
  run.SetRunTag("tag").SetRunLogSeverityLevel(4).AddConfigEntry("memory.enable_memory_arena_shrinkage", "cpu:0");
  EXPECT_STREQ(run.GetRunTag(), "tag");
  EXPECT_EQ(run.GetRunLogSeverityLevel(), 4);
  EXPECT_STREQ(run.GetConfigEntry("memory.enable_memory_arena_shrinkage"), "cpu:0");
  EXPECT_EQ(run.GetConfigEntry("other"), nullptr);
  EXPECT_THAT([&] { Fetch(session, "sum", Row({1, 2}), run.SetTerminate()); },
              Fails(ORT_FAIL, "Exiting due to terminate flag being set to true."));
  EXPECT_THAT(Elements(Fetch(session, "sum", Row({1, 2}), run.UnsetTerminate())), ElementsAre(11, 22));
}

TEST_F(Running, FromThreadsAtOnce) {
  Ort::Session session = Load(kAddAndNegate);
  const Ort::RunOptions shared;
  std::vector<std::jthread> threads;
  for (const float x : {1.F, 2.F, 3.F}) {
    threads.emplace_back([&, x] {
      for (int i = 0; i < 20; ++i)
        EXPECT_THAT(Elements(Fetch(session, "sum", Row({x, x}), shared)), ElementsAre(x + 10, x + 20));
    });
  }
}

TEST_F(Running, AsynchronouslyCallsBackOnAnotherThread) {
  options.SetIntraOpNumThreads(2);
  Ort::Session session = Load(kAddAndNegate);
  using Report = std::tuple<bool, size_t, std::thread::id>;
  const auto run = [&](const Ort::Value& x, Ort::Value& sum, const Ort::RunOptions& run_options) {
    const Names names = {"x", "sum"};
    auto promise = std::make_unique<std::promise<Report>>();
    std::future<Report> report = promise->get_future();
    const auto done = [](void* user, OrtValue** /*outputs*/, size_t count, OrtStatus* status) {
      const std::unique_ptr<std::promise<Report>> owned(static_cast<std::promise<Report>*>(user));
      owned->set_value({Ort::Status(status).IsOK(), count, std::this_thread::get_id()});
    };
    session.RunAsync(run_options, &names[0], &x, 1, &names[1], &sum, 1, done, promise.release());
    return report.get();
  };
  Ort::Value sum(nullptr);
  EXPECT_THAT(run(Row({1, 2, 3}), sum, {}), FieldsAre(false, 0, _));
  EXPECT_THAT(run(Row({1, 2}), sum, {}), FieldsAre(true, 1, Ne(std::this_thread::get_id())));
  EXPECT_THAT(Elements(sum), ElementsAre(11, 22));
}

TEST_F(Running, AppliesALoraAdapter) {
  // A FlatBuffer with one parameter, b: float[1, 2] = {1, 2}.
  const std::vector<uint32_t> words = {
      20,         0x54524F54,                     // The root's offset; "TORT".
      0x000C000C, 0x00000004, 0x00080000,         // The adapter's vtable.
      12,         1,          4,                  // The adapter: its format's version and its parameters.
      1,          16,                             // The list of those.
      0x0014000C, 0x00080004, 0x0010000C,         // The parameter's vtable.
      12,         16,         24,         1, 36,  // The parameter: name, shape, type and data.
      1,          'b',        0,                  // The name, and padding.
      2,          1,          0,          2, 0,   // The shape.
      8,          0x3F800000, 0x40000000};        // The data.
  const std::string_view bytes = BytesOf(words);
  Ort::Session session = Load(R"(
      g (float[1, 2] x, float[rank, 2] b) => (float[1, 2] sum) <float[0, 2] b = {}, int64[1] axes = {0}> {
        change = ReduceSum(b, axes) sum = Add(x, change) })");
  EXPECT_THAT(Elements(Fetch(session, "sum", Row({10, 20}))), ElementsAre(10, 20));
  for (const Ort::LoraAdapter& adapter :
       {Ort::LoraAdapter::CreateLoraAdapter(Write("b.onnx_adapter", bytes), nullptr),
        Ort::LoraAdapter::CreateLoraAdapterFromArray(bytes.data(), bytes.size(), nullptr)}) {
    EXPECT_THAT(Elements(Fetch(session, "sum", Row({10, 20}), Ort::RunOptions().AddActiveLoraAdapter(adapter))),
                ElementsAre(11, 22));
  }
  for (size_t size = 8; size < bytes.size(); ++size)
    EXPECT_THROW(Ort::LoraAdapter::CreateLoraAdapterFromArray(bytes.data(), size, nullptr), Ort::Exception);
}

TEST_F(Binding, ReadsAndWritesTheCallersMemoryInEachRun) {
  Ort::Session session = Load(kAddAndNegate);
  Ort::IoBinding binding(session);
  Floats x = {1, 2};
  Floats sum(2);
  binding.BindInput("x", Over(x, {1, 2}));
  binding.BindOutput("sum", Over(sum, {1, 2}));
  session.Run({}, binding);
  EXPECT_THAT(sum, ElementsAre(11, 22));
  x[0] = 5;
  binding.SynchronizeInputs();
  session.Run({}, binding);
  binding.SynchronizeOutputs();
  EXPECT_THAT(sum, ElementsAre(15, 22));
  EXPECT_EQ(binding.GetOutputValues()[0].GetTensorData<float>(), sum.data());
}

TEST_F(Binding, AllocatesOutputsThatOutliveIt) {
  std::vector<Ort::Value> outputs;
  {
    Ort::Session session = Load(kAddAndNegate);
    Ort::IoBinding binding(session);
    binding.BindInput("x", Row({1, 2}));
    for (const char* name : {"negated", "sum", "negated"}) binding.BindOutput(name, allocator.GetInfo());
    session.Run({}, binding);
    EXPECT_THAT(binding.GetOutputNames(), ElementsAre("negated", "sum"));
    binding.BindOutput("sum", Row({3, 4}));
    outputs = binding.GetOutputValues();
    binding.ClearBoundOutputs();
    EXPECT_THAT(binding.GetOutputNames(), IsEmpty());
    EXPECT_THAT(binding.GetOutputValues(), IsEmpty());
  }
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(-1, -2));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(3, 4));
}

TEST_F(Binding, ChecksAnInputsNameAtOnceAndAnOutputsInTheRun) {
  Ort::Session session = Load(kAddAndNegate);
  Ort::IoBinding binding(session);
  EXPECT_THROW(Ort::IoBinding(session).BindInput("other", Row({1, 2})), Ort::Exception);
  binding.BindInput("x", Row({1, 2}));
  binding.BindOutput("other", Row({1, 2}));
  EXPECT_THAT([&] { session.Run({}, binding); }, Fails(ORT_INVALID_ARGUMENT, "other"));
  binding.ClearBoundOutputs();
  binding.BindOutput("sum", Row({1, 2}));
  binding.ClearBoundInputs();
  EXPECT_THROW(session.Run({}, binding), Ort::Exception);
}

}  // namespace
}  // namespace frit::test
