// Tensors, containers and the memory that they lie in.

#include "test/dropin/client.h"

namespace frit::test {
namespace {

using namespace testing;

using Allocators = Client;
using Tensors = Client;
using Strings = Client;
using Containers = Client;

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{.version = ORT_API_VERSION} {
    Alloc = Reserve = [](OrtAllocator* self, size_t bytes) {
      ++static_cast<CountingAllocator*>(self)->live;
      return ::operator new(bytes);
    };
    Free = [](OrtAllocator* self, void* block) {
      --static_cast<CountingAllocator*>(self)->live;
      ::operator delete(block);
    };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
      return static_cast<const CountingAllocator*>(self)->memory;
    };
  }

  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  int live = 0;
};

Ort::Value StringTensor(const Names& texts) {
  const int64_t count = std::ssize(texts);
  Ort::Value tensor =
      Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  tensor.FillStringTensor(texts.data(), texts.size());
  return tensor;
}

Texts TextsOf(const Ort::Value& tensor) {
  Texts texts(tensor.GetTensorTypeAndShapeInfo().GetElementCount());
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = tensor.GetStringTensorElement(i);
  return texts;
}

Ort::Value SequenceOf(Ort::Value first, Ort::Value second) {
  std::vector<Ort::Value> items;
  items.push_back(std::move(first));
  items.push_back(std::move(second));
  return Ort::Value::CreateSequence(items);
}

TEST_F(Allocators, DescribeTheirMemory) {
  const Ort::MemoryInfo gpu("Cuda", OrtArenaAllocator, 1, OrtMemTypeDefault);
  EXPECT_EQ(gpu.GetAllocatorName(), "Cuda");
  EXPECT_EQ(gpu.GetAllocatorType(), OrtArenaAllocator);
  EXPECT_EQ(gpu.GetDeviceId(), 1);
  EXPECT_EQ(gpu.GetDeviceType(), OrtMemoryInfoDeviceType_GPU);
  EXPECT_EQ(gpu.GetVendorId(), 0x10DE);
  EXPECT_EQ(Ort::MemoryInfo("CudaPinned", OrtDeviceAllocator, 0, OrtMemTypeCPUOutput).GetDeviceMemoryType(),
            OrtDeviceMemoryType_HOST_ACCESSIBLE);
  EXPECT_FALSE(gpu == allocator.GetInfo());
  EXPECT_TRUE(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault) == allocator.GetInfo());
  EXPECT_THAT([] { Ort::MemoryInfo("Nonsense", OrtDeviceAllocator, 0, OrtMemTypeDefault); },
              Fails(ORT_INVALID_ARGUMENT));
}

TEST_F(Allocators, OfASessionGiveAlignedMemory) {
  const Ort::Session session = Load(kAddAndNegate);
  Ort::Allocator own(session, Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
  Ort::MemoryAllocation block = own.GetAllocation(100);
  std::fill_n(static_cast<char*>(block.get()), 100, 1);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(block.get()) % 16, 0);
  EXPECT_EQ(own.GetInfo().GetDeviceType(), OrtMemoryInfoDeviceType_CPU);
  EXPECT_THROW(Ort::Allocator(session, Ort::MemoryInfo("Cuda", OrtDeviceAllocator, 99, OrtMemTypeDefault)),
               Ort::Exception);
}

