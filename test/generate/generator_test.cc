#include "src/generate/generator.h"

#include <gmock/gmock.h>

#include <cmath>

#include "src/provider/module.h"
#include "test/generate/loop.h"

namespace frit::test {
namespace {

using namespace generate;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using Loop = TextLoop;

// Row t holds the probability of each token after token t.
constexpr std::string_view kBigrams = R"(g (int64[batch, length] input_ids) => (logits)
  <float[4, 4] table = {0.05, 0.5, 0.4, 0.05,  0.35, 0.1, 0.25, 0.3,  0.02, 0.03, 0.05, 0.9,  0.1, 0.2, 0.3, 0.4}> {
  row = Gather(table, input_ids)
  logits = Log(row)
})";

TEST(Greedy, TakesTheLikeliestTokenUntilTheEnd) {
  Loop loop(kBigrams);
  EXPECT_EQ(loop.Run({0}, {.max_new_tokens = 3}), (Sequences{{0, 1, 0, 1}}));
  EXPECT_EQ(loop.Run({3, 0}, {.max_length = 3}), (Sequences{{3, 0, 1}}));
  EXPECT_EQ(loop.Run({2}, {.eos_token_id = {0, 3}}), (Sequences{{2, 3}}));
  EXPECT_EQ(loop.Run({0}, {})[0].size(), 21);
}

TEST(Greedy, FollowsEachRule) {
  Loop loop(kBigrams);
  EXPECT_EQ(loop.Run({2}, {.min_new_tokens = 2, .eos_token_id = {3}}), (Sequences{{2, 2, 2, 3}}));
  EXPECT_EQ(loop.Run({2}, {.min_length = 2, .eos_token_id = {3}}), (Sequences{{2, 2, 3}}));
  EXPECT_EQ(loop.Run({0}, {.max_new_tokens = 2, .repetition_penalty = 2}), (Sequences{{0, 1, 3}}));
  EXPECT_EQ(loop.Run({0}, {.max_new_tokens = 3, .no_repeat_ngram_size = 2}), (Sequences{{0, 1, 0, 2}}));
  EXPECT_EQ(loop.Run({0}, {.max_new_tokens = 3, .forced_bos_token_id = 3, .forced_eos_token_id = 0}),
            (Sequences{{0, 3, 3, 0}}));
  EXPECT_EQ(loop.Run({1}, {.max_new_tokens = 2, .suppress_tokens = {0, 3}}), (Sequences{{1, 2, 2}}));
  EXPECT_EQ(loop.Run({3}, {.max_new_tokens = 2, .begin_suppress_tokens = {3}}), (Sequences{{3, 2, 3}}));
}

TEST(Greedy, BansAndBiasesPhrases) {
  Loop loop(kBigrams);
  EXPECT_EQ(loop.Run({0}, {.max_new_tokens = 2, .bad_words_ids = {{1}}}), (Sequences{{0, 2, 3}}));
  EXPECT_EQ(loop.Run({1}, {.max_new_tokens = 3, .bad_words_ids = {{0, 1, 0}}}), (Sequences{{1, 0, 1, 3}}));
  // An end token alone is never a bad word.
  EXPECT_EQ(loop.Run({2}, {.eos_token_id = {3}, .bad_words_ids = {{3}}}), (Sequences{{2, 3}}));

  // After 0, token 2 lies 0.22 below token 1, and biases add up.
  Settings settings = {.max_new_tokens = 1, .sequence_bias = {{{2}, 0.15F}, {{3, 0, 2}, 0.15F}}};
  EXPECT_EQ(loop.Run({0}, settings), (Sequences{{0, 1}}));
  EXPECT_EQ(loop.Run({3, 0}, settings), (Sequences{{3, 0, 2}}));
  // The bias comes before the penalty: (-0.69 + 0.3) * 2 beats -0.92.
  EXPECT_EQ(loop.Run({1, 0}, {.max_new_tokens = 1, .repetition_penalty = 2, .sequence_bias = {{{1}, 0.3F}}}),
            (Sequences{{1, 0, 1}}));
}

TEST(Greedy, TakesThePromptAsItsSource) {
  Loop loop(kBigrams);
  EXPECT_EQ(loop.Run({0, 1}, {.max_new_tokens = 4, .encoder_no_repeat_ngram_size = 2}),
            (Sequences{{0, 1, 0, 2, 3, 3}}));
  EXPECT_EQ(loop.Run({2, 0}, {.max_new_tokens = 1, .encoder_repetition_penalty = 2}), (Sequences{{2, 0, 2}}));
}

TEST(Greedy, EndsSoonerUnderALengthDecayOrATimeLimit) {
  Loop loop(kBigrams);
  // After 3, token 0 scores -2.30 and the best -0.92. It gains 2.30 * (1.2^n - 1), which is enough from n = 3.
  EXPECT_EQ(loop.Run({3}, {.eos_token_id = {0}, .exponential_decay_length_penalty = LengthDecay{1, 1.2}}),
            (Sequences{{3, 3, 3, 3, 3, 0}}));
  EXPECT_EQ(loop.Run({3}, {.max_time = -1}), (Sequences{{3, 3}}));
}

TEST(Greedy, SuppressesAtTheFirstTokenThatIsNotForced) {
  EXPECT_EQ(Loop(kBigrams).Run({0}, {.max_new_tokens = 3, .forced_bos_token_id = 3, .begin_suppress_tokens = {3}}),
            (Sequences{{0, 3, 2, 3}}));
}

TEST(Greedy, RemovesInvalidValuesOnRequest) {
  Loop loop(
      "g (int64[b, s] input_ids) => (logits) <float[1, 3] table = {-1, 9, 1}> { "
      "row = Gather(table, input_ids) logits = Log(row) }");
  EXPECT_THAT(loop.Failure({{"input_ids", Ints({1, 1}, {0})}}), HasSubstr("not finite"));
  EXPECT_EQ(loop.Run({0}, {.max_new_tokens = 1, .remove_invalid_values = true}), (Sequences{{0, 1}}));
}

TEST(Streaming, SeesEveryTokenAndCanStop) {
  Loop loop(kBigrams);
  Sequences steps;
  const auto record = [&](Span<const int64_t> tokens) {
    steps.emplace_back(tokens.begin(), tokens.end());
    return steps.size() < 3;
  };
  const Results results = Check(loop.Try({{"input_ids", Ints({2, 1}, {0, 2})}}, {.eos_token_id = {3}}, record));
  EXPECT_EQ(steps, (Sequences{{1, 3}, {0, kNoToken}, {1, kNoToken}}));
  EXPECT_EQ(results.sequences, (Sequences{{0, 1, 0, 1}, {2, 3}}));
  EXPECT_THAT(results.finishes, ElementsAre(Finish::kCallback, Finish::kEndToken));
}

TEST(Beams, FindWhatGreedyMissesAndRankByPenalizedScore) {
  Loop loop(kBigrams);
  const Tensors prompt = {{"input_ids", Ints({1, 1}, {0})}};
  const Results results = Check(loop.Try(prompt, {.max_new_tokens = 2, .num_return_sequences = 2, .num_beams = 2}));
  EXPECT_EQ(results.sequences, (Sequences{{0, 2, 3}, {0, 1, 0}}));
  EXPECT_THAT(results.scores, ElementsAre(FloatNear(std::log(0.36) / 2, 1e-6), FloatNear(std::log(0.175) / 2, 1e-6)));

  // Ending at once has probability 0.3, and ending after 0 and 2 has 0.126.
  Settings settings = {.max_new_tokens = 3, .eos_token_id = {3}, .num_beams = 3, .length_penalty = 0};
  EXPECT_EQ(loop.Run({1}, settings), (Sequences{{1, 3}}));
  settings.length_penalty = 1;
  EXPECT_EQ(loop.Run({1}, settings), (Sequences{{1, 0, 2, 3}}));
}

TEST(Beams, RenormalizeWhatABanLeaves) {
  const Settings settings = {.max_new_tokens = 1, .suppress_tokens = {1}, .renormalize_logits = true, .num_beams = 2};
  EXPECT_THAT(Check(Loop(kBigrams).Try({{"input_ids", Ints({1, 1}, {0})}}, settings)).scores,
              ElementsAre(FloatNear(std::log(0.8), 1e-6)));
}

TEST(Sampling, DrawsFromWhatIsKept) {
  constexpr int kDraws = 1000;
  Loop loop(kBigrams);
  const auto expect_shares = [&](Settings settings, const std::vector<double>& expected) {
    settings.max_new_tokens = settings.seed.emplace(1);
    settings.do_sample = true;
    settings.num_return_sequences = kDraws;
    std::vector<double> shares(expected.size());
    for (const Tokens& sequence : loop.Run({3}, settings)) shares[sequence[1]] += 1.0 / kDraws;
    for (size_t token = 0; token < shares.size(); ++token) {
      // Four standard deviations.
      EXPECT_NEAR(shares[token], expected[token],
                  4 * std::sqrt(expected[token] * (1 - expected[token]) / kDraws) + 1e-9);
    }
  };
  expect_shares({}, {0.1, 0.2, 0.3, 0.4});
  expect_shares({.temperature = 0.5}, {1 / 30.0, 4 / 30.0, 9 / 30.0, 16 / 30.0});
  expect_shares({.top_k = 2}, {0, 0, 3 / 7.0, 4 / 7.0});
  expect_shares({.top_p = 0.75}, {0, 2 / 9.0, 3 / 9.0, 4 / 9.0});
  expect_shares({.top_k = 2, .top_p = 0.5}, {0, 0, 0, 1});
  expect_shares({.min_p = 0.6}, {0, 0, 3 / 7.0, 4 / 7.0});
  expect_shares({.temperature = 0.5, .min_p = 0.6}, {0, 0, 0, 1});
  // The entropy is 1.28, as is the surprise of a token of probability 0.278.
  expect_shares({.typical_p = 0.4}, {0, 0.4, 0.6, 0});
  expect_shares({.epsilon_cutoff = 0.25}, {0, 0, 3 / 7.0, 4 / 7.0});
  expect_shares({.eta_cutoff = 0.25}, {0, 2 / 9.0, 3 / 9.0, 4 / 9.0});
}

TEST(Sampling, RepeatsWithItsSeed) {
  Loop loop(kBigrams);
  const Sequences first = loop.Run({3}, {.do_sample = true, .seed = 7});
  EXPECT_EQ(loop.Run({3}, {.do_sample = true, .seed = 7}), first);
  EXPECT_NE(loop.Run({3}, {.do_sample = true, .seed = 8}), first);
}

TEST(Generator, RefusesBadRequests) {
  Loop loop(kBigrams);
  const Tensor ids = Ints({1, 2}, {0, 1});
  EXPECT_THAT(loop.Failure({}), HasSubstr("there is no prompt"));
  EXPECT_THAT(loop.Failure({{"input_ids", Ints({1, 1}, {4})}}), HasSubstr("token 4 is outside the vocabulary of 4"));
  EXPECT_THAT(loop.Failure({{"input_ids", Ints({1, 1}, {-1})}}), HasSubstr("token -1 is outside"));
  EXPECT_THAT(loop.Failure({{"input_ids", Ints({1, 0}, {})}}), HasSubstr("at least one"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}, {"attention_mask", Ints({1, 2}, {1, 0})}}), HasSubstr("on the left"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}, {"labels", ids}}), HasSubstr("no use for the input 'labels'"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}}, {.max_length = 2}), HasSubstr("the prompt alone has 2"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}}, {.num_return_sequences = 2}), HasSubstr("as many beams"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}}, {.do_sample = true, .temperature = 0}), HasSubstr("temperature is 0"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}}, {.suppress_tokens = {0, 1, 2, 3}}),
              HasSubstr("no token can be chosen"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}}, {.bad_words_ids = {{1, 4}}}), HasSubstr("bad_words_ids: token 4 is"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}}, {.sequence_bias = {{Tokens(), 1.0F}}}), HasSubstr("without tokens"));
  EXPECT_THAT(loop.Failure({{"input_ids", ids}}, {.positions = 8}),
              HasSubstr("has 8 positions, but generating needs 21"));
}

