#include <dlpack/dlpack.h>

#include "test/api/support.h"

// The mock provider stands in for a GPU: code that reads its addresses on the host crashes.
namespace frit::test {
namespace {

using testing::ElementsAre;

constexpr float kX[] = {1, -2, 3, -4};
constexpr const char* kDevices[] = {"cpu", "mock:0"};

Session Open(std::string_view text, const std::string& provider = "mock") {
  return Session::FromBytes(Serialize(text), Options().AddProvider(provider));
}

Value X(const std::string& device) { return Value::Borrow(kX, {4}).CopyTo(device); }
std::vector<float> Fetch(const Value& value) { return Elements(value.CopyTo("cpu")); }

TEST(ApiBinding, InputsAndOutputsMayEachLieOnEitherSide) {
  // On the device alone; read on both sides; on the host alone; passed through; a constant; a view of another output.
  constexpr const char* kModel = R"(g (float[N] x, float[N] z) => (a, b, c, z, w, v)
      <float[1] w = {7}, int64[2] shape = {2, 2}> { a = Relu(x) b = Add(a, z) c = Neg(z) v = Reshape(b, shape) })";
  const std::vector<std::vector<float>> expected = {{1, 0, 3, 0}, {2, -2, 6, -4}, {-1, 2, -3, 4}, {1, -2, 3, -4},
                                                    {7},          {2, -2, 6, -4}};
  for (const char* provider : kDevices) {
    const Session session = Open(kModel, provider);
    const std::vector<Value> plain = session.Run({{"x", X("cpu")}, {"z", X("cpu")}});
    for (int choice = 0; choice < 8; ++choice) {
      const std::string from = kDevices[choice & 1], to = kDevices[choice >> 1 & 1];
      RunOptions options;
      std::vector<Value> buffers;
      for (const Port& port : session.outputs()) {
        buffers.push_back(Value::Allocate(FRIT_FLOAT32, plain[buffers.size()].shape(), to));
        choice < 4 ? options.SetOutputDevice(port.name(), to) : options.SetOutputBuffer(port.name(), buffers.back());
      }
      const std::vector<Value> outputs = session.Run({{"x", X(from)}, {"z", X(from)}}, options);
      for (size_t i = 0; i < outputs.size(); ++i) {
        EXPECT_EQ(outputs[i].device(), to);
        EXPECT_EQ(outputs[i].data() == buffers[i].data(), choice >= 4);
        EXPECT_EQ(Fetch(outputs[i]), expected[i]) << provider << ", choice " << choice << ", output " << i;
      }
    }
  }
}

TEST(ApiBinding, TensorsThatStayOnTheDeviceTakeNoHostMemory) {
  const Session session = Session::FromBytes(Serialize("g (float[N] x) => (y) { y = Relu(x) }"),
                                             Options().AddProvider("mock").SetMemoryLimit(1024, 0));
  const std::vector<float> x(1024, 2);
  const Inputs inputs = {{"x", Value::Borrow(x.data(), {1024}).CopyTo("mock")}};
  EXPECT_EQ(Fetch(session.Run(inputs, RunOptions().SetOutputDevice("y", "mock"))[0]), x);
  EXPECT_FAILS(session.Run(inputs), FRIT_OUT_OF_MEMORY, "host memory");
}

TEST(ApiBinding, ABufferMayBeAnInputToo) {
  for (const char* device : kDevices) {
    const Session session = Open("g (float[4] x) => (y, x) { r = Relu(x) s = Add(r, x) y = Mul(s, x) }", device);
    const Value x = X(device);
    const std::vector<Value> outputs = session.Run({{"x", x}}, RunOptions().SetOutputBuffer("y", x));
    EXPECT_THAT(Fetch(x), ElementsAre(2, 4, 18, 16));
    EXPECT_THAT(Elements(outputs[1]), ElementsAre(1, -2, 3, -4));
  }
}

TEST(ApiBinding, AResultOutlivesItsSessionAndFeedsAnother) {
  constexpr const char* kDouble = "g (float[N] x) => (y) { y = Add(x, x) }";
  RunOptions options;
  options.SetOutputDevice("y", "mock");
  const Value y = Open(kDouble).Run({{"x", X("cpu")}}, options)[0];
  EXPECT_THAT(Elements(Open(kDouble).Run({{"x", y}})[0]), ElementsAre(4, -8, 12, -16));
  EXPECT_EQ(Open(kDouble).Run({{"x", Value::Borrow<float>(nullptr, {0}, "mock")}}, options)[0].count(), 0);
}

TEST(ApiBinding, MistakesAreNamed) {
  const Session session = Open("g (float[N] x) => (y, z, s) { y = Relu(x) z = Neg(x) s = SequenceConstruct(x) }");
  const Inputs inputs = {{"x", X("mock")}};
  const Value buffer = X("mock");
  EXPECT_FAILS(session.Run(inputs, RunOptions().SetOutputDevice("q", "cpu")), FRIT_INVALID, "it gives y, z, s");
  EXPECT_FAILS(session.Run(inputs, RunOptions().SetOutputDevice("s", "mock")), FRIT_INVALID, "not a tensor");
  EXPECT_FAILS(session.Run(inputs, RunOptions().SetOutputBuffer("y", Value::Allocate(FRIT_FLOAT32, {3}, "mock"))),
               FRIT_INVALID, "output 'y' is float32[4], but its buffer is float32[3]");
  EXPECT_FAILS(session.Run(inputs, RunOptions().SetOutputBuffer("y", buffer).SetOutputBuffer("z", buffer)),
               FRIT_INVALID, "overlap");
  EXPECT_FAILS(buffer.To(FRIT_INT32), FRIT_INVALID, "is on mock:0");
  EXPECT_FAILS(buffer.Save("x.npy"), FRIT_INVALID, "is on mock:0");
  EXPECT_FAILS(Value::Sequence({buffer}), FRIT_INVALID, "is on mock:0");
  EXPECT_FAILS(buffer.Assign(Value::Borrow(kX, {2})), FRIT_INVALID, "does not fit");
  EXPECT_FAILS(buffer.CopyTo("cuda:x"), FRIT_INVALID, "not a device");
  EXPECT_FAILS(Options().AddProvider("mock:0").AddProvider("mock:1"), FRIT_INVALID, "one device");
  EXPECT_THAT(Elements(session.Run(inputs)[0]), ElementsAre(1, 0, 3, 0));
}

TEST(ApiBinding, AStrictSessionRefusesToFallBack) {
  const auto open = [](const char* text) {
    return Session::FromBytes(Serialize(text), Options().AddProvider("mock").SetStrict(true));
  };
  EXPECT_FAILS(open("g (float[N] x) => (y) { y = Atan(x) }"), FRIT_UNSUPPORTED, "mock cannot run Atan");
  const Session session = open("g (float[N] x) => (y) { s = Shape(x) r = Relu(x) y = Reshape(r, s) }");
  EXPECT_THAT(Elements(session.Run({{"x", X("cpu")}})[0]), ElementsAre(1, 0, 3, 0));
}

TEST(ApiDLPack, SharesTheElementsBothWaysAndReleasesThemOnce) {
  static int releases;
  static decltype(DLManagedTensorVersioned::deleter) deleter;
  releases = 0;
  DLManagedTensorVersioned* tensor = Value::Copy(kX, {2, 2}).To(FRIT_BFLOAT16).ToDLPack();
  EXPECT_EQ(tensor->dl_tensor.dtype.code, kDLBfloat);
  EXPECT_THAT(std::vector(tensor->dl_tensor.strides, tensor->dl_tensor.strides + 2), ElementsAre(2, 1));
  deleter = std::exchange(tensor->deleter, [](DLManagedTensorVersioned* self) {
    ++releases;
    deleter(self);
  });

  std::swap(tensor->dl_tensor.strides[0], tensor->dl_tensor.strides[1]);
  EXPECT_FAILS(Value::FromDLPack(tensor), FRIT_INVALID, "contiguous");
  std::swap(tensor->dl_tensor.strides[0], tensor->dl_tensor.strides[1]);
  {
    const Value value = Value::FromDLPack(tensor);
    EXPECT_EQ(value.data(), tensor->dl_tensor.data);
    EXPECT_THAT(Elements(value.To(FRIT_FLOAT32)), ElementsAre(1, -2, 3, -4));
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
  EXPECT_FAILS(Value::Strings({"a"}, {1}).ToDLPack(), FRIT_UNSUPPORTED, "string");
}

TEST(ApiDLPack, AReadOnlyTensorIsNeverWritten) {
  const Session session = Open("g (float[4] x) => (y) { y = Neg(x) }");
  for (const char* device : kDevices) {
    DLManagedTensorVersioned* tensor = X(device).ToDLPack();
    EXPECT_EQ(tensor->flags, 0);
    tensor->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    const Value value = Value::FromDLPack(tensor);
    EXPECT_EQ(value.device(), device);
    EXPECT_FAILS(value.Assign(X("cpu")), FRIT_INVALID, "read-only");
    EXPECT_FAILS(RunOptions().SetOutputBuffer("y", value), FRIT_INVALID, "'y': the tensor is read-only");
    EXPECT_TRUE(Value::FromDLPack(value.ToDLPack()).is_read_only());
    EXPECT_THAT(Elements(session.Run({{"x", value}})[0]), ElementsAre(-1, 2, -3, 4));
  }
}

TEST(ApiDLPack, OnlyMemoryThatIsKnownToBeWritableIsExportedSo) {
  EXPECT_TRUE(Value::FromDLPack(Value::Borrow(kX, {4}).ToDLPack()).is_read_only());
  const Value own = X("cpu");
  const Value first = Value::FromDLPack(own.ToDLPack());
  const Value second = Value::FromDLPack(first.ToDLPack());
  const float zeros[4] = {};
  second.Assign(Value::Borrow(zeros, {4}));
  EXPECT_THAT(Elements(own), ElementsAre(0, 0, 0, 0));
}

TEST(ApiDLPack, AStridedTensorIsCopiedOnRequestIfOnTheHost) {
  const auto transposed = [](const char* device) {
    DLManagedTensorVersioned* tensor = Value::Borrow(kX, {2, 2}).CopyTo(device).ToDLPack();
    std::swap(tensor->dl_tensor.strides[0], tensor->dl_tensor.strides[1]);
    return tensor;
  };
  EXPECT_THAT(Elements(Value::FromStridedDLPack(transposed("cpu"))), ElementsAre(1, 3, -2, -4));
  DLManagedTensorVersioned* on_device = transposed("mock");
  EXPECT_FAILS(Value::FromStridedDLPack(on_device), FRIT_INVALID, "contiguous");
  on_device->deleter(on_device);
}

TEST(ApiBinding, AnOutputThatIsAWeightIsReadOnlyAndOthersAreNot) {
  const Session session =
      Open("g (float[4] x) => (w, y, z) <float[4] w = {5, 6, 7, 8}> { y = Neg(x) z = Abs(x) }", "cpu");
  float buffer[4];
  const std::vector<Value> outputs =
      session.Run({{"x", X("cpu")}}, RunOptions().SetOutputBuffer("z", Value::Borrow(buffer, {4})));
  ASSERT_TRUE(outputs[0].is_shared());
  EXPECT_FAILS(outputs[0].Assign(X("cpu")), FRIT_INVALID, "read-only");
  EXPECT_FAILS(outputs[0].To(FRIT_FLOAT32).Assign(X("cpu")), FRIT_INVALID, "read-only");
  const Value holder = Value::Sequence({outputs[1], outputs[2]});
  EXPECT_FALSE(outputs[1].is_read_only());
  EXPECT_FALSE(outputs[2].is_read_only());
}

TEST(ApiBinding, StreamsAreOrderedOnAnyDeviceThatExists) {
  for (const char* device : kDevices) {
    EXPECT_NO_THROW(OrderStreams(device, nullptr, nullptr));
    EXPECT_NO_THROW(SynchronizeStream(device, nullptr));
  }
  EXPECT_FAILS(SynchronizeStream("cuda:x", nullptr), FRIT_INVALID, "not a device");
}

}  // namespace
}  // namespace frit::test
