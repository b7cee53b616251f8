#include <thread>

#include "test/api/support.h"

namespace frit::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

constexpr float kSamples[] = {1, -2, 3, -4, 5, -6};

Session Open(std::string_view text, const Options& options = Options()) {
  return Session::FromBytes(Serialize(text), options);
}

Session Negation(const Options& options = Options()) {
  return Open("g (float[batch, 3] x) => (float[batch, 3] y) { y = Neg(x) }", options);
}

TEST(ApiSession, ReadsBorrowedMemoryAtEachRun) {
  const Session session = Negation();
  std::vector<float> x = {1, 2, 3};
  const Inputs inputs = {{"x", Value::Borrow(x.data(), {1, 3})}};
  const Value first = session.Run(inputs)[0];
  x[0] = 7;
  EXPECT_THAT(Elements(session.Run(inputs)[0]), ElementsAre(-7, -2, -3));
  EXPECT_THAT(Elements(first), ElementsAre(-1, -2, -3));
  EXPECT_THAT(x, ElementsAre(7, 2, 3));
}

TEST(ApiSession, AnEndlessLoopStopsWhenAsked) {
  const Session session = Open(R"(g (bool go, float x) => (y) {
    y = Loop("", go, x) <body = b (int64 i, bool on, float v) => (bool on, float v) {}>
  })");
  const auto inputs = [](const bool* go) {
    return Inputs{{"go", Value::Borrow(go, {})}, {"x", Value::Borrow(kSamples, {})}};
  };
  const bool yes = true, no = false;
  int asked = 0;
  EXPECT_THAT([&] { session.Run(inputs(&yes), RunOptions().SetStop([&] { return ++asked == 100; })); },
              testing::Throws<Error>(testing::Property(&Error::code, FRIT_STOPPED)));
  EXPECT_EQ(asked, 100);
  EXPECT_FAILS(session.Run(inputs(&yes), RunOptions().SetTimeout(std::chrono::milliseconds(1))), FRIT_STOPPED, "stop");
  EXPECT_THAT(Elements(session.Run(inputs(&no))[0]), ElementsAre(1));
}

TEST(ApiSession, OutputsOutliveTheInputsAndTheSession) {
  std::vector<float> x = {1, 2};
  const std::vector<Value> outputs = Open("g (float[2] x) => (y, w) <float[1] w = {5}> { y = Identity(x) }")
                                         .Run({{"x", Value::Borrow(x.data(), {2})}});
  x = {0, 0};
  EXPECT_THAT(Elements(outputs[0]), ElementsAre(1, 2));
  EXPECT_THAT(Elements(outputs[1]), ElementsAre(5));
}

TEST(ApiSession, WrongInputsAreAnsweredWithWhatTheModelExpects) {
  const Session session = Negation();
  const Value x = Value::Borrow(kSamples, {2, 3});
  const std::string expected = "float32[batch, 3]";
  EXPECT_FAILS(session.Run({{"z", x}}), FRIT_INVALID, "no input 'z'; it expects x: " + expected);
  EXPECT_FAILS(session.Run({}), FRIT_INVALID, expected);
  EXPECT_FAILS(session.Run({{"x", x.To(FRIT_INT32)}}), FRIT_INVALID, expected);
  EXPECT_FAILS(session.Run({{"x", Value::Borrow(kSamples, {3, 2})}}), FRIT_INVALID, expected);
  EXPECT_FAILS(session.Run({{"x", Value::Sequence({x})}}), FRIT_INVALID, expected);
  EXPECT_EQ(session.Run({{"x", x}})[0].count(), 6);
}

TEST(ApiSession, LoadFailuresHaveTheirOwnCodes) {
  EXPECT_FAILS(Session("no/such.onnx"), FRIT_NOT_FOUND, "no/such.onnx");
  EXPECT_FAILS(Session::FromBytes("<html>"), FRIT_INVALID, "web page");
  EXPECT_FAILS(Session::FromBytes({}), FRIT_INVALID, "empty");
  EXPECT_FAILS(Open("g (float x) => (z) { y = Zig(x) z = Zag(y) }"), FRIT_UNSUPPORTED, "Zag, Zig");
}

TEST(ApiSession, NullArgumentsAreErrors) {
  const Session session = Negation();
  frit_session* handle = nullptr;
  frit_value* output = nullptr;
  EXPECT_FAILS(detail::Check(frit_session_load(nullptr, nullptr, &handle)), FRIT_INVALID, "NULL");
  EXPECT_FAILS(detail::Check(frit_session_run(session.handle(), nullptr, nullptr, 1, &output, 1)), FRIT_INVALID,
               "NULL");
  EXPECT_FAILS(detail::Check(frit_session_run(session.handle(), nullptr, nullptr, 0, &output, 0)), FRIT_INVALID,
               "room");
  EXPECT_FAILS(detail::Check(frit_optimize("model.onnx", nullptr, nullptr)), FRIT_INVALID, "NULL");
}