TEST(Generator, SaysWhatASignatureLacks) {
  EXPECT_THAT(Loop("g (float[n] x) => (y) { y = Neg(x) }").Failure({}),
              testing::AllOf(HasSubstr("takes no tokens"), HasSubstr("x: float32[n]"), HasSubstr("input_ids")));
  EXPECT_THAT(
      Loop("g (int64[b, s] input_ids, float[b, 1, p, 2] past_0) => (logits) { logits = Neg(past_0) }").Failure({}),
      HasSubstr("input 'past_0' has no output 'present_0'"));
}

// Self-attention with a cache, then cross-attention to a context.
constexpr std::string_view kDecoder = R"(g (int64[b, s] input_ids, float[b, c, 4] encoder_hidden_states,
    float[b, 2, p, 2] past_key, float[b, 2, p, 2] past_value) => (logits, present_key, present_value)
  <float[5, 4] words = {1, -2, 0.5, 0, 0.3, 1, -1, 2, -1, 0.2, 2, 0.7, 0, 1.5, 0.4, -2, 2, 0.1, -0.6, 1},
   float[4, 5] head = {0.4, -1, 1, 0.3, 0, 1, 0.2, -0.5, -1, 0.6, -0.3, 1, 0, 0.8, 0.9, 0.5, -0.4, 1, 0.1, -1}> {
  x = Gather(words, input_ids)
  v = Sin(x)
  seen, present_key, present_value = Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1> (x, x, v, , past_key, past_value)
  memory = Cos(encoder_hidden_states)
  read = Attention <q_num_heads = 2, kv_num_heads = 2> (seen, memory, memory)
  hidden = Sum(x, seen, read)
  logits = MatMul(hidden, head)
})";

