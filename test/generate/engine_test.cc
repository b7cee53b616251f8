#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <random>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "src/runtime/stop_scope.h"
#include "test/generate/loop.h"

namespace frit::test {
namespace {

using namespace generate;
using testing::HasSubstr;

// One block of the decoder below: keys and values of 4 floats for 32 tokens.
constexpr size_t kBlockBytes = size_t{2} * 4 * 4 * 32;

// Its logits depend on every earlier token and on its place. `middle` makes `y` from `x`.
std::string SmallDecoder(std::string_view middle = "y = Identity(x)", std::string_view attributes = "is_causal = 1") {
  return StrCat(R"(g (int64[b, s] input_ids, int64[b, t] attention_mask, int64[b, s] position_ids,
      float[b, 2, p, 2] past_key, float[b, 2, p, 2] past_value) => (logits, present_key, present_value)
    <float[6, 4] words = {1, -2, 0.5, 0, 0.3, 1, -1, 2, -1, 0.2, 2, 0.7, 0, 1.5, 0.4, -2, 2, 0.1, -0.6, 1, 1, 1, 2, 0},
     float[4, 7] head = {0.4, -1, 1, 0.3, 0, 1, 0, 0.2, -0.5, -1, 0.6, -0.3, 1, 0, 0, 0.8, 0.9, 0.5, -0.4, 1, 0,
                         0.1, -1, 0.7, -0.2, 0.9, -0.8, 0},
     float[4] waves = {0.3, 0.7, 1.3, 2.9}, float gain = {9}, int64[2] axes = {1, 2}, int64[1] last = {2}> {
    word = Gather(words, input_ids)
    place = Cast <to = 1> (position_ids)
    column = Unsqueeze(place, last)
    phase = Mul(column, waves)
    wave = Sin(phase)
    x = Add(word, wave)
    )",
                middle, R"(
    flags = Cast <to = 9> (attention_mask)
    mask = Unsqueeze(flags, axes)
    seen, present_key, present_value = Attention <q_num_heads = 2, kv_num_heads = 2, )",
                attributes, R"(> (y, y, word, mask, past_key, past_value)
    wide = Mul(seen, gain)
    hidden = Sin(wide)
    logits = MatMul(hidden, head)
  })");
}

// The same with a recurrent layer before the attention.
std::string HybridDecoder() {
  const std::string text = SmallDecoder(R"(fade = Abs(wave)
    slow = Neg(fade)
    y, present_state = LinearAttention <q_num_heads = 2, kv_num_heads = 2, update_rule = "gated">
      (x, word, x, past_state, slow))");
  return absl::StrReplaceAll(text, {{"past_value) =>", "past_value, float[b, 2, 2, 2] past_state) =>"},
                                    {"present_value)", "present_value, present_state)"}});
}

// The same with a table of positions, and another for sequences longer than `threshold`.
std::string LongRopeDecoder(int64_t threshold) {
  const auto table = [](std::string_view name, int64_t rows, int seed) {
    const std::string numbers = absl::StrJoin(RandomInts({rows}, -9, 9, seed).ToInts(), ",");
    return StrCat(name, " () => (t) <float[", rows, ", 1] t = {", numbers, "}> {}");
  };
  const std::string choice =
      StrCat("total = Shape <start = 1> (attention_mask) most = Constant <value_ints = [", threshold,
             "]> () is_long = Greater(total, most) table = If <then_branch = ", table("long", threshold + 50, 1),
             ", else_branch = ", table("short", threshold, 2), "> (is_long) column = Gather(table, position_ids)");
  return absl::StrReplaceAll(
      SmallDecoder(), {{"place = Cast <to = 1> (position_ids)", ""}, {"column = Unsqueeze(place, last)", choice}});
}

// The vocabulary's last token has no embedding, so the model fails on it.
constexpr int64_t kFaultyToken = 6;

Tensors Prompt(const Tokens& tokens) { return {{"input_ids", Ints({1, std::ssize(tokens)}, tokens)}}; }

Tokens RandomPrompt(int64_t length, int seed) {
  const Shape tokens = RandomInts({length}, 0, 5, seed).ToInts();
  return {tokens.begin(), tokens.end()};
}

Settings Greedy(int64_t tokens) { return {.max_new_tokens = tokens, .suppress_tokens = {kFaultyToken}}; }

