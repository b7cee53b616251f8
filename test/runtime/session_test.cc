#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "src/runtime/arena_layout.h"
#include "src/runtime/plan_cache.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

using testing::HasSubstr;

constexpr std::string_view kLayers = R"(g (float[N, 64] x, float[64, 64] w) => (y) {
  a = MatMul(x, w)  b = Softmax(a)  c = MatMul(b, w)  d = Softmax(c)  e = MatMul(d, w)  f = Softmax(e)  y = MatMul(f, w)
})";

Inputs LayerInputs(int64_t rows) { return {{"x", Random({rows, 64}, 1)}, {"w", Random({64, 64}, 2)}}; }

TEST(Session, ConcurrentRunsOnMoreShapesThanPlansAgreeBitForBit) {
  const std::unique_ptr<Session> session = Check(Load(kLayers));
  const int64_t shapes = PlanCache::kCapacity + 8;
  std::vector<Inputs> inputs;
  std::vector<Tensor> expected;
  expected.reserve(shapes);
  for (int64_t rows = 0; rows < shapes; ++rows) {
    expected.push_back(Outputs(*session, inputs.emplace_back(LayerInputs(rows)))[0]);
  }
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int run = 0; run < 200; ++run) {
        const size_t rows = random() % shapes;
        ASSERT_TRUE(Outputs(*session, inputs[rows])[0] == expected[rows]);
      }
    });
  }
}

TEST(Session, ReusesTheMemoryOfDeadValues) {
  const std::unique_ptr<Session> session = Check(Load(kLayers));
  const Inputs inputs = LayerInputs(8192);
  Outputs(*session, inputs);
  EXPECT_LT(session->memory_use().arena_bytes, 3 * inputs.at("x").tensor().bytes());
}

TEST(Session, NeverOverwritesAnInputOrAValueThatIsStillRead) {
  const Inputs inputs = {{"x", Floats({2}, {1, -2})}};
  const std::vector<Tensor> outputs = Outputs(R"(g (float[2] x) => (y, x) <int64[2] s = {2, 1}> {
    a = Neg(x)  view = Reshape(a, s)  b = Relu(a)  y = Add(view, b)
  })",
                                              inputs, Unfused());
  EXPECT_TRUE(Close(outputs[0], Floats({2, 2}, {-1, 1, 2, 4})));
  EXPECT_TRUE(Close(inputs.at("x").tensor(), Floats({2}, {1, -2})));
  EXPECT_TRUE(Close(outputs[1], Floats({2}, {1, -2})));
}

TEST(Session, PlansAgainWhenAShapeIsAnInputOrDependsOnData) {
  const std::unique_ptr<Session> session = Check(Load(R"(g (float[4] x, int64[2] shape) => (y, count) {
    y = Reshape(x, shape)  found = NonZero(x)  count = Size(found)
  })"));
  for (const int64_t rows : {1, 4, 1, 2}) {
    const Tensor x = Floats({4}, {1, 0, static_cast<double>(rows - 1), 0});
    const std::vector<Tensor> outputs = Outputs(*session, {{"x", x}, {"shape", Ints({2}, {rows, -1})}});
    EXPECT_EQ(outputs[0].shape(), (Shape{rows, 4 / rows}));
    EXPECT_TRUE(Close(outputs[1], Ints({}, {rows == 1 ? 1 : 2})));
  }
}

TEST(Session, WorksAfterAFailedRun) {
  const std::unique_ptr<Session> session = Check(Load("g (float[3] x, int64[N] i) => (y) { y = Gather(x, i) }"));
  const Tensor x = Floats({3}, {5, 6, 7});
  EXPECT_THAT(Evaluate(*session, {{"x", x}, {"i", Ints({1}, {3})}}).status().message(), HasSubstr("Gather node"));
  EXPECT_TRUE(Close(Outputs(*session, {{"x", x}, {"i", Ints({1}, {2})}})[0], Floats({1}, {7})));
}