TEST(Decoder, AppendsInPlaceAndDoesNoWorkTwice) {
  const Loop loop(kDecoder);
  const Graph& step = loop.decoder().step.graph();
  EXPECT_EQ(Count(step, "frit.PagedAttention"), 1);
  EXPECT_EQ(Count(step, "Concat"), 0);
  ASSERT_TRUE(loop.decoder().prelude);
  EXPECT_TRUE(loop.decoder().groups_context);
  EXPECT_TRUE(FindInput(step, "encoder_hidden_states")->uses().empty());
  const Value* hidden = FindOutput(step, "logits")->producer()->input(0);
  EXPECT_LE(hidden->shape()[1].upper_bound(), 1);
}

TEST(Decoder, RunsBesideADevice) {
  Loop mixed(kDecoder, {Check(LoadProviderModule("mock"))});
  EXPECT_GT(Count(mixed.decoder().step.graph(), "frit.CopyToDevice"), 0);
  const Tensors inputs = {{"input_ids", Ints({1, 2}, {3, 1})}, {"encoder_hidden_states", Random({1, 3, 4}, 0)}};
  const Settings settings = {.max_new_tokens = 8, .no_repeat_ngram_size = 2, .num_beams = 2};
  EXPECT_EQ(Check(mixed.Try(inputs, settings)).sequences, Check(Loop(kDecoder).Try(inputs, settings)).sequences);
}