TEST(Engine, StepsAreSharedOnlyWhereThatIsCertainToBeRight) {
  const auto shares_steps = [](const std::string& text) { return TextLoop(text).decoder().shares_steps; };
  EXPECT_TRUE(shares_steps(SmallDecoder()));
  EXPECT_TRUE(shares_steps(SmallDecoder("y = Softmax(x)")));
  EXPECT_FALSE(shares_steps(SmallDecoder("y = Identity(x)", "is_causal = 0")));
  for (const char* middle :
       {"y = Softmax <axis = 0> (x)", "top = ReduceMax(x) y = Div(x, top)",
        "q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero)",
        "n = Shape <start = 1> (attention_mask) f = Cast <to = 1> (n) y = Div(x, f)",
        "n = Shape <end = 1> (x) f = Cast <to = 1> (n) y = Div(x, f)",
        // These join the tokens of a prompt, which no step of one token would show.
        "y = Softmax <axis = 1> (x)", "n = Shape <start = 1> (input_ids) f = Cast <to = 1> (n) y = Div(x, f)"}) {
    EXPECT_FALSE(shares_steps(SmallDecoder(middle))) << middle;
  }
}

TEST(Engine, SharedStepsGiveTheTokensOfTheModelAsExported) {
  TextLoop shared(SmallDecoder()), apart(SmallDecoder(), {}, {.is_shared = false});
  ASSERT_FALSE(apart.decoder().shares_steps);
  Tensor mask = RandomInts({3, 600}, 1, 1, 0);
  std::fill_n(mask.mutable_data<int64_t>(), 590, 0);
  const Tensors inputs = {{"input_ids", RandomInts({3, 600}, 0, 5, 1)}, {"attention_mask", mask}};
  Settings beams = Greedy(40), samples = Greedy(40);
  beams.num_beams = beams.num_return_sequences = samples.num_return_sequences = 3;
  beams.eos_token_id = samples.eos_token_id = {4};
  samples.do_sample = true;
  samples.seed = 1;
  for (const Settings& settings : {Greedy(40), beams, samples}) {
    EXPECT_EQ(Check(shared.Try(inputs, settings)).sequences, Check(apart.Try(inputs, settings)).sequences);
  }
}

TEST(Engine, TheNextTurnComputesOnlyWhatIsNew) {
  TextLoop loop(SmallDecoder());
  Tokens history = loop.Run(RandomPrompt(50, 1), Greedy(20))[0];
  history.insert(history.end(), {1, 2, 3});
  const Results turn = Check(loop.Try(Prompt(history), Greedy(20)));
  EXPECT_EQ(turn.reused_tokens, 69);
  EXPECT_EQ(turn.sequences, TextLoop(SmallDecoder()).Run(history, Greedy(20)));
}

TEST(Engine, PrefixesAreReusedOnlyUnderTheSameSalt) {
  TextLoop loop(SmallDecoder());
  Settings settings = Greedy(1);
  for (const auto& [salt, reused] : {std::pair{"a", 0}, {"b", 0}, {"", 0}, {"a", 49}, {"", 49}}) {
    settings.cache_salt = salt;
    EXPECT_EQ(Check(loop.Try(Prompt(RandomPrompt(50, 1)), settings)).reused_tokens, reused) << salt;
  }
}

TEST(Engine, ARecurrentStateResumesFromTheEndOfABlock) {
  TextLoop loop(HybridDecoder()), apart(HybridDecoder(), {}, {.is_shared = false});
  const Tokens prompt = RandomPrompt(70, 1);
  Tokens history = loop.Run(prompt, Greedy(80))[0];
  // A template may leave the reply out of the next prompt.
  for (const auto& [kept, reused] : {std::pair{150, 128}, {110, 64}}) {
    history.resize(kept);
    const Results turn = Check(loop.Try(Prompt(history), Greedy(9)));
    EXPECT_EQ(turn.reused_tokens, reused);
    EXPECT_EQ(turn.sequences, apart.Run(history, Greedy(9)));
  }
}

