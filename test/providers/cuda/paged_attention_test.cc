#include "src/ops/transformer/paged_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "providers/cpu/provider.h"
#include "src/ops/builder.h"
#include "src/runtime/device_set.h"
#include "src/runtime/program.h"
#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

constexpr int64_t kOpen = kUnboundedBand;
constexpr float kLowest = std::numeric_limits<float>::lowest();

struct Sequence {
  int64_t past, added;
  int forks = -1;  // An earlier sequence with the same past, whose blocks it shares.
};

struct Case {
  std::vector<Sequence> sequences;
  bool as_rows = false;  // Each sequence is one row, and not a run of them.
  int64_t heads = 2, kv_heads = 1, size = 8, value_size = 8;
  int64_t shift = 0;   // Of the queries in a packed projection.
  bool packed = true;  // Or the heads are an axis.
  Attributes attributes;
  Shape band;
  Tensor bias, mask, sink;
};

// One step of a case, with the cache before and after it. Slots that hold no key hold NaN.
class PagedStep {
 public:
  PagedStep(const Case& c, DataType dtype) : c_(c), dtype_(dtype) {
    for (const Sequence& sequence : c.sequences) {
      const int64_t needed = CeilDiv(sequence.past + sequence.added, kBlockTokens);
      blocks_ += needed;
      stride_ = std::max(stride_, kFirstBlock + needed + 1);
    }
    for (const int operand : {kKey, kValue}) {
      before_[operand].assign(blocks_ * c.kv_heads * kBlockTokens * sizes_[operand], NAN);
      after_[operand] = before_[operand];
    }
    for (const Sequence& sequence : c.sequences) Add(sequence);
  }

  void ExpectRight(const SessionOptions& options) const {
    const int64_t rows = c_.as_rows ? std::ssize(c_.sequences) : tokens_;
    Graph graph(StandardOps());
    Builder b(graph);
    const auto constant = [&](const Tensor& tensor) { return tensor.defined() ? graph.AddConstant(tensor) : nullptr; };
    Value* x = constant(Rounded({rows, tokens_ / rows, width_}, new_tokens_));
    Values operands = {
        x, x, x, constant(c_.bias), constant(c_.mask), c_.band.empty() ? nullptr : b.Ints(c_.band), constant(c_.sink)};
    for (int i = kQuery; !c_.packed && i <= kValue; ++i) operands[i] = SplitHeads(b, x, i);
    const Tensor inputs[] = {Blocks(before_, kKey), Blocks(before_, kValue),
                             Tensor::Of<int32_t>({std::ssize(c_.sequences), stride_}, spans_)};
    for (const Tensor& input : inputs) {
      const Dims shape(input.shape().begin(), input.shape().end());
      operands.push_back(graph.AddInput(StrCat("input", operands.size()), Fact::OfTensor(input.dtype(), shape)));
      operands.back()->device = options.providers[0].get();
    }
    // Plain attention fills in the attributes' defaults.
    Value* plain = b.Op("frit.Attention", {x, x, x}, AttributesOf(c_.packed));
    Value* y = b.MultiOp(PagedAttentionOp(), operands, 1, plain->producer()->attributes)[0];
    graph.AddOutput("y", c_.packed ? y : b.Transpose(y, {0, 2, 1, 3}));
    graph.EraseIfDead(plain->producer());

    RewriteLog log;
    ThreadPool pool(1);
    const auto program = Check(Program::Compile(graph, {options.providers, 1, log}));
    ASSERT_EQ(OperatorsOnCpu(graph), "");
    std::vector<Datum> on_device;
    for (const Tensor& input : inputs) on_device.emplace_back(Move(*program, input, options.providers[0].get()));
    const Tensor output = Check(program->Run(on_device, pool))[0].tensor();
    EXPECT_TRUE(Close(output, Rounded(output.shape(), expected_), ToleranceOf(dtype_), ToleranceOf(dtype_)));
    EXPECT_TRUE(Close(Move(*program, on_device[0].tensor(), nullptr), Blocks(after_, kKey), 0, 0));
    EXPECT_TRUE(Close(Move(*program, on_device[1].tensor(), nullptr), Blocks(after_, kValue), 0, 0));
  }

 private:
  using Cache = std::vector<float>[kValue + 1];

  static Tensor Move(const Program& program, Tensor tensor, const Provider* device) {
    const Tensor source = tensor;
    Check(program.WithDevices([&](DeviceSet& devices) {
      tensor = Check(devices.CopyTo(device, source));
      return OkStatus();
    }));
    return tensor;
  }

  Tensor Rounded(const Shape& shape, const std::vector<float>& values) const {
    return Check(Tensor::Of<float>(shape, values).To(dtype_));
  }

  Tensor Blocks(const Cache& cache, int operand) const {
    return Rounded({blocks_, c_.kv_heads, kBlockTokens, sizes_[operand]}, cache[operand]);
  }

