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