TEST_F(Allocators, OfTheApplicationGetEverythingBack) {
  CountingAllocator counting;
  {
    const int64_t count = 4;
    const Ort::Value tensor = Ort::Value::CreateTensor<float>(&counting, &count, 1);
    const Ort::AllocatedStringPtr name = Load(kAddAndNegate).GetInputNameAllocated(0, &counting);
    const Ort::Value adopted = Ort::Value::CreateTensor(&counting, counting.Alloc(&counting, 16), 16, &count, 1,
                                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    EXPECT_EQ(counting.live, 3);
  }
  EXPECT_EQ(counting.live, 0);
}

TEST_F(Allocators, AreSharedThroughTheEnvironment) {
  CountingAllocator counting;
  env.RegisterAllocator(&counting);
  EXPECT_EQ(static_cast<OrtAllocator*>(env.GetSharedAllocator(counting.memory)), &counting);
  env.UnregisterAllocator(counting.memory);
  EXPECT_THAT([&] { env.UnregisterAllocator(counting.memory); }, Fails(ORT_INVALID_ARGUMENT));

  env.CreateAndRegisterAllocator(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
                                 Ort::ArenaCfg(0, -1, -1, -1));
  options.AddConfigEntry("session.use_env_allocators", "1");
  Ort::Session session = Load(kAddAndNegate);
  EXPECT_THAT(Elements(Fetch(session, "sum", Row({1, 2}))), ElementsAre(11, 22));
}

TEST_F(Tensors, LieOverTheCallersMemory) {
  Floats elements = {1, 2, 3, 4, 5, 6, 7};
  Ort::Value tensor = Over(elements, {2, 3});
  EXPECT_TRUE(tensor.IsTensor() && tensor.HasValue() && !tensor.IsSparseTensor());
  EXPECT_EQ(tensor.GetTensorData<float>(), elements.data());
  EXPECT_EQ(tensor.GetTensorSizeInBytes(), 24);
  EXPECT_EQ(tensor.At<float>({1, 1}), 5);
  EXPECT_THAT(tensor.GetTypeInfo().GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(2, 3));
  EXPECT_THAT([&] { tensor.At<float>({2, 0}); }, Fails(ORT_INVALID_ARGUMENT));
  EXPECT_THAT([&] { Over(elements, {2, 4}); }, Fails(ORT_INVALID_ARGUMENT, "not enough space"));
  EXPECT_THAT([&] { Over(elements, {-1, 2}); }, Fails(ORT_INVALID_ARGUMENT));
  EXPECT_THROW(Over(elements, {INT64_MAX, 4}), Ort::Exception);
  EXPECT_THROW(tensor.GetCount(), Ort::Exception);
}

TEST_F(Tensors, MayBeEmptyOrScalar) {
  Ort::Session session = Load(kAddAndNegate);
  Floats nothing;
  EXPECT_THAT(Fetch(session, "sum", Over(nothing, {0, 2})).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(0, 2));
  session = Load("g (int64 x) => (bool y) { y = Cast<to = 9>(x) }");
  const Ort::Value y = Fetch(session, "y", Filled<int64_t>({5}, {}));
  EXPECT_THAT(y.GetTensorTypeAndShapeInfo().GetShape(), IsEmpty());
  EXPECT_THAT(Elements<bool>(y), ElementsAre(true));
}

TEST_F(Tensors, OfHalfPrecision) {
  Ort::Session session = Load("g (float16[1] x) => (bfloat16[1] y) { y = Cast<to = 16>(x) }");
  const Ort::Value y = Fetch(session, "y", Filled<Ort::Float16_t>({Ort::Float16_t(1.5F)}, {1}));
  EXPECT_EQ(y.GetTensorTypeAndShapeInfo().GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16);
  EXPECT_EQ(y.GetTensorData<Ort::BFloat16_t>()->ToFloat(), 1.5);
}

TEST_F(Tensors, OfInt4ArePackedInPairs) {
  Ort::Session session = Load(R"(
      g (int4[3] x) => (float[3] wide, int4[3] negated) <float one = {1}> {
        wide = DequantizeLinear(x, one) opposite = Neg(wide) negated = QuantizeLinear<output_dtype = 22>(opposite, one) })");
  uint8_t packed[] = {0xE1, 0x07};
  const int64_t count = 3;
  const Ort::Value x =
      Ort::Value::CreateTensor(allocator.GetInfo(), packed, 2, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
  EXPECT_THAT(Elements(Fetch(session, "wide", x)), ElementsAre(1, -2, 7));
  const Ort::Value negated = Fetch(session, "negated", x);
  ASSERT_EQ(negated.GetTensorSizeInBytes(), 2);
  EXPECT_EQ(negated.GetTensorData<uint8_t>()[0], 0x2F);
  EXPECT_EQ(negated.GetTensorData<uint8_t>()[1] & 0xF, 0x9);
}

TEST_F(Strings, AreWrittenAndReadWholeOrOneByOne) {
  Ort::Value tensor = StringTensor({"a", "", "ccc"});
  tensor.FillStringTensorElement("é", 0);
  std::ranges::copy(std::string_view("x\0y", 3), tensor.GetResizedStringTensorElementBuffer(2, 3));
  std::string joined(tensor.GetStringTensorDataLength(), ' ');
  size_t offsets[3];
  tensor.GetStringTensorContent(joined.data(), joined.size(), offsets, 3);
  EXPECT_EQ(joined, std::string("éx\0y", 5));
  EXPECT_THAT(offsets, ElementsAre(0, 2, 2));
  EXPECT_THROW(tensor.GetStringTensorContent(joined.data(), 4, offsets, 3), Ort::Exception);
  EXPECT_THROW(tensor.GetStringTensorElementLength(3), Ort::Exception);
  EXPECT_THROW(tensor.FillStringTensor(Names{"a"}.data(), 1), Ort::Exception);
  EXPECT_THROW(tensor.GetTensorSizeInBytes(), Ort::Exception);
}

TEST_F(Strings, GoThroughAModel) {
  Ort::Session session = Load("g (string[N] x) => (string[N] y) { y = StringConcat(x, x) }");
  const Ort::Value x = StringTensor({"ab", ""});
  EXPECT_THAT(TextsOf(Fetch(session, "y", x)), ElementsAre("abab", ""));
  Ort::Value y = StringTensor({"", ""});
  session.Run({}, Names{"x"}.data(), &x, 1, Names{"y"}.data(), &y, 1);
  EXPECT_THAT(TextsOf(y), ElementsAre("abab", ""));
}

TEST_F(Containers, ASequenceOutlivesItsItemsHandles) {
  Ort::Session session = Load(
      "g (seq(float[1, N]) x) => (seq(float[1, N]) y) <int64 first = {0}> {"
      "  item = SequenceAt(x, first) y = SequenceInsert(x, item) }");
  const Ort::TypeInfo item = session.GetInputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_THAT(item.GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(1, -1));
  const Ort::Value y = Fetch(session, "y", SequenceOf(Row({1}), Row({2, 3})));
  EXPECT_EQ(y.GetTypeInfo().GetONNXType(), ONNX_TYPE_SEQUENCE);
  ASSERT_EQ(y.GetCount(), 3);
  EXPECT_THAT(Elements(y.GetValue(1, allocator)), ElementsAre(2, 3));
  EXPECT_THAT(Elements(y.GetValue(2, allocator)), ElementsAre(1));
  EXPECT_THROW(y.GetValue(3, allocator), Ort::Exception);
  EXPECT_THROW(y.GetTensorTypeAndShapeInfo(), Ort::Exception);
}

TEST_F(Containers, RefuseMixedParts) {
  EXPECT_THROW(SequenceOf(Row({1}), StringTensor({"a"})), Ort::Exception);
  EXPECT_THROW(SequenceOf(Row({1}), SequenceOf(Row({1}), Row({1}))), Ort::Exception);
  EXPECT_THROW(Ort::Value::CreateSequence({}), Ort::Exception);
  EXPECT_THROW(Ort::Value::CreateMap(Row({1}), Row({1})), Ort::Exception);
  EXPECT_THROW(Ort::Value::CreateMap(StringTensor({"a", "b"}), Row({1})), Ort::Exception);
}

TEST_F(Containers, AMapIsSortedAndFeedsAModel) {
  const Ort::Value map = Ort::Value::CreateMap(StringTensor({"b", "a"}), Filled<float>({2, 1}, {2}));
  EXPECT_EQ(map.GetCount(), 2);
  EXPECT_THAT(TextsOf(map.GetValue(0, allocator)), ElementsAre("a", "b"));
  Ort::Session session = Load(R"(g (map(string, float) x) => (float[1, 3] y) {
                                   y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["b", "c", "a"]>(x) })");
  EXPECT_EQ(session.GetInputTypeInfo(0).GetMapTypeInfo().GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  EXPECT_THAT(Elements(Fetch(session, "y", map)), ElementsAre(2, 0, 1));
}

TEST_F(Containers, AClassifierGivesASequenceOfMaps) {
  Ort::Session session =
      Load("g (float[N, 2] x) => (seq(map(int64, float)) y) { y = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 3]>(x) }");
  const Ort::Value y = Fetch(session, "y", Row({0.25, 0.75}));
  for (const Ort::TypeInfo& type : {session.GetOutputTypeInfo(0), y.GetTypeInfo()}) {
    const Ort::TypeInfo map = type.GetSequenceTypeInfo().GetSequenceElementType();
    ASSERT_EQ(map.GetONNXType(), ONNX_TYPE_MAP);
    EXPECT_EQ(map.GetMapTypeInfo().GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
    EXPECT_EQ(map.GetMapTypeInfo().GetMapValueType().GetTensorTypeAndShapeInfo().GetElementType(),
              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  }
  EXPECT_THAT(Elements<int64_t>(y.GetValue(0, allocator).GetValue(0, allocator)), ElementsAre(3, 7));
  EXPECT_THAT(Elements(y.GetValue(0, allocator).GetValue(1, allocator)), ElementsAre(0.75, 0.25));
}

TEST_F(Containers, AnOptionalIsItsContentsOrNothing) {
  Ort::Session session = Load("g (optional(float[1, 2]) x) => (optional(float[1, 2]) y) { y = Identity(x) }");
  const Ort::TypeInfo type = session.GetInputTypeInfo(0);
  ASSERT_EQ(type.GetONNXType(), ONNX_TYPE_OPTIONAL);
  EXPECT_THAT(type.GetOptionalTypeInfo().GetOptionalElementType().GetTensorTypeAndShapeInfo().GetShape(),
              ElementsAre(1, 2));
  EXPECT_THAT(Elements(Fetch(session, "y", Row({1, 2}))), ElementsAre(1, 2));
  const Ort::Value nothing = std::move(session.Run({}, nullptr, nullptr, 0, Names{"y"}.data(), 1)[0]);
  EXPECT_FALSE(nothing.HasValue());
}

}  // namespace
}  // namespace frit::test