  Attributes AttributesOf(bool packed) const {
    Attributes attributes = c_.attributes;
    attributes.Set("heads", c_.heads);
    attributes.Set("kv_heads", c_.kv_heads);
    attributes.Set("head_size", c_.size);
    attributes.Set("value_size", c_.value_size);
    attributes.Set("scale", 0.3F);
    attributes.Set("offsets", offsets_);
    attributes.Set("merge_heads", packed ? 1 : 0);
    return attributes;
  }

  Value* SplitHeads(Builder& b, Value* x, int operand) const {
    const int64_t heads = operand == kQuery ? c_.heads : c_.kv_heads;
    Value* columns = b.Slice(x, 2, offsets_[operand], offsets_[operand] + heads * sizes_[operand]);
    return b.Transpose(b.Reshape(columns, {0, 0, heads, sizes_[operand]}), {0, 2, 1, 3});
  }

  void Add(const Sequence& sequence) {
    const auto [past, added, forks] = sequence;
    const int seed = static_cast<int>(histories_.size());
    const Tensor random = Check(Random({past + added, width_}, seed, dtype_).To(kFloat32));
    std::vector<float> history(random.data<float>(), random.data<float>() + random.count());
    if (forks >= 0) std::copy_n(histories_[forks].begin(), past * width_, history.begin());

    // Blocks are handed out backwards, and block 0 is left unused.
    std::vector<int32_t> table(stride_ - kFirstBlock);
    const int32_t* parent = forks >= 0 ? &spans_[forks * stride_ + kFirstBlock] : table.data();
    const int64_t tail = past / kBlockTokens;
    for (int64_t i = 0; i * kBlockTokens < past + added; ++i) {
      table[i] = forks >= 0 && i < tail ? parent[i] : static_cast<int32_t>(blocks_ - ++used_blocks_);
    }
    for (int64_t key = 0; key < past + added; ++key) {
      if (key < past && forks < 0) Store(before_, table, key, &history[key * width_]);
      Store(after_, table, key, &history[key * width_]);
    }
    for (const int64_t column : {tokens_, added, past, int64_t{parent[tail]}}) spans_.push_back(column);
    spans_.insert(spans_.end(), table.begin(), table.end());

    Attend(sequence, history);
    new_tokens_.insert(new_tokens_.end(), history.begin() + past * width_, history.end());
    histories_.push_back(std::move(history));
    tokens_ += added;
  }

  void Store(Cache& cache, const std::vector<int32_t>& table, int64_t key, const float* token) const {
    for (const int operand : {kKey, kValue}) {
      const int64_t size = sizes_[operand];
      for (int64_t head = 0; head < c_.kv_heads; ++head) {
        const int64_t slot = (table[key / kBlockTokens] * c_.kv_heads + head) * kBlockTokens + key % kBlockTokens;
        std::copy_n(token + offsets_[operand] + head * size, size, &cache[operand][slot * size]);
      }
    }
  }

  // The part of the bias or the mask that the next sequence's tokens see, as one row.
  Tensor PartOf(const Tensor& whole, int64_t added, int64_t keys) const {
    const Tensor floats = Check(whole.To(kFloat32));
    const Shape strides = BroadcastStrides(whole.shape(), 4);
    const float* first = floats.data<float>() + (c_.as_rows ? tokens_ / added : tokens_) * strides[0];
    std::vector<double> part;
    for (int64_t row = 0; row < c_.heads * added; ++row) {
      const float* at = first + row / added * strides[1] + row % added * strides[c_.as_rows ? 2 : 0];
      for (int64_t key = 0; key < keys; ++key) part.push_back(at[key * strides[3]]);
    }
    return Make(whole.dtype() == kBool ? kBool : kFloat32, {1, c_.heads, added, keys}, part);
  }

  // The oracle: the CPU's plain attention of one sequence to its whole history.
  void Attend(const Sequence& sequence, const std::vector<float>& history) {
    const auto [past, added, forks] = sequence;
    int64_t keys = past + added;
    for (const Tensor& per_key : {c_.bias, c_.mask}) {
      if (per_key.defined() && per_key.shape()[3] > 1) keys = std::min(keys, per_key.shape()[3]);
    }
    Graph graph(StandardOps());
    Builder b(graph);
    const auto tokens = [&](int64_t first, int64_t count) {
      const auto begin = history.begin() + first * width_;
      return graph.AddConstant(Floats({1, count, width_}, {begin, begin + count * width_}));
    };
    const auto part = [&](const Tensor& whole) {
      return whole.defined() ? graph.AddConstant(PartOf(whole, sequence.added, keys)) : nullptr;
    };
    Value* all = tokens(0, keys);
    Value* band = c_.band.empty() ? nullptr : b.Ints({c_.band[0] + past, c_.band[1] + past});
    Value* sink = c_.sink.defined() ? graph.AddConstant(c_.sink) : nullptr;
    graph.AddOutput("y",
                    b.Op("frit.Attention", {tokens(past, added), all, all, part(c_.bias), part(c_.mask), band, sink},
                         AttributesOf(true)));
    RewriteLog log;
    ThreadPool pool(1);
    const SessionOptions cpu = {.providers = {cpu::CreateProvider()}};
    const auto program = Check(Program::Compile(graph, {cpu.providers, 1, log}));
    const Tensor y = Check(program->Run({}, pool))[0].tensor();
    expected_.insert(expected_.end(), y.data<float>(), y.data<float>() + y.count());
  }

