#include <filesystem>
#include <fstream>
#include <future>

#include "test/api/support.h"

namespace frit::test {
namespace {

using Sequences = std::vector<std::vector<int64_t>>;

// After each token comes the next one, in a ring of three.
class GeneratorApi : public testing::Test {
 protected:
  static Generator Load() {
    const std::string path =
        testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name() + ".onnx";
    std::ofstream(path, std::ios::binary) << Serialize(R"(g (int32[b, s] input_ids) => (logits)
      <float[3, 3] table = {0, 1, 0, 0, 0, 1, 1, 0, 0}> { logits = Gather(table, input_ids) })");
    Generator generator(path);
    std::filesystem::remove(path);
    return generator;
  }

  Generator generator_ = Load();
  int64_t token_ = 1;
  Inputs prompt_ = {{"input_ids", Value::Borrow(&token_, {1, 1})}};
};

TEST_F(GeneratorApi, RunsFromSeveralThreads) {
  const auto run = [&] { return generator_.Run(prompt_, R"({"max_new_tokens": 3, "num_beams": 2})"); };
  std::future<Generated> other = std::async(std::launch::async, run);
  for (const Generated& result : {run(), other.get()}) {
    EXPECT_EQ(result.sequences, (Sequences{{1, 2, 0, 1}}));
    EXPECT_EQ(result.scores.size(), 1);
  }
}

TEST_F(GeneratorApi, TheCallbackEndsTheRun) {
  const auto until_zero = [](const std::vector<int64_t>& tokens) { return tokens[0] != 0; };
  EXPECT_EQ(generator_.Run(prompt_, "{}", until_zero).sequences, (Sequences{{1, 2, 0}}));
  const auto fail = [](const std::vector<int64_t>&) -> bool { throw std::logic_error("enough"); };
  EXPECT_THROW(generator_.Run(prompt_, "{}", fail), std::logic_error);
}

TEST_F(GeneratorApi, TellsWhyEachSequenceEnded) {
  const std::vector<int64_t> tokens = {1, 2};
  const Inputs prompts = {{"input_ids", Value::Borrow(tokens.data(), {2, 1})}};
  EXPECT_EQ(generator_.Run(prompts, RunOptions(), R"({"max_new_tokens": 1, "eos_token_id": 0})").finishes,
            (std::vector{FRIT_FINISH_LENGTH, FRIT_FINISH_END_TOKEN}));
  EXPECT_EQ(generator_.Run(prompt_, RunOptions(), R"({"max_time": 0})").finishes, std::vector{FRIT_FINISH_TIME});
  const auto never = [](const std::vector<int64_t>&) { return false; };
  EXPECT_EQ(generator_.Run(prompt_, RunOptions(), "{}", never).finishes, std::vector{FRIT_FINISH_CALLBACK});
}

TEST_F(GeneratorApi, ACallbackEditsTheLogits) {
  const auto repeat = [](size_t /*prompt*/, const int64_t* tokens, size_t length, float* logits, size_t vocabulary) {
    EXPECT_EQ(std::vector(logits, logits + vocabulary), (std::vector<float>{0, 0, 1}));
    logits[tokens[length - 1]] = 2;
  };
  EXPECT_EQ(generator_.Run(prompt_, RunOptions(), R"({"max_new_tokens": 2})", nullptr, repeat).sequences,
            (Sequences{{1, 1, 1}}));
  const auto fail = [](auto... /*arguments*/) { throw std::logic_error("enough"); };
  const auto unreached = [](const std::vector<int64_t>&) -> bool { throw std::runtime_error("the run went on"); };
  EXPECT_THROW(generator_.Run(prompt_, RunOptions(), "{}", unreached, fail), std::logic_error);
}

TEST_F(GeneratorApi, TakesOnlyAStopAndATimeoutAsOptions) {
  EXPECT_FAILS(generator_.Run(prompt_, RunOptions().SetStop([] { return true; })), FRIT_STOPPED, "stopped");
  EXPECT_FAILS(generator_.Run(prompt_, RunOptions().SetTimeout(std::chrono::seconds(0))), FRIT_STOPPED, "stopped");
  EXPECT_FAILS(generator_.Run(prompt_, RunOptions().RequestOutput("logits")), FRIT_INVALID, "only a stop");
  const auto [sequences, scores] = generator_.Run(prompt_, R"({"max_new_tokens": 1})");
  EXPECT_EQ(sequences, (Sequences{{1, 2}}));
}

TEST_F(GeneratorApi, DescribesItself) {
  EXPECT_THAT(generator_.Describe(),
              testing::AllOf(testing::HasSubstr(R"("vocabulary":3)"), testing::HasSubstr(R"("has_encoder":false)")));
}

TEST_F(GeneratorApi, DeeplyNestedSettingsNeedNoDeepStack) {
  const std::string nest = std::string(300'000, '[') + std::string(300'000, ']');
  EXPECT_FAILS(generator_.Run(prompt_, R"({"seed": )" + nest + R"(, "top_k": 1})"), FRIT_INVALID, "seed must be");
}

TEST_F(GeneratorApi, RefusesWrongSettings) {
  EXPECT_FAILS(generator_.Run(prompt_, "[]"), FRIT_INVALID, "not a JSON object");
  EXPECT_FAILS(generator_.Run(prompt_, R"({"beams": 2})"), FRIT_INVALID, "unknown setting 'beams'; the settings are");
  EXPECT_FAILS(generator_.Run(prompt_, R"({"eos_token_id": "end"})"), FRIT_INVALID, "must be a token or a list");
  EXPECT_FAILS(generator_.Run(prompt_, R"({"num_beams": 2, "do_sample": true})"), FRIT_UNSUPPORTED, "not both");
  EXPECT_FAILS(Generator("no such model.onnx"), FRIT_NOT_FOUND, "no such model.onnx");
}

}  // namespace
}  // namespace frit::test
