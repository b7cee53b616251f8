#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_join.h"
#include "contrib_ops/contrib_ops.h"
#include "src/generate/files.h"
#include "test/generate/loop.h"

namespace frit::test {
namespace {

using namespace generate;

constexpr int64_t kVocabulary = 16;

std::string Weight(std::string_view name, const Shape& shape, int seed) {
  return StrCat("float", ToString(shape), " ", name, " = {", absl::StrJoin(Random(shape, seed).ToDoubles(), ", "),
                "}, ");
}

// A windowed cache in 4 bits, normalised heads and experts, as onnxruntime-genai's builder writes them.
std::string BuilderDecoder() {
  return StrCat(R"(g (int64[b, s] input_ids, int64[b, t] attention_mask, uint8[b, 1, p, 4] past_key,
      uint8[b, 1, p, 4] past_value) => (logits, present_key, present_value) <)",
                Weight("words", {kVocabulary, 8}, 1), Weight("norm", {8}, 2), Weight("router", {8, 3}, 3),
                Weight("up", {3, 4, 8}, 4), Weight("down", {3, 8, 4}, 5), Weight("head", {8, kVocabulary}, 6), R"(
      float[1] step = {0.4}, int64[1] one = {1}, int64[2] rows = {-1, 3}> {
    real = ReduceSum <keepdims = 0> (attention_mask, one)  before = Sub(real, one)  last = Cast <to = 6> (before)
    width = Shape <start = 1> (attention_mask)  total = Cast <to = 6> (width)
    x = Gather(words, input_ids)
    seen, present_key, present_value = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1,
      local_window_size = 3, sliding_window_cache = 1, k_quant_type = "PER_TENSOR", v_quant_type = "PER_TENSOR",
      kv_cache_bit_width = 4> (x, x, x, past_key, past_value, last, total, , , , , , step, step, norm, norm)
    scores = MatMul(seen, router)  flat = Reshape(scores, rows)
    mixed = com.microsoft.MoE <k = 2> (seen, flat, up, , down)
    hidden = Sin(mixed)
    logits = MatMul(hidden, head)
  })");
}

TEST(BuilderLayers, ShareStepsAndGiveTheTokensOfAPlainSession) {
  const std::string path = std::filesystem::path(testing::TempDir()) / "builder_layers.onnx";
  std::ofstream(path, std::ios::binary) << Serialize(BuilderDecoder());
  const Providers providers = {cpu::CreateProvider()};
  Graphs graphs = Check(LoadGraphs({.decoder = path}, {.ops = &contrib::AllOps()}, {providers, 1}));
  std::filesystem::remove(path);
  RewriteLog log;
  ThreadPool pool(1);
  const Generator generator = Check(Generator::Compile(std::move(graphs), {providers, 1, log}, {}));
  EXPECT_TRUE(generator.decoder().tokens_are_rows());

  const auto session = Check(Load(BuilderDecoder()));
  const Tensor cache = RandomInts({1, 1, 3, 4}, 0, 0, 0, kUint8);
  for (const int seed : {1, 2, 3}) {
    const Tensor prompt = RandomInts({1, 5}, 0, kVocabulary - 1, seed);
    const Tokens tokens =
        Check(generator.Run({{"input_ids", prompt}}, {.max_new_tokens = 8}, nullptr, pool)).sequences[0];
    const Shape shape = {1, std::ssize(tokens)};
    const std::vector<double> logits = Outputs(*session, {{"input_ids", Ints(shape, tokens)},
                                                          {"attention_mask", RandomInts(shape, 1, 1, 0)},
                                                          {"past_key", cache},
                                                          {"past_value", cache}})[0]
                                           .ToDoubles();
    ASSERT_EQ(shape[1], 13);
    for (int64_t i = prompt.count(); i < shape[1]; ++i) {
      const auto row = logits.begin() + (i - 1) * kVocabulary;
      EXPECT_EQ(tokens[i], std::max_element(row, row + kVocabulary) - row) << "token " << i << " of prompt " << seed;
    }
  }
}

}  // namespace
}  // namespace frit::test