  const Case& c_;
  const DataType dtype_;
  const Shape sizes_ = {c_.size, c_.size, c_.value_size};
  const Shape offsets_ = {c_.shift, c_.shift + (c_.heads * c_.size), c_.shift + (c_.heads + c_.kv_heads) * c_.size};
  const int64_t width_ = offsets_[kValue] + c_.kv_heads * c_.value_size;
  int64_t blocks_ = 1, used_blocks_ = 0, stride_ = 0, tokens_ = 0;
  std::vector<std::vector<float>> histories_;  // Each token is a row of its query, key and value.
  std::vector<int32_t> spans_;
  std::vector<float> new_tokens_, expected_;
  Cache before_, after_;
};

void ExpectRight(const SessionOptions& options, const Case& c, Span<const DataType> dtypes = kRealTypeList) {
  for (const DataType dtype : dtypes) {
    SCOPED_TRACE(StrCat(Name(dtype), ", ", c.sequences.size(), " sequences, the first ", c.sequences[0].past, " + ",
                        c.sequences[0].added, ", heads of ", c.size));
    PagedStep(c, dtype).ExpectRight(options);
  }
}

// The three kinds of step. Each has six tokens and up to 71 keys.
std::vector<Case> EveryKindOfStep() {
  return {{.sequences = {{70, 1}, {0, 1}, {31, 1}, {32, 1}, {70, 1, 0}, {32, 1, 3}}},
          {.sequences = {{62, 3}, {40, 1}, {62, 2, 0}}},
          {.sequences = {{62, 3}, {62, 3, 0}}, .as_rows = true}};
}

TEST_P(Cuda, PagedAttentionAppendsAndForks) {
  for (Case c : EveryKindOfStep()) {
    c.heads = 4;
    c.kv_heads = 2;
    c.band = {-kOpen, 0};
    ExpectRight(Options(), c);
    c.packed = false;
    ExpectRight(Options(), c, {kFloat16});
  }
}

TEST_P(Cuda, PagedAttentionTakesPromptsOfManyTiles) {
  const Shape causal = {-kOpen, 0};
  ExpectRight(Options(), {.sequences = {{45, 70}, {300, 1}, {0, 33}}, .heads = 1, .band = causal});
  ExpectRight(Options(), {.sequences = {{0, 70}}, .heads = 1, .band = causal}, {kFloat32});
  ExpectRight(Options(), {.sequences = {{20, 66}, {0, 66}}, .as_rows = true, .heads = 1}, {kFloat16});
}

TEST_P(Cuda, PagedAttentionTakesAnyHeadSizeAndOffset) {
  for (const auto& [size, value_size, shift] : {std::tuple{7, 33, 0}, {8, 8, 3}, {72, 16, 0}, {3, 261, 0}}) {
    ExpectRight(
        Options(),
        {.sequences = {{35, 1}, {35, 2, 0}}, .heads = 1, .size = size, .value_size = value_size, .shift = shift},
        {kFloat32, kBFloat16});
  }
}

// A short sequence stays whole beside a long one. The longest gives each split several tiles of keys.
TEST_P(Cuda, PagedAttentionSplitsLongContexts) {
  ExpectRight(Options(), {.sequences = {{8400, 1}, {3, 1}}, .heads = 1}, {kFloat32});
  for (const float hidden : {-INFINITY, kLowest}) {
    const Case c{.sequences = {{530, 1}, {530, 3, 0}, {255, 1}, {9, 2}},
                 .heads = 1,
                 .attributes = {{"mask_value", hidden}},
                 .band = {-100, 0},
                 .sink = Floats({1}, {2})};
    ExpectRight(Options(), c, {kFloat32, kFloat16});
  }
}

TEST_P(Cuda, PagedAttentionHonoursWindowsCapsAndSinks) {
  for (Case c : EveryKindOfStep()) {
    c.attributes = {{"softcap", 0.8F}};
    c.band = {-33, 0};
    c.sink = Floats({2}, {4, -1});
    ExpectRight(Options(), c, {kFloat32, kBFloat16});
  }
}

// They are wider than the sequences, narrower than some, and the same for all keys.
TEST_P(Cuda, PagedAttentionReadsBiasesAndMasksOfAnyWidth) {
  for (Case c : EveryKindOfStep()) {
    const int64_t rows = c.as_rows ? 2 : 6;
    c.attributes = {{"mask_value", kLowest}};
    for (const int64_t width : {200, 50, 1}) {
      c.bias = Random({rows, 2, 6 / rows, width}, 1);
      c.mask = RandomInts({width == 50 ? 1 : rows, 1, 1, width}, 0, 1, 2, kBool);
      ExpectRight(Options(), c, {width == 200 ? kFloat16 : kFloat32});
    }
  }
}

}  // namespace
}  // namespace frit::test
