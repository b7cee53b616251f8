#include <gmock/gmock.h>

#include <barrier>
#include <cmath>
#include <filesystem>
#include <future>

#include "contrib_ops/contrib_ops.h"
#include "providers/cpu/provider.h"
#include "providers/cuda/provider.h"
#include "src/generate/files.h"
#include "src/ops/builder.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/cases.h"
#include "test/providers/cuda/harness/emulated_device.h"

namespace frit::test {
namespace {

using namespace generate;

std::string Zoo(std::string_view name) { return Cases("zoo") / name / "model.onnx"; }

class Loop {
 public:
  Loop(const Files& files, SessionOptions options) : options_(std::move(options)) {
    Compile(Check(LoadGraphs(files, {.ops = &contrib::AllOps()}, options_)));
  }
  Loop(std::string_view text, SessionOptions options) : options_(std::move(options)) {
    Graphs graphs = {.decoder = Check(Import(text)).graph};
    // As the loader of files does.
    for (Node* node : graphs.decoder->nodes()) {
      if (!node->is("com.microsoft.GroupQueryAttention")) continue;
      for (const size_t lengths : {5, 6}) graphs.decoder->SetInput(node, lengths, nullptr);
    }
    Check(Optimize(*graphs.decoder, options_, log_));
    Compile(std::move(graphs));
  }

  Results Run(const Tensors& inputs, const Settings& settings, const TokenCallback& on_tokens = nullptr) {
    return Check(generator_.Run(inputs, settings, on_tokens, pool_));
  }
  const Decoder& decoder() const { return generator_.decoder(); }

 private:
  void Compile(Graphs graphs) {
    generator_ = Check(Generator::Compile(std::move(graphs), {options_.providers, 1, log_}));
  }

  SessionOptions options_;
  RewriteLog log_;
  ThreadPool pool_{1};
  Generator generator_;
};

SessionOptions OnCpu() { return {.providers = {cpu::CreateProvider()}, .threads = 1}; }

Tensors PaddedPrompts() {
  return {{"input_ids", Ints({2, 4}, {5, 17, 3, 40, 0, 0, 8, 21})},
          {"attention_mask", Ints({2, 4}, {1, 1, 1, 1, 0, 0, 1, 1})}};
}

// Random weights repeat one token, whatever the cache holds, unless they are kept from it.
Settings Greedy(int64_t tokens) {
  return {.max_new_tokens = tokens, .decoder_start_token_id = 0, .no_repeat_ngram_size = 1};
}

Settings Beams(int64_t tokens) {
  Settings settings = Greedy(tokens);
  settings.num_beams = settings.num_return_sequences = 2;
  return settings;
}

void ExpectSame(Loop& actual, Loop& expected, const Tensors& inputs, const Settings& settings, float tolerance = 4e-6) {
  const Results ours = actual.Run(inputs, settings), theirs = expected.Run(inputs, settings);
  EXPECT_EQ(ours.sequences, theirs.sequences);
  EXPECT_TRUE(Close(Tensor::Vector<float>(ours.scores), Tensor::Vector<float>(theirs.scores), tolerance, 0));
}

void ExpectSteady(const Decoder& decoder) {
  EXPECT_FALSE(decoder.stores.empty());
  EXPECT_TRUE(decoder.chooses) << decoder.step.graph().ToString();
  EXPECT_EQ(OperatorsOnCpu(decoder.step.graph()), "");
}

TEST_P(Cuda, TheZoosDecodersGenerateAsOnTheCpu) {
  if (GetParam() == Backend::kAwkward) GTEST_SKIP() << "the tests of single decoders cover alignment";
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(Cases("zoo"))) {
    const std::string name = entry.path().filename();
    const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
    Files files = {.decoder = Zoo(name)};
    if (has("t5_decoder") || has("bart_decoder")) {
      files.encoder = Zoo(std::string(name).replace(name.find("decoder"), 2, "en"));
    } else if (!(has("gpt2") || has("llama") || has("phi")) || has("loss") || has("fp16")) {
      continue;
    }
    SCOPED_TRACE(name);
    Loop device(files, Options()), host(files, OnCpu());
    EXPECT_EQ(device.decoder().stores.size(), host.decoder().stores.size());
    if (!host.decoder().stores.empty()) ExpectSteady(device.decoder());
    ExpectSame(device, host, PaddedPrompts(), Beams(3));
    ++count;
  }
  EXPECT_GT(count, 20);
}

TEST_P(Cuda, HalfPrecisionKeepsHalfStores) {
  for (const char* name : {"gpt2_sdpa_dyn18", "llama_sdpa_dyn18", "gpt2_fp16_sdpa_dyn18"}) {
    SCOPED_TRACE(name);
    SessionOptions options = Options();
    options.passes.precision = kFloat16;
    Loop device(Files{.decoder = Zoo(name)}, options), host(Files{.decoder = Zoo(name)}, OnCpu());
    ExpectSteady(device.decoder());
    EXPECT_EQ(device.decoder().stores.at(0).dtype, kFloat16);
    EXPECT_LE(Count(device.decoder().step.graph(), "frit.CheckOverflow"), 2);
    ExpectSame(device, host, PaddedPrompts(), Beams(3), ToleranceOf(kFloat16));
  }
}

TEST_P(Cuda, AFirstDecoderFillsTheStores) {
  for (const char* name : {"llama_eager_ts17", "gpt2_ortopt_eager_ts17"}) {
    SCOPED_TRACE(name);
    Loop device(Files{.first = Zoo(name), .decoder = Zoo(name)}, Options()), host(Files{.decoder = Zoo(name)}, OnCpu());
    ExpectSame(device, host, PaddedPrompts(), Beams(3));
    ExpectSame(device, host, PaddedPrompts(), {.max_new_tokens = 2, .sequence_bias = {{{9}, 50.0F}}});
  }
}

// Grouped queries, a window, and cross-attention to a context.
std::string SmallDecoder(int window) {
  return StrCat(R"(g (int64[b, s] input_ids, float[b, c, 8] encoder_hidden_states, float[b, 1, p, 4] past_key,
      float[b, 1, p, 4] past_value) => (logits, present_key, present_value)
    <int32[1] unread = {1}, float[5, 1] words = {1, -2, 0.5, 0.2, 1.7}, float[8] waves = {1, 2, 3, 4, 5, 6, 7, 8},
     float[8, 5] head = {0.4, -1, 1, 0.3, 0, 1, 0.2, -0.5, -1, 0.6, -0.3, 1, 0, 0.8, 0.9, 0.5, -0.4, 1, 0.1, -1,
                         1, 0.3, 0, 1, 0.2, 0.4, -1, -0.5, -1, 0.6, 0.8, 0.9, 0.5, -0.4, -0.3, 1, 0, 1, 0.1, -1}> {
    word = Gather(words, input_ids)
    phase = Mul(word, waves)
    x = Sin(phase)
    k, v = Split <axis = 2, num_outputs = 2> (x)
    seen, present_key, present_value = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1,
      local_window_size = )",
                window, R"(> (x, k, v, past_key, past_value, unread, unread)
    memory = Cos(encoder_hidden_states)
    read = Attention <q_num_heads = 2, kv_num_heads = 2> (seen, memory, memory)
    hidden = Sum(x, seen, read)
    logits = MatMul(hidden, head)
  })");
}