TEST(Decoder, AppendsToAStackedCacheInPlace) {
  const Loop loop(R"(g (int32[b, s] input_ids, float[2, b, 1, p, 2] past_0) => (logits, present_0)
    <float[2, 2] words = {1, 2, 3, 4}, float[2, 6] qkv = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}> {
    x = Gather(words, input_ids)
    logits, present_0 = com.microsoft.Attention <num_heads = 1, unidirectional = 1> (x, qkv, , , past_0)
  })");
  EXPECT_EQ(loop.decoder().stores.size(), 2);
}

TEST(Decoder, GroupQueryAttentionWithoutLengthsTakesEveryRowAsFull) {
  constexpr std::string_view kModel = R"(g (float[1, s, 16] q, float[1, s, 8] k, float[1, 1, p, 8] past, int32[1] last,
      int32[1] total, float[9, 4] cos, float[9, 4] sin) => (y, keys, values) {
    y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, do_rotary = 1,
      local_window_size = 3> (q, k, k, past, past, last, total, cos, sin)
  })";
  const Inputs inputs = {{"q", Random({1, 2, 16}, 0)},      {"k", Random({1, 2, 8}, 1)},
                         {"past", Random({1, 1, 4, 8}, 2)}, {"last", Make(kInt32, {1}, {5})},
                         {"total", Make(kInt32, {1}, {6})}, {"cos", Random({9, 4}, 3)},
                         {"sin", Random({9, 4}, 4)}};
  Model full = Check(Import(kModel));
  for (const size_t lengths : {5, 6}) full.graph->SetInput(full.graph->nodes()[0], lengths, nullptr);
  const std::vector<Tensor> actual = Outputs(*Check(Load(std::move(full))), inputs);
  const std::vector<Tensor> expected = Outputs(kModel, inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i]));
}

