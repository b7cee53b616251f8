// Custom operators, from operator_library.cc.

#include "frit/frit.h"
#include "test/dropin/client.h"
#include "test/support/serialize.h"

namespace frit::test {
namespace {

using namespace testing;

const Floats kSamples = {1, -2, 3};

class Registering : public Client {
 protected:
  Ort::Session Load(const std::string& graph, int version = 1) {
    const std::string bytes = SerializeWhole(R"(<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "test": )" +
                                             std::to_string(version) + "]>" + graph);
    return {env, bytes.data(), bytes.size(), options};
  }
  // The output y of the input x.
  Ort::Value Run(const std::string& graph, int version = 1) {
    Ort::Session session = Load(graph, version);
    return Fetch(session, "y", Filled(kSamples, {3}));
  }
  Floats RunNodes(const std::string& nodes, int version = 1) {
    return Elements(Run("g (float[N] x) => (float[N] y) {" + nodes + "}", version));
  }
};

class Operators : public Registering {
 protected:
  Operators() { options.RegisterCustomOpsLibrary(Path(OPERATOR_LIBRARY).c_str()); }
};

TEST_F(Registering, TakesALibraryByHandleOrAFunctionByName) {
  void* handle = nullptr;
  Ort::ThrowOnError(Ort::GetApi().RegisterCustomOpsLibrary(options, OPERATOR_LIBRARY, &handle));
  EXPECT_TRUE(HasFunction(handle, "RegisterCustomOps"));
  EXPECT_THAT(RunNodes("y = test.Bump(x)"), ElementsAre(2, -1, 4));

  options = Ort::SessionOptions();
  EXPECT_THROW(RunNodes("y = test.Bump(x)"), Ort::Exception);
  ASSERT_TRUE(LoadGlobally(OPERATOR_LIBRARY));
  options.RegisterCustomOpsUsingFunction("RegisterCustomOps");
  options = options.Clone();
  EXPECT_THAT(RunNodes("y = test.Bump(x)"), ElementsAre(2, -1, 4));
}

TEST_F(Registering, NamesWhatIsMissing) {
  EXPECT_THAT([&] { options.RegisterCustomOpsLibrary(ORT_TSTR("/no/such.so")); }, Fails(ORT_FAIL, "/no/such.so"));
  EXPECT_THAT([&] { options.RegisterCustomOpsLibrary(SystemLibrary().c_str()); }, Fails(ORT_FAIL, "RegisterCustomOps"));
  EXPECT_THAT([&] { options.RegisterCustomOpsUsingFunction("NoSuchFunction"); }, Fails(ORT_FAIL, "NoSuchFunction"));
}

TEST_F(Operators, OfOldAndNewVersionsRunAmongStandardOnes) {
  EXPECT_THAT(RunNodes("a = test.Scale<factor = 2.0>(x)  b = Relu(a)  y = test.OldScale<factor = 5.0>(b)"),
              ElementsAre(10, 0, 30));
}

TEST_F(Operators, OfOneNameAreChosenByTypeAndProvider) {
  EXPECT_THAT(RunNodes("a = test.Bump(x)  b = Cast<to = 7>(a)  c = test.Bump(b)  y = Cast<to = 1>(c)"),
              ElementsAre(4, 1, 6));
  EXPECT_THROW(RunNodes("a = Cast<to = 6>(x)  b = test.Bump(a)  y = Cast<to = 1>(b)"), Ort::Exception);
}

TEST_F(Operators, ExistFromTheirFirstVersion) {
  EXPECT_THAT(RunNodes("y = test.Recent(x)", 4), ElementsAre(2, -1, 4));
  EXPECT_THROW(RunNodes("y = test.Recent(x)", 2), Ort::Exception);
}

TEST_F(Operators, ReplaceTheRuntimesOwn) { EXPECT_THAT(RunNodes("y = com.microsoft.Gelu(x)"), ElementsAre(11, 8, 13)); }

TEST_F(Operators, HaveAKernelForEachNodeOfEachSession) {
  const std::string graph = "g (float[N] x) => (int64 y) { a = test.Count(x)  b = test.Count(x)  y = Add(a, b) }";
  Ort::Session first = Load(graph);
  Ort::Session second = Load(graph);
  EXPECT_THAT(Elements<int64_t>(Fetch(first, "y", Filled(kSamples, {3}))), ElementsAre(2));
  EXPECT_THAT(Elements<int64_t>(Fetch(first, "y", Filled(kSamples, {3}))), ElementsAre(4));
  EXPECT_THAT(Elements<int64_t>(Fetch(second, "y", Filled(kSamples, {3}))), ElementsAre(2));
}

TEST_F(Operators, OfAnyTypeTakeItFromTheirInputOrTheModel) {
  EXPECT_THAT(RunNodes("a = Cast<to = 3>(x)  b = test.Copy(a)  y = Cast<to = 1>(b)"), ElementsAre(1, -2, 3));
  EXPECT_THAT(Elements(Run(R"(g (float[N] x) => (float[N] y) <int32[N] c, float[N] d> {
      a = Cast<to = 6>(x)  c, d = test.CopyAll(a, x)  e = Cast<to = 1>(c)  y = Add(d, e) })")),
              ElementsAre(2, -4, 6));
  EXPECT_THROW(RunNodes("c, d = test.CopyAll(x, x)  y = Add(c, d)"), Ort::Exception);
  EXPECT_THROW(Load("g (float[N] x) => (int8[N] y) { y = test.Copy(x) }"), Ort::Exception);
}

TEST_F(Operators, TakeAndGiveAnyNumberOfStrings) {
  const std::string start = R"(g (float[N] x) => (string[2] y) <string[2] a = {"a", ""}, string[2] b = {"é", "c"}>)";
  const Ort::Value y = Run(start + R"({ y = test.Join<separator = "-">(a, b, a) })");
  EXPECT_EQ(y.GetStringTensorElement(0), "a-é-a");
  EXPECT_EQ(y.GetStringTensorElement(1), "-c-");
  EXPECT_THROW(Load(start + R"({ y = test.Join<separator = "-">(a) })"), Ort::Exception);
  EXPECT_THROW(Load(start + R"({ y = test.Join<separator = "-">(a, x) })"), Ort::Exception);
}

TEST_F(Operators, SeeWhatANodeLeavesOut) {
  const auto presence = [&](const std::string& node) {
    return Elements<int64_t>(Run("g (float[N] x) => (int64 y) {" + node + "}"))[0];
  };
  EXPECT_EQ(presence("extra, y = test.Presence(x, x)"), 11);
  EXPECT_EQ(presence(R"("", y = test.Presence("", x))"), 0);
  EXPECT_THROW(presence("extra, y = test.Presence(x)"), Ort::Exception);
  EXPECT_THROW(presence("extra, y = test.Presence(x, x, x)"), Ort::Exception);
}

TEST_F(Operators, ReadTheirNode) {
  const Ort::Value y = Run(R"(g (float[3] x) => (string y) <int64 k = {9}> {
      [mine] y = test.Describe<i = 4, ints = [5, 6], floats = [0.5, 1.5], tensor = float[2] {7, 8}>(x, k) })");
  EXPECT_EQ(y.GetStringTensorElement(0), "mine: y = test.Describe(x[3]) 4 6 1.5 8 - - - 0 9");
}

TEST_F(Operators, InferShapes) {
  Ort::Session session = Load(R"(g (float[3] x) => (int64[?, ?] y) { y = test.Zeros<word = "four">(x) })");
  EXPECT_THAT(session.GetOutputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(3, 4));
  EXPECT_THAT(Fetch(session, "y", Filled(kSamples, {3})).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(3, 4));
  EXPECT_EQ(Elements<int64_t>(Run(R"(g (float[N] x) => (int64[N, ?] y) { y = test.Zeros<word = "two">(x) })")).size(),
            9);
}

TEST_F(Operators, UseTheSessionsThreadsMemoryAndLogger) {
  Texts lines;
  const auto record = [](void* to, OrtLoggingLevel, const char*, const char*, const char*, const char* message) {
    static_cast<Texts*>(to)->emplace_back(message);
  };
  options.SetIntraOpNumThreads(2).SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options, record, &lines));
  EXPECT_THAT(RunNodes("y = test.Square(x)"), ElementsAre(1, 4, 9));
  EXPECT_THAT(lines, Contains("squared"));
}