TEST(Engine, EachSequenceTakesTheRotaryTableForItsOwnLength) {
  TextLoop loop(LongRopeDecoder(40)), apart(LongRopeDecoder(40), {}, {.is_shared = false});
  ASSERT_TRUE(loop.decoder().long_rope);
  for (const int64_t length : {35, 45, 40, 41}) {
    EXPECT_EQ(loop.Run(RandomPrompt(length, 1), Greedy(20)), apart.Run(RandomPrompt(length, 1), Greedy(20))) << length;
  }
}

TEST(Engine, ASequenceThatBecomesLongIsComputedAgain) {
  TextLoop loop(LongRopeDecoder(4096)), apart(LongRopeDecoder(4096), {}, {.is_shared = false});
  const Tokens grown = loop.Run(RandomPrompt(4090, 1), Greedy(27))[0];
  EXPECT_EQ(grown, apart.Run({grown.begin(), grown.begin() + 4097}, Greedy(20))[0]);
}

TEST(Engine, RefusesWhatCanNeverFit) {
  EXPECT_THAT(TextLoop(SmallDecoder(), {}, {.limit = 100}).Failure({}), HasSubstr("one block of it takes 1024"));
  for (const bool is_shared : {true, false}) {
    TextLoop loop(SmallDecoder(), {}, {2 * kBlockBytes, is_shared});
    EXPECT_THAT(loop.Failure(Prompt(RandomPrompt(60, 1)), Greedy(6)), HasSubstr("holds at most 64 tokens"));
    Settings may_end = Greedy(100);
    may_end.eos_token_id = {kFaultyToken};
    EXPECT_THAT(loop.Failure(Prompt(RandomPrompt(60, 1)), may_end), HasSubstr("holds at most 64 tokens"));
    EXPECT_EQ(loop.Run(RandomPrompt(60, 1), Greedy(5))[0].size(), 65);
  }
}

TEST(Engine, PromptsRunApartWhereTheModelWouldMixThem) {
  TextLoop loop(SmallDecoder("q, scale, zero = DynamicQuantizeLinear(x) y = DequantizeLinear(q, scale, zero)"));
  const Sequences both = Check(loop.Try({{"input_ids", Ints({2, 3}, {0, 1, 2, 5, 5, 5})}}, Greedy(30))).sequences;
  EXPECT_EQ(both, (Sequences{loop.Run({0, 1, 2}, Greedy(30))[0], loop.Run({5, 5, 5}, Greedy(30))[0]}));
}

TEST(Engine, ABatchOfFixedSizeKeepsItsRowsWhenOneEnds) {
  TextLoop fixed(absl::StrReplaceAll(SmallDecoder(), {{"[b, ", "[2, "}})), free(SmallDecoder());
  const Tensors inputs = {{"input_ids", Ints({2, 3}, {0, 1, 2, 5, 5, 5})}};
  Settings settings = Greedy(12);
  settings.sequence_bias = {{{0, 1, 2, kFaultyToken}, 99.0F}, {{kFaultyToken}, -50.0F}};
  settings.eos_token_id = std::exchange(settings.suppress_tokens, {});
  const Results results = Check(fixed.Try(inputs, settings));
  EXPECT_THAT(results.finishes, testing::ElementsAre(Finish::kEndToken, Finish::kLength));
  EXPECT_EQ(results.sequences, Check(free.Try(inputs, settings)).sequences);
}

TEST(Engine, ARecurrentStateStartsAsZerosAndFollowsItsBeam) {
  constexpr std::string_view kHead = R"(
    <float[4, 4] words = {1, -2, 0.5, 0, 0.3, 1, -1, 2, -1, 0.2, 2, 0.7, 0, 1.5, 0.4, -2}, int64[1] time = {1}> {
    x = Gather(words, input_ids)
    sum = ReduceSum <keepdims = 0> (x, time))";
  TextLoop recurrent(StrCat("g (int64[b, s] input_ids, float[b, 4] past_sum) => (logits, present_sum)", kHead,
                            " present_sum = Add(past_sum, sum) logits = Sin(present_sum) }"));
  TextLoop whole(StrCat("g (int64[b, s] input_ids) => (logits)", kHead, " logits = Sin(sum) }"));
  const Settings beams = {.max_new_tokens = 9, .num_return_sequences = 3, .num_beams = 3};
  EXPECT_EQ(recurrent.Run({0, 2, 1}, beams), whole.Run({0, 2, 1}, beams));
}