TEST(Simplify, RemovesShapeArithmeticConstantsDuplicatesAndDeadNodes) {
  const std::unique_ptr<Session> session = Check(Load(R"(g (float[N, 6] x) => (y)
    <int64[1] first = {0}, int64[2] tail = {2, 3}, float two = {2}> {
    shape = Shape(x)  rows = Gather(shape, first)  target = Concat <axis = 0> (rows, tail)
    four = Mul(two, two)  a = Mul(x, four)  b = Mul(four, x)  unread = Exp(x)
    sum = Add(a, b)  y = Reshape(sum, target)
  })",
                                                      Unfused()));
  std::vector<std::string_view> operators;
  for (const Node* node : session->graph().nodes()) operators.push_back(node->op());
  EXPECT_THAT(operators, testing::UnorderedElementsAre("Mul", "Add", "frit.Dims", "Reshape"));
  EXPECT_TRUE(Close(Outputs(*session, {{"x", Floats({1, 6}, {1, 2, 3, 4, 5, 6})}})[0],
                    Floats({1, 2, 3}, {8, 16, 24, 32, 40, 48})));
}

TEST(Simplify, RemovesIndexingThatVisitsEveryElementInOrder) {
  const auto model = [](std::string_view tuple) {
    return StrCat(R"(g (float[N, N] x, float[N, N] new) => (gathered, scattered)
      <int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}> {
      shape = Shape(x)  n = Gather(shape, zero)  range = Range(zero, n, one)  upright = Unsqueeze(range, last)
      rows = Expand(upright, shape)  columns = Expand(range, shape)  i = Unsqueeze(rows, last)  j = Unsqueeze(columns, last)
      tuples = Concat <axis = -1> ()",
                  tuple, R"()  gathered = GatherND(x, tuples)  scattered = ScatterND(x, tuples, new)
    })");
  };
  const Inputs inputs = {{"x", Floats({2, 2}, {1, 2, 3, 4})}, {"new", Floats({2, 2}, {5, 6, 7, 8})}};
  EXPECT_TRUE(Check(Load(model("i, j")))->graph().nodes().empty());
  EXPECT_TRUE(Close(Outputs(model("i, j"), inputs)[1], Floats({2, 2}, {5, 6, 7, 8})));
  EXPECT_TRUE(Close(Outputs(model("j, i"), inputs)[0], Floats({2, 2}, {1, 3, 2, 4})));
  EXPECT_TRUE(Close(Outputs(model("i, i"), inputs)[0], Floats({2, 2}, {1, 1, 4, 4})));
}

TEST(Simplify, EachPassCanBeSwitchedOff) {
  constexpr std::string_view kSilu = "g (float[N] x) => (y) { s = Sigmoid(x)  y = Mul(x, s) }";
  for (const std::string_view name : PassNames()) {
    const std::unique_ptr<Session> session = Check(Load(kSilu, {.passes = {.disabled = {std::string(name)}}}));
    EXPECT_EQ(Count(session->graph(), "frit.Silu"), name == "fuse_silu" ? 0 : 1) << name;
  }
  EXPECT_THAT(Load(kSilu, {.passes = {.disabled = {"fuse_all"}}}).status().message(), HasSubstr("fuse_attention"));
}

TEST(ArenaLayout, LiveBlocksNeverOverlap) {
  std::mt19937 random(1);
  ArenaLayout arena;
  std::vector<std::pair<size_t, size_t>> live;
  for (int step = 0; step < 2000; ++step) {
    if (live.size() > 8 || (!live.empty() && random() % 2 == 0)) {
      std::swap(live[random() % live.size()], live.back());
      arena.Free(live.back().first, live.back().second);
      live.pop_back();
      continue;
    }
    const size_t bytes = 1 + random() % 1000;
    const size_t offset = arena.Allocate(bytes);
    ASSERT_EQ(offset % kAlignment, 0);
    ASSERT_LE(offset + bytes, arena.size());
    for (const auto& [other, size] : live) ASSERT_TRUE(offset + bytes <= other || other + size <= offset);
    live.emplace_back(offset, bytes);
  }
  EXPECT_LT(arena.size(), 20'000);
}

}  // namespace
}  // namespace frit::test
