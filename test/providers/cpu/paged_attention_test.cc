#include "src/ops/transformer/paged_attention.h"

#include <cstring>

#include "src/ops/builder.h"
#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

constexpr int64_t kLongest = 576, kWidth = kLongest / kBlockTokens, kBlocks = 40;

struct Heads {
  int64_t heads = 3, kv_heads = 1, head_size = 8, value_size = 16;
  std::string attributes = "softcap = 0.0";
  Shape band = {-kUnboundedBand, 0};
  DataType dtype = kFloat32, cache_dtype = kFloat32;
  bool packed = true;  // Whether the query, key and value are one projection.
  bool has_extras = false;
};

// Some tokens that continue one of the sequences.
struct Chunk {
  int sequence;
  int64_t count;
};

// The tensor's bytes as rows along an axis.
Tensor Cut(const Tensor& tensor, size_t axis, int64_t begin, int64_t end) {
  Shape shape = tensor.shape();
  const int64_t length = std::exchange(shape[axis], end - begin);
  const int64_t unit = Strides(shape)[axis] * ElementSize(tensor.dtype()), run = (end - begin) * unit;
  Tensor cut = Check(Tensor::Allocate(tensor.dtype(), shape));
  for (int64_t i = 0; i * run < cut.count() * ElementSize(tensor.dtype()); ++i) {
    std::memcpy(static_cast<std::byte*>(cut.mutable_data()) + i * run,
                static_cast<const std::byte*>(tensor.data()) + (i * length + begin) * unit, run);
  }
  return cut;
}

// The tensors' bytes end to end, under a new first extent.
Tensor Join(const std::vector<Tensor>& pieces) {
  Shape shape = pieces[0].shape();
  shape[0] = std::ssize(pieces);
  Tensor joined = Check(Tensor::Allocate(pieces[0].dtype(), shape));
  const size_t bytes = pieces[0].count() * ElementSize(joined.dtype());
  for (size_t i = 0; i < pieces.size(); ++i) {
    std::memcpy(static_cast<std::byte*>(joined.mutable_data()) + i * bytes, pieces[i].data(), bytes);
  }
  return joined;
}

// A KV cache with its sequences, which all have the same tokens. Unused slots hold NaN.
class Cache {
 public:
  explicit Cache(Heads heads) : h_(std::move(heads)) {
    const int64_t key = h_.heads * h_.head_size, value = key + h_.kv_heads * h_.head_size;
    attributes_ = StrCat("<scale = 0.3, merge_heads = 1, heads = ", h_.heads, ", kv_heads = ", h_.kv_heads,
                         ", head_size = ", h_.head_size, ", value_size = ", h_.value_size, ", offsets = [0, ", key,
                         ", ", value, "], ", h_.attributes, ">");
    if (h_.packed) {
      all_["q"] = all_["k"] = all_["v"] = Random({1, kLongest, value + h_.kv_heads * h_.value_size}, 1, h_.dtype);
    } else {
      all_["q"] = Random({1, h_.heads, kLongest, h_.head_size}, 1, h_.dtype);
      all_["k"] = Random({1, h_.kv_heads, kLongest, h_.head_size}, 2, h_.dtype);
      all_["v"] = Random({1, h_.kv_heads, kLongest, h_.value_size}, 3, h_.dtype);
    }
    if (h_.has_extras) {
      all_["bias"] = Random({1, h_.heads, 80, 90}, 4, h_.dtype);
      all_["mask"] = RandomInts({1, 1, 80, 90}, 0, 3, 5, kBool);
      sink_ = Random({h_.heads}, 6, h_.dtype);
    }
    for (const auto& [name, size] : {std::pair{"keys", h_.head_size}, {"values", h_.value_size}}) {
      Tensor& blocks = blocks_[name] =
          Check(Tensor::Allocate(h_.cache_dtype, {kBlocks, h_.kv_heads, kBlockTokens, size}));
      std::memset(blocks.mutable_data(), 0xFF, blocks.count() * ElementSize(h_.cache_dtype));
    }
  }