Tensors LongPrompts(int64_t length) {
  return {{"input_ids", RandomInts({2, length}, 0, 4, 1)}, {"encoder_hidden_states", Random({2, 3, 8}, 2)}};
}

TEST_P(Cuda, StepsPassFromOneSplitOfKeysToTwo) {
  for (const int window : {-1, 5}) {
    Loop device(SmallDecoder(window), Options()), host(SmallDecoder(window), OnCpu());
    ExpectSteady(device.decoder());
    ExpectSame(device, host, LongPrompts(254), {.max_new_tokens = 6, .num_return_sequences = 2, .num_beams = 2});
  }
}

TEST_P(Cuda, StoresGrow) {
  if (GetParam() == Backend::kAwkward) GTEST_SKIP() << "the shorter tests of decoding cover alignment";
  Loop device(SmallDecoder(-1), Options()), host(SmallDecoder(-1), OnCpu());
  const Tensors inputs = {{"input_ids", Ints({1, 2}, {3, 1})}, {"encoder_hidden_states", Random({1, 3, 8}, 2)}};
  // Each sample forks the prompt's block, and together they outgrow the first size of the cache.
  ExpectSame(device, host, inputs, {.max_new_tokens = 4, .num_return_sequences = 10, .do_sample = true, .seed = 1});
}

