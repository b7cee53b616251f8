#include <gmock/gmock.h>

#include <thread>

#include "providers/cpu/provider.h"
#include "test/providers/overflowing_models.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The model's bytes are gone before the first run.
std::unique_ptr<Session> LoadWithVariants(std::string_view text, DataType precision = kFloat32) {
  const std::string bytes = Serialize(text);
  return Check(Session::Load(ModelSource::OfBytes(bytes, ModelSource::Lifetime::kCall, "", {}),
                             {.providers = {cpu::CreateProvider()}, .threads = 2, .passes = {.precision = precision}}));
}

constexpr std::string_view kAppend = R"(g (float[n] past, float[n] new) => (y, size) {
  y = Concat <axis = 0> (past, new)  size = Shape(y)
})";

TEST(Variants, DimensionsOfOneNameMayDiffer) {
  const std::unique_ptr<Session> session = LoadWithVariants(kAppend);
  for (const int64_t past : {1, 3, 0, 1}) {
    const std::vector<Tensor> outputs = Outputs(*session, {{"past", Random({past}, 1)}, {"new", Floats({1}, {7})}});
    EXPECT_EQ(outputs[0].ToDoubles().at(past), 7);
    EXPECT_TRUE(Close(outputs[1], Ints({1}, {past + 1})));
  }
}

// It multiplies a constant row by 16.
std::unique_ptr<Session> LoadAmplifier(std::string_view inputs = "float[2, 8] x") {
  return LoadWithVariants(WithWeights(inputs, "h = MatMul(x, gain) y = MatMul(h, w)"), kFloat16);
}

TEST(Variants, ARunThatOverflowsFloat16IsRepeatedInFloat32) {
  // In the second, the inputs break an assumption too.
  for (const char* inputs : {"float[2, 8] x", "float[n, n] x"}) {
    const std::unique_ptr<Session> session = LoadAmplifier(inputs);
    const auto run = [&](double value) { return Outputs(*session, {{"x", Constantly({2, 8}, value)}})[0]; };
    for (const double large : {8193, 100001}) {
      EXPECT_EQ(run(large), Constantly({2, 8}, 16 * large));
      EXPECT_EQ(run(2049), Constantly({2, 8}, 16 * 2048));  // Other runs still round.
    }
  }
}

TEST(Variants, AnObservedRunIsRepeatedToo) {
  struct Counter final : RunObserver {
    void BeforeNode(const Node& /*node*/) override { ++open; }
    Status AfterNode(const Node& /*node*/, Fetch /*fetch*/) override {
      --open;
      return OkStatus();
    }
    int open = 0;
  } counter;
  const Datum x = Constantly({2, 8}, 8193);
  const std::vector<Datum> y = Check(LoadAmplifier()->Run({{"x", &x}}, {.observer = &counter}));
  EXPECT_EQ(y[0].tensor(), Constantly({2, 8}, 16 * 8193));
  EXPECT_EQ(counter.open, 0);
}

TEST(Variants, AnOverflowIsAnErrorWhereARerunCouldBeWrong) {
  const std::unique_ptr<Session> session = LoadAmplifier();
  const Datum x = Constantly({2, 8}, 8193);
  const Destination over_the_input[] = {{.buffer = x.tensor()}};
  EXPECT_TRUE(IsOverflow(session->Run({{"x", &x}}, {.destinations = over_the_input}).status()));
  EXPECT_TRUE(IsOverflow(session->Run({{"x", &x}}, {.asynchronous = true}).status()));
  EXPECT_TRUE(IsOverflow(session->Run({{"x", &x}}).status()));
}

TEST(Variants, AxesOfOneInputMayDiffer) {
  const std::unique_ptr<Session> session = LoadWithVariants(R"(g (float[size, size] x) => (y) {
    turned = Transpose(x)  shape = Shape(x)  y = Reshape(turned, shape)
  })");
  EXPECT_TRUE(
      Close(Outputs(*session, {{"x", Floats({2, 3}, {1, 2, 3, 4, 5, 6})}})[0], Floats({2, 3}, {1, 4, 2, 5, 3, 6})));
}

TEST(Variants, TrueDeclarationsKeepTheirFusionsAndOneOfSizeOneBroadcasts) {
  const std::unique_ptr<Session> session = LoadWithVariants(R"(g (float[n, 2] x, float[n, 2] residual) => (y)
    <float[2, 2] w = {1, 2, 3, 4}> { product = MatMul(x, w)  y = Add(product, residual) })");
  const Datum two = Floats({2, 2}, {1, 0, 0, 1});
  const Datum one = Floats({1, 2}, {10, 20});
  EXPECT_EQ(session->graph().nodes().size(), 1);
  EXPECT_EQ(Check(session->Serving({{"x", &two}, {"residual", &two}})), session.get());
  EXPECT_TRUE(Close(Outputs(*session, {{"x", two}, {"residual", one}})[0], Floats({2, 2}, {11, 22, 13, 24})));
}

TEST(Variants, AModelLoadsThoughItsNamesContradictItsNodes) {
  const std::unique_ptr<Session> session = LoadWithVariants(R"(g (float[1, n] past, float[n, 1] mask) => (y)
    <float[1, 1] new = {5}> { all = Concat <axis = 1> (past, new)  y = MatMul(all, mask) })");
  EXPECT_TRUE(Close(Outputs(*session, {{"past", Floats({1, 1}, {2})}, {"mask", Floats({2, 1}, {1, 10})}})[0],
                    Floats({1, 1}, {52})));
}

TEST(Variants, AnInputThatIsDeclaredAScalarMayHaveAxes) {
  const std::unique_ptr<Session> session =
      LoadWithVariants("g (float x, float gain) => (y, shape) { y = Mul(x, gain)  shape = Shape(y) }");
  for (const Shape& shape : {Shape{}, Shape{1}, Shape{3}, Shape{2, 1}}) {
    const std::vector<Tensor> outputs = Outputs(*session, {{"x", Floats({}, {1})}, {"gain", Random(shape, 1)}});
    EXPECT_TRUE(Close(outputs[0], Random(shape, 1)));
    EXPECT_EQ(outputs[1].ToInts(), shape);
  }
}

TEST(Variants, InputsThatTheNodesRefuseAreNamed) {
  const std::unique_ptr<Session> session = LoadWithVariants("g (float[N] a, float[N] b) => (y) { y = Add(a, b) }");
  EXPECT_THAT(Evaluate(*session, {{"a", Random({2}, 1)}, {"b", Random({3}, 1)}}).status().message(),
              AllOf(HasSubstr("Add node"), HasSubstr("input 'b'"), HasSubstr("input 'a' makes N 2")));
}

TEST(Variants, ConcurrentRunsShareOne) {
  const std::unique_ptr<Session> session = LoadWithVariants(kAppend);
  std::array<const Session*, 4> serving;
  {
    std::array<std::jthread, 4> threads;
    for (int i = 0; i < 4; ++i) {
      threads[i] = std::jthread([&, i] {
        const Datum past = Random({i + 2}, 1);
        const Datum added = Random({1}, 2);
        EXPECT_TRUE(Close(Outputs(*session, {{"past", past}, {"new", added}})[1], Ints({1}, {i + 3})));
        serving[i] = Check(session->Serving({{"past", &past}, {"new", &added}}));
      });
    }
  }
  EXPECT_THAT(serving, testing::Each(serving[0]));
}

}  // namespace
}  // namespace frit::test
