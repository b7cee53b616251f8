#include <gmock/gmock.h>

#include "providers/cpu/provider.h"
#include "src/runtime/executor.h"
#include "src/runtime/program.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

constexpr int64_t kRows = 32, kWidth = 1 << 13;

Tensor Filled(const Shape& shape, double value) {
  return Floats(shape, std::vector<double>(ElementCount(shape), value));
}

// Trip i makes `next` of `old`. `at` is [i], and `row` holds i + 1.
std::string LoopOver(std::string_view body) {
  return StrCat(R"(g (int64 n, float[1, R, W] x, float[1, 1, W] ones) => (y)
      <int64[1] first = {0}, int64[2] outer = {0, 1}, int64 two = {2}, float one = {1}> {
      y = Loop(n, , x) <body = b (int64 i, bool c, float[1, R, W] old) => (c, next) {
          f = Cast<to = 1>(i) g = Add(f, one) row = Mul(ones, g) at = Unsqueeze(i, first)
          pair = Concat<axis = 0>(first, at) tuple = Unsqueeze(pair, outer) )",
                body, " }> }");
}

// Runs with room for one copy of x, which the caller's own must be spared by, and not for a second.
void ExpectRows(std::string_view body, const std::vector<double>& rows) {
  const Tensor x = Filled({1, kRows, kWidth}, -1);
  const auto account = std::make_shared<MemoryAccount>(MemoryAccount::Limits{x.bytes() * 3 / 2, 0});
  const auto session = Check(Load(LoopOver(body), {.account = account}));
  const Inputs inputs = {{"n", Ints({}, {std::ssize(rows)})}, {"x", x}, {"ones", Filled({1, 1, kWidth}, 1)}};
  std::vector<double> expected(x.count(), -1);
  for (size_t row = 0; row < rows.size(); ++row) std::fill_n(&expected[row * kWidth], kWidth, rows[row]);
  EXPECT_TRUE(Outputs(*session, inputs)[0] == Floats(x.shape(), expected)) << body;
  EXPECT_TRUE(x == Filled(x.shape(), -1)) << body;
}

TEST(UpdateInPlace, EachScatterWritesIntoTheCarriedValue) {
  ExpectRows("next = ScatterND(old, tuple, row)", {1, 2, 3, 4});
  ExpectRows("next = ScatterND<reduction = \"add\">(old, tuple, row)", {0, 1, 2, 3});
  ExpectRows("next = TensorScatter(old, row, at)", {1, 2, 3, 4});
  ExpectRows("s = Shape(row) e = Expand(i, s) next = ScatterElements<axis = 1>(old, e, row)", {1, 2, 3, 4});
}

TEST(UpdateInPlace, ThroughViewsAndSeveralUpdates) {
  ExpectRows("a = ScatterND(old, tuple, row) next = ScatterND<reduction = \"mul\">(a, tuple, row)", {1, 4, 9, 16});
  ExpectRows(
      "a = Squeeze(old, first) r = Squeeze(row, first) k = Unsqueeze(at, first) u = ScatterND(a, k, r) "
      "next = Unsqueeze(u, first)",
      {1, 2, 3, 4});
}

TEST(UpdateInPlace, InsideAnIfOrAnInnerLoop) {
  ExpectRows(R"(m = Mod(i, two) odd = Cast<to = 9>(m)
      next = If(odd) <then_branch = t () => (a) { a = ScatterND(old, tuple, row) },
                      else_branch = e () => (k) { k = Identity(old) }>)",
             {-1, 2, -1, 4});
  ExpectRows(R"(next = Loop(two, , old) <body = inner (int64 j, bool d, v) => (d, w) {
                    w = ScatterND<reduction = "add">(v, tuple, row) }>)",
             {1, 3, 5, 7});
}

TEST(UpdateInPlace, AfterALaterReaderOfTheOldValue) {
  ExpectRows(R"(a = ScatterND(old, tuple, row) before = GatherND(old, tuple)
                next = ScatterND<reduction = "add">(a, tuple, before))",
             {0, 1, 2, 3});
}

TEST(UpdateInPlace, TheStateOfAScan) {
  const Tensor x = Filled({kRows, kWidth}, 0);
  const auto account = std::make_shared<MemoryAccount>(MemoryAccount::Limits{x.bytes() * 3 / 2, 0});
  const std::vector<Tensor> y = Outputs(
      R"(g (float[R, W] x, int64[T, 1, 2] at, float[T, 1] v) => (y) {
      y = Scan(x, at, v) <num_scan_inputs = 2, body = b (s, i, u) => (t) { t = ScatterND(s, i, u) }> })",
      {{"x", x}, {"at", Ints({3, 1, 2}, {0, 0, 0, 1, 0, 2})}, {"v", Floats({3, 1}, {4, 5, 6})}}, {.account = account});
  EXPECT_THAT(y[0].values<float>().first(4), testing::ElementsAre(4, 5, 6, 0));
}