TEST(ApiSession, DescribesPorts) {
  const Session session = Open("g (float[batch, 3] x, float[3] b) => (y) <float[3] b = {1, 2, 3}> { y = Add(x, b) }");
  const Port x = session.inputs()[0];
  EXPECT_EQ(x.name(), "x");
  EXPECT_EQ(x.dtype(), FRIT_FLOAT32);
  EXPECT_EQ(x.rank(), 2);
  EXPECT_EQ(x.dim_name(0), "batch");
  EXPECT_EQ(x.extent(0), -1);
  EXPECT_EQ(x.extent(1), 3);
  EXPECT_FALSE(x.has_default());
  EXPECT_TRUE(session.inputs()[1].has_default());
  EXPECT_EQ(session.outputs()[0].type(), "float32[batch, 3]");
  EXPECT_THAT(Elements(session.Run({{"x", Value::Borrow(kSamples, {1, 3})}})[0]), ElementsAre(2, 0, 6));
}

TEST(ApiSession, CarriesMetadata) {
  const Session session = Open(R"(<ir_version: 10, opset_import: ["": 21], producer_name: "kiln", model_version: 4,
    metadata_props: ["b": "2", "a": "1"]> glaze (float x) => (y) { y = Identity(x) })");
  EXPECT_EQ(session.field(FRIT_PRODUCER_NAME), "kiln");
  EXPECT_EQ(session.field(FRIT_GRAPH_NAME), "glaze");
  EXPECT_EQ(session.model_version(), 4);
  EXPECT_THAT(session.properties(), ElementsAre(Pair("a", "1"), Pair("b", "2")));
}

TEST(ApiSession, CarriesStringsSequencesAndMaps) {
  const Session session = Open(R"(g (string[1] s, seq(float) items, map(string, float) m) => (t, more, v) {
    t = StringConcat(s, s)
    v = ai.onnx.ml.DictVectorizer <string_vocabulary = ["b", "a"]> (m)
    more = SequenceInsert(items, v)
  })");
  const Value two = Value::Borrow(kSamples, {2});
  const std::vector<Value> outputs = session.Run({{"s", Value::Strings({"é"}, {1})},
                                                  {"items", Value::Sequence({two})},
                                                  {"m", Value::Map(Value::Strings({"a", "b"}, {2}), two)}});
  EXPECT_EQ(outputs[0].string(0), "éé");
  ASSERT_EQ(outputs[1].count(), 2);
  EXPECT_THAT(Elements(outputs[1].item(1)), ElementsAre(-2, 1));
}

TEST(ApiSession, RunsFromManyThreadsAtOnce) {
  const Session session = Negation(Options().SetThreads(2));
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (int64_t caller = 1; caller <= 4; ++caller) {
    callers.emplace_back([&session, caller] {
      for (int64_t rows = 1; rows < 40; ++rows) {
        const std::vector<float> x(3 * rows, static_cast<float>(caller));
        EXPECT_EQ(Elements(session.Run({{"x", Value::Borrow(x.data(), {rows, 3})}})[0]),
                  std::vector<float>(3 * rows, static_cast<float>(-caller)));
      }
    });
  }
}

TEST(ApiOptions, FixesDimensions) {
  EXPECT_EQ(Negation(Options().SetDim("batch", 2)).inputs()[0].type(), "float32[2, 3]");
  EXPECT_FAILS(Negation(Options().SetDim("btach", 2)), FRIT_INVALID, "the model has: batch");
}

TEST(ApiOptions, RejectsWhatCannotBe) {
  EXPECT_FAILS(Options().AddProvider("tpu"), FRIT_INVALID, "there is no provider 'tpu'");
  EXPECT_FAILS(Options().AddProvider("cpu").AddProvider("cuda"), FRIT_INVALID, "before cpu");
  EXPECT_FAILS(Options().SetThreads(-1), FRIT_INVALID, "expected 0 to");
  EXPECT_FAILS(Options().SetPrecision(FRIT_INT8), FRIT_INVALID, "float16");
  EXPECT_FAILS(Options().SetDim("batch", -1), FRIT_INVALID, "cannot be -1");
  EXPECT_FAILS(Options().DisablePass("nothing"), FRIT_INVALID, PassNames()[0]);
}

}  // namespace
}  // namespace frit::test