TEST_F(Operators, ThatTheRealRuntimeHoldsAreRefusedByLibfrit) {
  if (!Ort::GetBuildInfoString().starts_with("ORT")) GTEST_SKIP() << "this needs the real ONNX Runtime";
  frit_options* own = nullptr;
  ASSERT_EQ(frit_options_create(&own), nullptr);
  frit_status* refusal = frit_options_add_operator_library(own, OPERATOR_LIBRARY);
  ASSERT_NE(refusal, nullptr);
  EXPECT_THAT(frit_status_message(refusal), HasSubstr("already in use by ONNX Runtime"));
  frit_status_free(refusal);
  frit_options_free(own);
  EXPECT_THAT(RunNodes("y = test.Square(x)"), ElementsAre(1, 4, 9));
}

TEST_F(Operators, CallStandardOnes) { EXPECT_THAT(RunNodes("y = test.Leak(x)"), ElementsAre(1, -1, 3)); }

TEST_F(Operators, FailWithTheirOwnWords) {
  EXPECT_THAT([&] { RunNodes("y = test.Fail(x)"); }, Fails(ORT_INVALID_ARGUMENT, "out of luck"));
  EXPECT_THAT([&] { RunNodes("y = test.OldFail(x)"); }, ThrowsMessage<Ort::Exception>(HasSubstr("out of luck")));
  for (const std::string op : {"Scale", "OldScale"}) {
    EXPECT_THAT([&] { Load("g (float[N] x) => (float[N] y) { y = test." + op + "(x) }"); },
                ThrowsMessage<Ort::Exception>(HasSubstr("factor")));
  }
}

}  // namespace
}  // namespace frit::test