TEST(UpdateInPlace, SparesAValueThatIsStillNeeded) {
  // Both carried values start as one constant. Each old value is a scan output, and the update's own operand.
  const auto session = Check(Load(R"(g (int64 n) => (a, b, olds, start)
      <float[3] start = {1, 2, 3}, int64[3] turn = {1, 2, 0}, int64[1] first = {0}, float[1] nine = {9}> {
      a, b, olds = Loop(n, , start, start) <body = l (int64 i, bool c, p, q) => (c, r, s, q) {
          r = ScatterElements(p, turn, p) at = Unsqueeze(i, first) s = ScatterElements(q, at, nine) }> })"));
  for (int run = 0; run < 2; ++run) {
    const std::vector<Tensor> y = Outputs(*session, {{"n", Ints({}, {2})}});
    EXPECT_TRUE(Close(y[0], Floats({3}, {2, 3, 1})));
    EXPECT_TRUE(Close(y[1], Floats({3}, {9, 9, 3})));
    EXPECT_TRUE(Close(y[2], Floats({2, 3}, {1, 2, 3, 9, 2, 3})));
    EXPECT_TRUE(Close(y[3], Floats({3}, {1, 2, 3})));
  }
}

TEST(UpdateInPlace, SparesTheWholeThatAPieceLiesIn) {
  const std::vector<Tensor> y = Outputs(R"(g (float[N, 2] x, int64 k) => (rows, item, whole)
      <int64[1] first = {0}, float[1] nine = {9}, int64[1, 1] corner = {0}, float[1, 2] pair = {8, 8}> {
      whole = Neg(x)
      rows = Scan(whole) <num_scan_inputs = 1, body = b (r) => (s) { s = ScatterElements(r, first, nine) }>
      list = SplitToSequence(whole) piece = SequenceAt(list, k) item = ScatterND(piece, corner, pair) })",
                                        {{"x", Floats({2, 2}, {1, 2, 3, 4})}, {"k", Ints({}, {1})}});
  EXPECT_TRUE(Close(y[0], Floats({2, 2}, {9, -2, 9, -4})));
  EXPECT_TRUE(Close(y[1], Floats({1, 2}, {8, 8})));
  EXPECT_TRUE(Close(y[2], Floats({2, 2}, {-1, -2, -3, -4})));
}

// Each trip appends twice and erases once, the second time inside an If, and reads the old sequence after that.
constexpr std::string_view kAppending = R"(g (int64 n, seq(int64) start) => (y, lengths) <int64 zero = {0}> {
    y, lengths = Loop(n, , start) <body = b (int64 i, bool c, seq(int64) old) => (c, next, length) {
        longer = SequenceInsert(old, i) length = SequenceLength(old) head = SequenceAt(old, zero)
        always = GreaterOrEqual(i, zero)
        longest = If(always) <then_branch = t () => (a) { a = SequenceInsert(longer, head) },
                              else_branch = e () => (k) { k = Identity(longer) }>
        next = SequenceErase(longest) }> })";

TEST(UpdateInPlace, ASequenceKeepsItsList) {
  const Model model = Check(Import(kAppending));
  const Providers providers = {cpu::CreateProvider()};
  RewriteLog log;
  Check(Optimize(*model.graph, {.providers = providers, .threads = 1}, log));
  const auto program = Check(Program::Compile(*model.graph, {providers, 1, log}));

  // A copy would not have the spare room.
  std::vector<Datum> items = {Ints({}, {7})};
  items.reserve(1000);
  std::vector<Datum> inputs = {Ints({}, {5}), Datum::Sequence(std::move(items))};
  ThreadPool pool(1);
  std::vector<Datum> y;
  Check(program->WithExecutor([&](Executor& executor) -> Status {
    FRIT_ASSIGN(y, executor.Run(inputs, pool, {}, /*spent=*/absl::MakeSpan(inputs)));
    return OkStatus();
  }));
  EXPECT_EQ(y[0].items().capacity(), 1000);
  ASSERT_EQ(y[0].items().size(), 6);
  EXPECT_TRUE(Close(y[0].items().back().tensor(), Ints({}, {4})));
  EXPECT_TRUE(Close(y[1].tensor(), Ints({5}, {1, 2, 3, 4, 5})));
}

TEST(UpdateInPlace, SparesTheCallersSequence) {
  const Datum start = Datum::Sequence({Ints({}, {7})});
  EXPECT_EQ(Check(Evaluate(kAppending, {{"n", Ints({}, {3})}, {"start", start}}))[0].items().size(), 4);
  EXPECT_EQ(start.items().size(), 1);
}

}  // namespace
}  // namespace frit::test
