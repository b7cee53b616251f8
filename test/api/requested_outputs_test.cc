#include <thread>

#include "test/api/support.h"

namespace frit::test {
namespace {

using testing::ElementsAre;

constexpr float kSamples[] = {1, -2, 3};

TEST(ApiRequestedOutputs, WhatOnlyTheOthersNeedDoesNotRun) {
  int calls = 0;
  Options options;
  options.AddOperator("test", "Count", {{FRIT_UNDEFINED, 0}}, [&](Call& call) {
    ++calls;
    call.SetOutput(0, call.input(0));
  });
  const Session session = Session::FromBytes(Serialize(R"(<ir_version: 10, opset_import: ["": 21, "test": 1]>
      g (float[n] x) => (a, b, c) { a = Neg(x) h = test.Count(a) b = Abs(h) c = Relu(x) })"),
                                             options);
  const Inputs inputs = {{"x", Value::Borrow(kSamples, {3})}};

  std::vector<Value> outputs = session.Run(inputs, RunOptions().RequestOutput("c").RequestOutput("a"));
  EXPECT_EQ(calls, 0);
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(-1, 2, -3));
  EXPECT_EQ(outputs[1].kind(), FRIT_NONE);
  EXPECT_THAT(Elements(outputs[2]), ElementsAre(1, 0, 3));

  outputs = session.Run(inputs, RunOptions().RequestOutput("b"));
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(outputs[0].kind(), FRIT_NONE);
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(1, 2, 3));

  const Value buffer = Value::Allocate(FRIT_FLOAT32, {3});
  session.Run(inputs, RunOptions().RequestOutput("a").SetOutputBuffer("c", buffer));
  EXPECT_THAT(Elements(buffer), ElementsAre(1, 0, 3));
  EXPECT_FAILS(session.Run(inputs, RunOptions().RequestOutput("z")), FRIT_INVALID, "no output 'z'");
}

TEST(ApiRequestedOutputs, AnOverflowIsStillFound) {
  constexpr const char* kModel = R"(g (float[1, 8] x) => (y, z) <float[8, 1] w = {1, 1, 1, 1, 1, 1, 1, 1}> {
      y = MatMul(x, w) z = Neg(x) })";
  const Session session = Session::FromBytes(Serialize(kModel), Options().SetPrecision(FRIT_FLOAT16));
  const std::vector<float> large(8, 1e6);
  const Inputs inputs = {{"x", Value::Borrow(large.data(), {1, 8})}};
  EXPECT_THAT(Elements(session.Run(inputs, RunOptions().RequestOutput("y"))[0]), ElementsAre(8e6));
}

// More choices than get a schedule of their own.
TEST(ApiRequestedOutputs, ConcurrentRunsMayChooseAnySubset) {
  const Session session = Session::FromBytes(Serialize(R"(g (float x) => (a, b, c, d, e) {
      a = Add(x, x) b = Add(a, x) c = Add(b, x) d = Mul(a, a) e = Add(d, a) })"));
  const float expected[] = {2, 3, 4, 4, 6};
  const auto try_all = [&] {
    for (int subset = 1; subset < 32; ++subset) {
      RunOptions options;
      for (int i = 0; i < 5; ++i) {
        if ((subset >> i & 1) != 0) options.RequestOutput(std::string(1, static_cast<char>('a' + i)));
      }
      const std::vector<Value> outputs = session.Run({{"x", Value::Borrow(kSamples, {})}}, options);
      for (int i = 0; i < 5; ++i) {
        ASSERT_EQ(outputs[i].kind(), (subset >> i & 1) != 0 ? FRIT_TENSOR : FRIT_NONE);
        if (outputs[i].kind() == FRIT_TENSOR) {
          EXPECT_THAT(Elements(outputs[i]), ElementsAre(expected[i]));
        }
      }
      session.Trim();
    }
  };
  const std::jthread first(try_all), second(try_all);
}

}  // namespace
}  // namespace frit::test