// The second prompt leaves the first inside a block, and shares a step with one that has a single token left.
TEST_P(Cuda, APrefixIsReusedOnTheDevice) {
  const Files files = {.decoder = Zoo("llama_sdpa_dyn18")};
  Loop device(files, Options()), host(files, OnCpu());
  ASSERT_TRUE(device.decoder().tokens_are_rows());
  Tensor prompts = RandomInts({2, 45}, 1, 40, 1);
  ExpectSame(device, host, {{"input_ids", prompts}}, Greedy(2));
  prompts.mutable_data<int64_t>()[37] = 0;
  const Results results = device.Run({{"input_ids", prompts}}, Beams(2));
  EXPECT_EQ(results.reused_tokens, 37 + 44);
  const Results expected = Loop(files, OnCpu()).Run({{"input_ids", prompts}}, Beams(2));
  EXPECT_EQ(results.sequences, expected.sequences);
  EXPECT_THAT(results.scores, testing::Pointwise(testing::FloatNear(2e-5), expected.scores));
}

TEST_P(Cuda, TheHostChoosesWhereTheDeviceCannot) {
  Loop device(SmallDecoder(-1), Options()), host(SmallDecoder(-1), OnCpu());
  ExpectSteady(device.decoder());
  const Tensors inputs = {{"input_ids", Ints({2, 2}, {3, 1, 0, 2})}, {"encoder_hidden_states", Random({2, 3, 8}, 2)}};
  // The first needs the host in some steps only, and the last in none.
  for (const Settings& settings :
       {Settings{.max_new_tokens = 6, .sequence_bias = {{{1, 4}, 50.0F}}},
        Settings{.max_new_tokens = 6, .do_sample = true, .temperature = 5, .min_p = 0.8, .seed = 1},
        Settings{.max_new_tokens = 6, .encoder_repetition_penalty = 3, .renormalize_logits = true, .num_beams = 2},
        Settings{.max_new_tokens = 6, .bad_words_ids = {{0}, {1, 4}}, .encoder_no_repeat_ngram_size = 1}}) {
    ExpectSame(device, host, inputs, settings);
  }
}

TEST(Generation, AStepIsOneReplayAndTheNextRunRecordsNothing) {
#if !__has_builtin(__builtin_clear_padding)
  GTEST_SKIP() << "this compiler cannot clear padding, so equal lists may not compare equal";
#endif
  for (const char* name : {"gpt2_sdpa_dyn18", "llama_eager_ts17"}) {
    for (const Settings& settings : {Greedy(8), Beams(8)}) {
      SCOPED_TRACE(name);
      const auto device = std::make_shared<EmulatedDevice>();
      const EmulatedDevice::Counts& counts = device->counts;
      Loop loop(Files{.decoder = Zoo(name)}, {.providers = {cuda::CreateProvider(device), cpu::CreateProvider()}});
      const Results first = loop.Run(PaddedPrompts(), settings);
      EXPECT_EQ(counts.recordings, 1);

      std::vector<std::array<int, 3>> seen;
      const auto count = [&](Span<const int64_t> /*tokens*/) {
        seen.push_back({counts.launches, counts.waits, counts.replays});
        return true;
      };
      EXPECT_EQ(loop.Run(PaddedPrompts(), settings, count).sequences, first.sequences);
      EXPECT_EQ(counts.recordings, 1);
      EXPECT_EQ(seen.back()[0], seen.front()[0]);
      EXPECT_EQ(seen.back()[2] - seen.front()[2], 7);
      EXPECT_EQ(seen.back()[1] - seen[1][1], 6);
    }
  }
}

// Whether requests meet in a step is up to the system's scheduler, so they try again until they have.
TEST(Generation, AStepOfConcurrentRequestsIsOneReplay) {
#if !__has_builtin(__builtin_clear_padding)
  GTEST_SKIP() << "this compiler cannot clear padding, so equal lists may not compare equal";
#endif
  constexpr int kRequests = 3;
  const Files files = {.decoder = Zoo("llama_sdpa_dyn18")};
  const auto device = std::make_shared<EmulatedDevice>();
  Loop loop(files, {.providers = {cuda::CreateProvider(device), cpu::CreateProvider()}}), host(files, OnCpu());

  // The launches, waits and replays while each request gained one token.
  using Work = std::array<int, 3>;
  constexpr Work kOneReplay = {0, 1, 1};
  std::vector<Work> rounds;
  std::barrier all_have_a_token(kRequests, [&]() noexcept {
    EmulatedDevice::Counts& counts = device->counts;
    rounds.push_back({counts.launches.exchange(0), counts.waits.exchange(0), counts.replays.exchange(0)});
  });
  const auto wait_for_all = [&](Span<const int64_t> /*tokens*/) {
    all_have_a_token.arrive_and_wait();
    return true;
  };
  // Their lengths differ, and the longest passes into a new block.
  const auto prompt = [](int index) { return Tensors{{"input_ids", RandomInts({1, 2 + 12 * index}, 0, 40, index)}}; };
  for (int attempt = 0; attempt < 100 && std::ranges::count(rounds, kOneReplay) < 4; ++attempt) {
    std::future<Results> running[kRequests];
    for (int i = 0; i < kRequests; ++i) {
      running[i] = std::async(std::launch::async, [&, i] { return loop.Run(prompt(i), Greedy(10), wait_for_all); });
    }
    for (int i = 0; i < kRequests; ++i)
      EXPECT_EQ(running[i].get().sequences, host.Run(prompt(i), Greedy(10)).sequences);
  }
  EXPECT_GE(std::ranges::count(rounds, kOneReplay), 4) << testing::PrintToString(rounds);
}