  // `to` shares the full blocks of `from`, and copies the rest of its first `length` tokens in its next step.
  void Fork(int from, int to, int64_t length) {
    const std::vector<int32_t> table = sequences_[from].table;
    sequences_[to] = {length, {table.begin(), table.begin() + length / kBlockTokens}, table[length / kBlockTokens]};
  }

  // Runs a step in rows of `row_tokens` tokens, and holds the results against frit.Attention. Float32 ones have its
  // bits.
  testing::AssertionResult Step(const std::vector<Chunk>& chunks, int64_t row_tokens = 1, int threads = 2) {
    std::vector<int32_t> spans;
    std::map<std::string, std::vector<Tensor>> rows;
    std::vector<Tensor> expected;
    for (const auto& [index, count] : chunks) {
      Sequence& sequence = sequences_[index];
      const int64_t past = std::exchange(sequence.length, sequence.length + count);
      while (std::ssize(sequence.table) * kBlockTokens < sequence.length) sequence.table.push_back(--free_);
      const int32_t source = std::exchange(sequence.tail_source, -1);
      spans.insert(spans.end(),
                   {static_cast<int32_t>(expected.size() * row_tokens), static_cast<int32_t>(count),
                    static_cast<int32_t>(past), source < 0 ? sequence.table[past / kBlockTokens] : source});
      spans.insert(spans.end(), sequence.table.begin(), sequence.table.end());
      spans.resize(RoundUp(std::ssize(spans), kFirstBlock + kWidth));
      const Tensor result = Expected(past, sequence.length);
      for (int64_t i = 0; i < count; i += row_tokens) {
        expected.push_back(Cut(result, 1, i, i + row_tokens));
        for (const auto& [name, all] : all_) rows[name].push_back(Tokens(all, past + i, past + i + row_tokens));
      }
    }
    Inputs inputs(blocks_.begin(), blocks_.end());
    for (const auto& [name, pieces] : rows) inputs[name] = Join(pieces);
    inputs["spans"] = Tensor::Of<int32_t>({std::ssize(chunks), kFirstBlock + kWidth}, spans);
    if (h_.has_extras) inputs["sink"] = sink_;
    const Tensor actual = Outputs(*Check(Load(PagedModel(inputs), {.threads = threads})), inputs)[0];
    return Close(actual, Join(expected), 0, 0);
  }

 private:
  struct Sequence {
    int64_t length = 0;
    std::vector<int32_t> table;
    int32_t tail_source = -1;
  };

  static Tensor Tokens(const Tensor& all, int64_t begin, int64_t end) {
    return Cut(all, all.shape().size() - 2, begin, end);
  }

  Tensor Expected(int64_t past, int64_t length) const {
    Inputs inputs = {{"band", Ints({2}, {h_.band[0] + past, h_.band[1] + past})}};
    for (const auto& [name, all] : all_) {
      const Tensor tokens = Tokens(all, name == "k" || name == "v" ? 0 : past, length);
      inputs[name] = name == "bias" || name == "mask" ? Cut(tokens, 3, 0, length) : tokens;
    }
    if (h_.has_extras) inputs["sink"] = sink_;
    const auto round = [&](std::string_view name) {
      return StrCat("stored_", name, " = Cast<to = ", static_cast<int>(h_.cache_dtype), ">(", name, ") rounded_", name,
                    " = CastLike(stored_", name, ", q) ");
    };
    const std::string node = StrCat("y = frit.Attention", attributes_, "(q, rounded_k, rounded_v, ",
                                    h_.has_extras ? "bias, mask, band, sink)" : ", , band)");
    std::string text = SingleNodeModel(node, inputs);
    text.insert(text.find(node), round("k") + round("v"));
    return Outputs(text, inputs, {.threads = 1})[0];
  }

