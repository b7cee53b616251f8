#include "test/api/support.h"

namespace frit::test {
namespace {

constexpr size_t kMegabyte = 1 << 20;
// Three values of x's size are live at once.
constexpr const char* kModel = "g (float[N] x) => (y) { a = Tanh(x) b = Relu(a) c = Mul(a, b) y = Add(c, a) }";

Value Zeros(size_t bytes) {
  const std::vector<float> zeros(bytes / sizeof(float));
  return Value::Copy(zeros.data(), {std::ssize(zeros)});
}

TEST(ApiMemory, TheLimitHoldsInEachMemoryAndTheSessionGoesOn) {
  for (const bool on_device : {false, true}) {
    Options options;
    options.AddProvider(on_device ? "mock" : "cpu").SetFusion(false);
    options.SetMemoryLimit(on_device ? 0 : 4 * kMegabyte, on_device ? 4 * kMegabyte : 0);
    const Session session = Session::FromBytes(Serialize(kModel), options);
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(session.Run({{"x", Zeros(kMegabyte)}})[0].count(), kMegabyte / 4);
      EXPECT_FAILS(session.Run({{"x", Zeros(3 * kMegabyte)}}), FRIT_OUT_OF_MEMORY, "the session's limit is 4194304");
      EXPECT_LE(on_device ? session.device_bytes() : session.host_bytes(), 4 * kMegabyte);
    }
  }
}

TEST(ApiMemory, WeightsCountFromTheStart) {
  const std::string model = Serialize(R"(g (float[N, 512] x) => (y) <int64[2] shape = {512, 512}> {
      w = ConstantOfShape<value = float[1] {0.1}>(shape) y = MatMul(x, w) })");
  EXPECT_GE(Session::FromBytes(model).host_bytes(), kMegabyte);
  EXPECT_FAILS(Session::FromBytes(model, Options().SetMemoryLimit(kMegabyte / 2, 0))
                   .Run({{"x", Value::Allocate(FRIT_FLOAT32, {1, 512})}}),
               FRIT_OUT_OF_MEMORY, "limit");
}

TEST(ApiMemory, ResultsCountUntilTheyAreFreedAndTrimmingReleasesTheRest) {
  const Session session = Session::FromBytes(Serialize(kModel), Options().AddProvider("mock").SetFusion(false));
  std::vector<Value> outputs = session.Run({{"x", Zeros(kMegabyte)}}, RunOptions().SetOutputDevice("y", "mock"));
  EXPECT_GE(session.device_bytes(), 3 * kMegabyte);
  session.Trim();
  EXPECT_EQ(session.device_bytes(), kMegabyte);
  outputs.clear();
  EXPECT_EQ(session.device_bytes() + session.host_bytes(), 0);
  EXPECT_EQ(session.Run({{"x", Zeros(kMegabyte)}})[0].count(), kMegabyte / 4);
}

TEST(ApiMemory, FreedResultsServeLaterRunsWithinABound) {
  const Session session = Session::FromBytes(Serialize("g (float[N] x) => (y) { y = Neg(x) }"));
  const auto run = [&](size_t bytes) { return session.Run({{"x", Zeros(bytes)}}); };
  run(kMegabyte);
  const size_t idle = session.host_bytes();
  EXPECT_GE(idle, kMegabyte);
  std::vector<Value> held = run(kMegabyte - 4);
  EXPECT_EQ(session.host_bytes(), idle);
  EXPECT_NE(run(kMegabyte)[0].data<float>(), held[0].data<float>());
  held.clear();
  session.Trim();
  EXPECT_EQ(session.host_bytes(), 0);
  for (size_t bytes = kMegabyte / 8; bytes <= kMegabyte; bytes += kMegabyte / 16) run(bytes);
  EXPECT_LE(session.host_bytes(), 2 * kMegabyte + 1024);
}

TEST(ApiMemory, TensorsOfStringsCount) {
  const Session session = Session::FromBytes(Serialize("g (string x, int64[1] n) => (y) { y = Expand(x, n) }"),
                                             Options().SetMemoryLimit(kMegabyte, 0));
  const int64_t count = 3 * kMegabyte / 4 / sizeof(std::string);
  const Inputs inputs = {{"x", Value::Strings({""}, {})}, {"n", Value::Borrow(&count, {1})}};
  const std::vector<Value> held = session.Run(inputs);
  EXPECT_EQ(held[0].count(), count);
  EXPECT_FAILS(session.Run(inputs), FRIT_OUT_OF_MEMORY, "limit");
}

TEST(ApiMemory, ALoopThatHoardsIsStopped) {
  const Session session = Session::FromBytes(Serialize(R"(g (float[N] x) => (all) <bool go = {1}> {
      none = SequenceEmpty()
      all = Loop("", go, none) <body = b (int64 i, bool on, seq(float) s) => (bool on, seq(float) t) {
        y = Neg(x) t = SequenceInsert(s, y) }> })"),
                                             Options().SetMemoryLimit(8 * kMegabyte, 0).DisablePass("fold_constants"));
  EXPECT_FAILS(session.Run({{"x", Zeros(kMegabyte)}}), FRIT_OUT_OF_MEMORY, "limit");
  session.Trim();
  EXPECT_LT(session.host_bytes(), 1024);
}

}  // namespace
}  // namespace frit::test