Answers AskTheDevice(const SessionOptions& options, Questions questions, const Tensor& logits) {
  auto graph = std::make_shared<Graph>(StandardOps());
  Builder b(*graph);
  const Values operands = {graph->AddInput("logits", OfUnknownExtents(logits.dtype(), 2)),
                           graph->AddInput("questions", OfUnknownExtents(kInt64, 2)),
                           graph->AddInput("rules", OfUnknownExtents(kFloat64, 1))};
  graph->AddOutput("candidates", b.MultiOp(ChooseTokensOp(), operands, 1)[0]);
  RewriteLog log;
  ThreadPool pool(1);
  questions.rules.rows = logits.shape()[0];
  const Tensors inputs = {
      {"logits", logits}, {"questions", Check(EncodeQuestions(questions.each))}, {"rules", questions.rules.ToTensor()}};
  return DecodeAnswers(
      Check(Check(Network::Compile(graph, {options.providers, 1, log})).Run(inputs, pool))["candidates"]);
}

TEST_P(Cuda, TheDeviceChoosesTokensAsTheHostDoes) {
  const ChoiceRules kinds[] = {{.repetition_penalty = 1.5},
                               {.candidates = 6, .normalizes = true, .repetition_penalty = 1.5},
                               {.samples = true, .temperature = 0.3},
                               {.samples = true, .top_k = 40, .top_p = 0.7},
                               {.samples = true, .top_p = 0, .min_tokens_to_keep = 3}};
  for (const int64_t vocabulary : {3, 1300}) {
    // In bfloat16, many logits are equal.
    for (const DataType dtype : {kFloat32, kBFloat16}) {
      Tensor floats = Random({2, vocabulary}, 1);
      floats.mutable_data<float>()[vocabulary + 2] = NAN;
      const Tensor logits = Check(floats.To(dtype));
      const Tensor rounded = Check(logits.To(kFloat32));
      const int64_t best = Answer({{}, {{.row = 0}}}, rounded)[0][0].token;
      for (const ChoiceRules& rules : kinds) {
        const uint64_t half = uint64_t{1} << 52;
        const Questions questions = {rules,
                                     {{.row = 0, .penalized = {best, -1, 5000}, .draw = half / 3},
                                      {.row = 0, .banned = {best, 5000}, .draw = 2 * half - 1},
                                      {.row = 0, .forced = 1, .draw = half},
                                      {.row = 0, .forced = 1, .banned = {1}},
                                      {.row = 1},
                                      {.row = kNoRow}}};
        const Answers expected = Answer(questions, rounded), actual = AskTheDevice(Options(), questions, logits);
        for (size_t i = 0; i < expected.size(); ++i) {
          for (size_t rank = 0; rank < expected[i].size(); ++rank) {
            SCOPED_TRACE(StrCat("rules ", &rules - kinds, ", question ", i, ", rank ", rank));
            EXPECT_EQ(actual[i].at(rank).token, expected[i][rank].token);
            EXPECT_THAT(actual[i].at(rank).score, testing::FloatNear(expected[i][rank].score, 1e-5));
          }
        }
      }
    }
  }
}

// The weights differ only in their later digits, and are so many that their sum in one bucket exceeds 32 bits.
TEST_P(Cuda, SamplingTellsNearlyEqualWeightsApart) {
  const Tensor logits = RandomInts({1, 20000}, -400, 0, 1, kFloat16);
  for (const auto& [top_k, top_p] : {std::pair{7000, 1.0F}, {0, 0.6F}, {30000, 0.01F}}) {
    const Questions questions = {{.samples = true, .temperature = 8192, .top_k = top_k, .top_p = top_p},
                                 {{.row = 0, .draw = uint64_t{1} << 51}, {.row = 0, .draw = uint64_t{7} << 50}}};
    const Answers expected = Answer(questions, Check(logits.To(kFloat32)));
    const Answers actual = AskTheDevice(Options(), questions, logits);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(actual[i][0].token, expected[i][0].token) << top_k;
  }
}

}  // namespace
}  // namespace frit::test