  // No file can name the operator, so it takes the place of a frit.Attention.
  Model PagedModel(const Inputs& inputs) const {
    Model model = Check(Import(SingleNodeModel(StrCat("y = frit.Attention", attributes_, "(q, k, v)"), inputs)));
    Graph& graph = *model.graph;
    Node* plain = graph.outputs()[0]->producer();
    Builder builder(graph, plain);
    Values operands;
    for (const std::string_view name : {"q", "k", "v", "bias", "mask", "band", "sink", "keys", "values", "spans"}) {
      const auto input = std::ranges::find(graph.inputs(), name, &Value::name);
      operands.push_back(name == "band" ? builder.Ints(h_.band) : input == graph.inputs().end() ? nullptr : *input);
    }
    const Values results = builder.MultiOp(PagedAttentionOp(), operands, 1, plain->attributes);
    Check(builder.status());
    Replace(graph, plain, results);
    return model;
  }

  Heads h_;
  std::string attributes_;
  std::map<std::string, Tensor> all_, blocks_;
  Tensor sink_;
  std::map<int, Sequence> sequences_;
  int32_t free_ = kBlocks;
};

FRIT_SIMD_SUITE(CpuPagedAttention);

TEST_P(CpuPagedAttention, GivesTheSameBitsHoweverTokensAreGrouped) {
  Cache cache({});
  EXPECT_TRUE(cache.Step({{0, 250}, {1, 1}}));
  EXPECT_TRUE(cache.Step({{1, 40}, {0, 7}, {2, 3}}));
  EXPECT_TRUE(cache.Step({{0, 1}, {1, 1}, {2, 1}}));
  EXPECT_TRUE(cache.Step({{0, 260}}));
  for (const int threads : {1, 2, 5}) EXPECT_TRUE(cache.Step({{1, 2}, {0, 1}}, 1, threads));
}

TEST_P(CpuPagedAttention, CopiesTheTailOfAFork) {
  Cache cache({.heads = 2, .kv_heads = 2, .packed = false});
  EXPECT_TRUE(cache.Step({{0, 45}}));
  cache.Fork(0, 1, 45);
  cache.Fork(0, 2, 37);
  cache.Fork(0, 3, 32);
  EXPECT_TRUE(cache.Step({{1, 1}, {0, 1}, {2, 30}, {3, 1}}));
  EXPECT_TRUE(cache.Step({{0, 1}, {1, 1}, {2, 1}}));
}

TEST_P(CpuPagedAttention, CountsAWindowFromEachToken) {
  Cache cache({.heads = 7, .head_size = 4, .band = {-37, 0}});
  EXPECT_TRUE(cache.Step({{0, 270}}, 270));
  EXPECT_TRUE(cache.Step({{0, 1}}));
  EXPECT_TRUE(cache.Step({{0, 30}}));
}

TEST_P(CpuPagedAttention, TakesOddSizesBiasesMasksAndSinks) {
  for (const bool is_odd : {true, false}) {
    Cache cache({.heads = 4,
                 .kv_heads = 2,
                 .head_size = is_odd ? 7 : 12,
                 .value_size = is_odd ? 21 : 48,
                 .attributes = "softcap = 1.5, mask_value = -3.4028234e38",
                 .packed = is_odd,
                 .has_extras = true});
    EXPECT_TRUE(cache.Step({{0, 35}, {1, 35}}, 35));
    EXPECT_TRUE(cache.Step({{1, 1}, {0, 9}}));
  }
}

TEST_P(CpuPagedAttention, ReadsNewKeysAsTheCacheRoundsThem) {
  for (const auto& [dtype, cache_dtype] :
       {std::pair{kFloat32, kFloat16}, {kFloat32, kBFloat16}, {kFloat16, kFloat16}}) {
    Cache cache({.dtype = dtype, .cache_dtype = cache_dtype});
    EXPECT_TRUE(cache.Step({{0, 40}, {1, 1}}));
    cache.Fork(0, 2, 39);
    EXPECT_TRUE(cache.Step({{0, 1}, {1, 20}, {2, 1}}));
  }
}

}  // namespace
}  // namespace frit::test