TEST(Engine, ConcurrentRequestsOutliveOneThatHasStalled) {
  TextLoop loop(SmallDecoder(), {}, {.limit = 4 * kBlockBytes});
  ASSERT_TRUE(loop.decoder().shares_steps);
  std::latch stalled(1), released(1);
  const std::jthread slow([&] {
    loop.Run(RandomPrompt(40, 1), Greedy(9), [&](Span<const int64_t> /*tokens*/) {
      stalled.count_down();
      released.wait();
      return false;
    });
  });
  stalled.wait();
  EXPECT_EQ(loop.Run(RandomPrompt(10, 2), Greedy(9))[0].size(), 19);
  // This one must wait for the stalled one's blocks, and can be stopped meanwhile.
  int asked = 0;
  const auto should_stop = [&] { return ++asked > 2; };
  const StopScope scope(should_stop);
  EXPECT_TRUE(absl::IsCancelled(loop.Try(Prompt(RandomPrompt(100, 3)), Greedy(9)).status()));
  released.count_down();
}

struct Case {
  Tensors inputs;
  Settings settings;
  int steps_seen;  // Before the callback ends the run.
  bool is_stopped;
};

Case RandomCase(int seed) {
  std::mt19937 random(seed);
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  Tokens prompt = RandomPrompt(below(100), below(3));
  for (const int64_t token : RandomPrompt(1 + below(below(10) == 0 ? 600 : 40), seed)) prompt.push_back(token);
  if (below(15) == 0) prompt.back() = kFaultyToken;
  Case made = {Prompt(prompt), Greedy(1 + below(40)), below(5) == 0 ? 1 + below(10) : INT32_MAX, below(10) == 0};
  if (below(2) == 0) made.settings.eos_token_id = {4};
  if (below(3) == 0) {
    made.settings.do_sample = true;
    made.settings.seed = seed;
    made.settings.num_return_sequences = 1 + below(3);
  } else if (below(3) == 0) {
    made.settings.num_beams = 3;
  }
  return made;
}

StatusOr<Results> Serve(TextLoop& loop, const Case& request) {
  int steps = 0;
  return loop.Try(request.inputs, request.settings, [&](Span<const int64_t>) { return ++steps < request.steps_seen; });
}

struct Service {
  const char* name;
  std::string decoder;
  CacheOptions cache;
};

void PrintTo(const Service& service, std::ostream* out) { *out << service.name; }

class Engines : public testing::TestWithParam<Service> {};

TEST_P(Engines, ConcurrentRequestsGiveWhatTheyGiveAlone) {
  constexpr int kRequests = 200, kThreads = 16;
  TextLoop loop(GetParam().decoder, {}, GetParam().cache), alone(GetParam().decoder, {}, {.is_shared = false});
  ASSERT_EQ(loop.decoder().shares_steps, GetParam().cache.is_shared);
  std::vector<StatusOr<Results>> results(kRequests);
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int i = next++; i < kRequests; i = next++) {
      const Case request = RandomCase(i);
      int asked = 0;
      const auto should_stop = [&] { return request.is_stopped && ++asked > i % 30; };
      const StopScope scope(should_stop);
      results[i] = Serve(loop, request);
    }
  };
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) thread = std::jthread(work);
  threads.clear();

  int stopped = 0, failed = 0;
  for (int i = 0; i < kRequests; ++i) {
    if (absl::IsCancelled(results[i].status()) && RandomCase(i).is_stopped) {
      ++stopped;
      continue;
    }
    const StatusOr<Results> expected = Serve(alone, RandomCase(i));
    ASSERT_EQ(results[i].status().code(), expected.status().code()) << i << ": " << results[i].status();
    failed += expected.ok() ? 0 : 1;
    EXPECT_EQ(results[i].value_or(Results()).sequences, expected.value_or(Results()).sequences) << i;
  }
  EXPECT_GT(stopped, 0);
  EXPECT_GT(failed, 0);
}

INSTANTIATE_TEST_SUITE_P(With, Engines,
                         testing::Values(Service{"Room", SmallDecoder()},
                                         Service{"LittleRoom", SmallDecoder(), {32 * kBlockBytes}},
                                         Service{"AState", HybridDecoder(), {34 * kBlockBytes}},
                                         Service{"StepsApart", SmallDecoder(), {32 * kBlockBytes, false}}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace frit::test