TEST(Decoder, HoldsATiedEmbeddingOnce) {
  const auto model = [](std::string_view last) {
    return StrCat("g (int64[b, s] input_ids) => (logits) <float[3, 2] words = {1, 0, 0.8, 2, -1, 3}, ",
                  "float[2, 3] head = {1, 0.8, -1, 0, 2, ", last,
                  "}> { x = Gather(words, input_ids) logits = MatMul(x, head) }");
  };
  Loop tied(model("3"));
  EXPECT_EQ(Count(tied.decoder().step.graph(), "Gather"), 0);
  EXPECT_EQ(tied.Run({0}, {.max_new_tokens = 1}), (Sequences{{0, 0}}));
  EXPECT_EQ(tied.Run({1}, {.max_new_tokens = 1}), (Sequences{{1, 2}}));
  EXPECT_EQ(Count(Loop(model("4")).decoder().step.graph(), "Gather"), 1);
}

TEST(Decoder, TiesAHalfPrecisionEmbedding) {
  // The bits of 1, 0, 0.8, 2, -1 and 3.
  Loop tied(R"(g (int64[b, s] input_ids) => (logits)
      <float16[3, 2] words = {15360, 0, 14950, 16384, 48128, 16896},
       float16[2, 3] head = {15360, 14950, 48128, 0, 16384, 16896}> {
    x = Gather(words, input_ids)
    logits = MatMul(x, head)
  })");
  EXPECT_EQ(Count(tied.decoder().step.graph(), "Gather"), 0);
  EXPECT_EQ(tied.Run({1}, {.max_new_tokens = 1}), (Sequences{{1, 2}}));
}

// A second reader of the keys keeps them from being appended in place.
TEST(Decoder, StoresThatGrowAgreeWithACacheThatIsCopied) {
  std::string copying(kDecoder);
  copying.replace(copying.find("present_value)"), 14, "present_value, present_extra)");
  copying.replace(copying.find("past_value) =>"), 11, "past_value, float[b, 2, e, 2] past_extra)");
  copying.insert(copying.rfind('}'), "present_extra = Neg(present_key)");
  Loop in_place(kDecoder);
  Loop copied(copying);
  ASSERT_TRUE(copied.decoder().stores.empty());

  const Tensors inputs = {{"input_ids", Ints({2, 3}, {0, 1, 2, 4, 4, 3})},
                          {"encoder_hidden_states", Random({2, 3, 4}, 0)}};
  for (const Settings& settings :
       {Settings{.max_new_tokens = 300, .do_sample = true, .seed = 1},
        Settings{.max_new_tokens = 100, .num_return_sequences = 3, .do_sample = true, .seed = 1},
        Settings{.max_new_tokens = 50, .eos_token_id = {2}, .num_return_sequences = 6, .do_sample = true, .seed = 1},
        Settings{.max_new_tokens = 12, .num_return_sequences = 4, .no_repeat_ngram_size = 3, .num_beams = 4}}) {
    EXPECT_EQ(Check(in_place.Try(inputs, settings)).sequences, Check(copied.Try(inputs, settings)).sequences);
  }
}

}  // namespace
}  // namespace frit::test
