// GroupQueryAttention with `present` bound to the buffer of `past`, as onnxruntime-genai runs it.

#include <gmock/gmock.h>

#include <cmath>

#include "absl/strings/str_replace.h"
#include "providers/cpu/provider.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kHeads = 2;
constexpr int64_t kSize = 8;

// The lengths come from the mask and the head size is a symbol, as in the models of genai's builder.
constexpr std::string_view kLayer = R"(
  g (TYPE[B, N, 64] x, int64[B, T] mask, TYPE[B, 2, P, D] keys, TYPE[B, 2, P, D] values, TYPE[R, 4] cos, TYPE[R, 4] sin)
      => (y, new_keys, new_values) <int64[1] one = {1}, int64[3] widths = {32, 16, 16}> {
    real = ReduceSum <keepdims = 0> (mask, one)  before = Sub(real, one)  last = Cast <to = 6> (before)
    width = Shape <start = 1> (mask)  total = Cast <to = 6> (width)
    q, k, v = Split <axis = 2> (x, widths)
    seen, new_keys, new_values = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2, OPTIONS> (
        OPERANDS, keys, values, last, total, cos, sin)
    y = Softmax(seen)
  })";

struct Layer {
  std::string Text(DataType as) const {
    const std::string_view type = as == kFloat64 ? "double" : as == kFloat16 ? "float16" : "float";
    return absl::StrReplaceAll(kLayer, {{"TYPE", type}, {"OPTIONS", options}, {"OPERANDS", operands}});
  }

  DataType dtype = kFloat32;
  std::string options = "do_rotary = 1";
  std::string operands = "x, , ";
};

// Unwritten slots hold NaN, which spoils any result that reads them.
Tensor EmptyCache(DataType dtype, int64_t batch, int64_t capacity) {
  return Make(dtype, {batch, kHeads, capacity, kSize}, std::vector<double>(batch * kHeads * capacity * kSize, NAN));
}

// A step that brings `added` tokens, after which the rows have these lengths.
Inputs StepInputs(DataType dtype, int64_t added, const Shape& lengths, const Tensor& keys, const Tensor& values) {
  const int64_t batch = std::ssize(lengths);
  const int64_t total = std::ranges::max(lengths);
  std::vector<int64_t> mask(batch * total);
  for (int64_t row = 0; row < batch; ++row) std::fill_n(mask.begin() + row * total, lengths[row], 1);
  return {{"x", Random({batch, added, 64}, static_cast<int>(total), dtype)},
          {"mask", Ints({batch, total}, mask)},
          {"keys", keys},
          {"values", values},
          {"cos", Random({300, 4}, 1, dtype)},
          {"sin", Random({300, 4}, 2, dtype)}};
}

StatusOr<std::vector<Datum>> RunInto(const Session& session, const Inputs& inputs, const std::vector<Tensor>& buffers) {
  std::vector<Feed> feeds;
  for (const auto& [name, datum] : inputs) feeds.push_back({name, &datum});
  std::vector<Destination> destinations;
  destinations.reserve(buffers.size());
  for (const Tensor& buffer : buffers) destinations.push_back({.buffer = buffer});
  return session.Run(feeds, {.destinations = destinations});
}

Tensor RunInPlace(const Session& session, const Inputs& inputs) {
  return Check(RunInto(session, inputs, {{}, inputs.at("keys").tensor(), inputs.at("values").tensor()}))[0].tensor();
}

// The cache, with `fill` after the slots that each row has written.
Tensor WithSpareSlots(const Tensor& cache, const Shape& written, double fill) {
  std::vector<double> elements = cache.ToDoubles();
  const int64_t capacity = cache.shape()[2];
  for (int64_t i = 0; i < cache.count(); ++i) {
    if (i / kSize % capacity >= written[i / kSize / capacity / kHeads]) elements[i] = fill;
  }
  return Make(cache.dtype(), cache.shape(), elements);
}

// Holds each step against the same in float64, which copies the cache and builds the scores as a tensor.
void ExpectAppendsInPlace(const Layer& layer, const std::vector<std::pair<int64_t, Shape>>& steps) {
  SCOPED_TRACE(layer.Text(layer.dtype));
  const auto session = Check(Load(layer.Text(layer.dtype)));
  const auto reference = Check(Load(layer.Text(kFloat64)));
  const double tolerance = layer.dtype == kFloat16 ? 1e-2 : 1e-5;
  const int64_t batch = std::ssize(steps[0].second);
  const Tensor keys = EmptyCache(layer.dtype, batch, 270);
  const Tensor values = EmptyCache(layer.dtype, batch, 270);
  Shape written(batch);
  for (const auto& [added, lengths] : steps) {
    SCOPED_TRACE(ToString(lengths));
    const Inputs inputs = StepInputs(layer.dtype, added, lengths, keys, values);
    Inputs wide = inputs;
    for (const char* name : {"x", "keys", "values", "cos", "sin"}) wide[name] = Check(wide[name].tensor().To(kFloat64));
    const std::vector<Tensor> expected = Outputs(*reference, wide);
    const auto near = [&](const Tensor& actual, const Tensor& exact) {
      return Close(Check(actual.To(kFloat64)), exact, tolerance, tolerance);
    };

    const Tensor before = Check(keys.Clone());
    const std::vector<Tensor> copied = Outputs(*session, inputs);
    for (size_t i = 0; i < copied.size(); ++i) EXPECT_TRUE(near(copied[i], expected[i])) << "output " << i;
    EXPECT_TRUE(Close(keys, before, 0, 0));

    EXPECT_TRUE(RunInPlace(*session, inputs) == copied[0]);
    for (int64_t row = 0; row < batch; ++row) written[row] = std::max({written[row], lengths[row], added});
    // Copying would have turned the spare slots into zeros.
    for (const auto& [cache, output] : {std::pair{keys, 1}, {values, 2}}) {
      EXPECT_TRUE(Close(WithSpareSlots(cache, lengths, 0), WithSpareSlots(copied[output], lengths, 0), 0, 0));
      EXPECT_TRUE(Close(cache, WithSpareSlots(cache, written, NAN), 0, 0));
    }
  }
}

TEST(SharedKvCache, APromptChunksAndStepsAppendInPlace) {
  for (const Layer& layer : {Layer(), Layer{.dtype = kFloat16},
                             Layer{.options = "do_rotary = 1, rotary_interleaved = 1", .operands = "q, k, v"},
                             Layer{.options = "local_window_size = 3"}}) {
    ExpectAppendsInPlace(layer, {{1, {1}}, {5, {6}}, {1, {7}}, {2, {5}}});
  }
}

TEST(SharedKvCache, RowsOfUnequalLengthAppendInPlace) {
  for (const Layer& layer : {Layer(), Layer{.dtype = kFloat16}, Layer{.options = "local_window_size = 3"}}) {
    ExpectAppendsInPlace(layer, {{6, {2, 6}}, {1, {3, 7}}, {3, {6, 10}}, {1, {7, 11}}});
  }
}

TEST(SharedKvCache, AWindowedCacheGivesWhatAFullOneDoes) {
  const auto full = Check(Load(Layer{.options = "do_rotary = 1, local_window_size = 3"}.Text(kFloat32)));
  const auto windowed =
      Check(Load(Layer{.options = "do_rotary = 1, local_window_size = 3, sliding_window_cache = 1"}.Text(kFloat32)));
  const std::pair<int64_t, Shape> steps[] = {{2, {2, 2}},   {1, {3, 3}},   {9, {12, 12}}, {1, {13, 13}},
                                             {2, {15, 15}}, {1, {16, 16}}, {1, {17, 17}}, {1, {18, 18}}};
  for (const int64_t capacity : {3, 6}) {
    const Tensor keys = EmptyCache(kFloat32, 2, capacity), values = EmptyCache(kFloat32, 2, capacity);
    const Tensor all_keys = EmptyCache(kFloat32, 2, 18), all_values = EmptyCache(kFloat32, 2, 18);
    for (const auto& [added, lengths] : steps) {
      EXPECT_TRUE(Close(RunInPlace(*windowed, StepInputs(kFloat32, added, lengths, keys, values)),
                        RunInPlace(*full, StepInputs(kFloat32, added, lengths, all_keys, all_values))))
          << capacity << " slots, " << lengths[0] << " tokens";
    }
  }
}

// Counts how often the CPU's attention is prepared.
class CountingProvider final : public Provider {
 public:
  std::string_view name() const override { return cpu_->name(); }
  bool Supports(const Node& node) const override { return cpu_->Supports(node); }
  StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const override {
    FRIT_ASSIGN(std::unique_ptr<Kernel> kernel, cpu_->Compile(node, weights));
    if (!node.is("frit.Attention")) return kernel;
    return std::make_unique<Counted>(std::move(kernel), plans);
  }

  mutable int plans = 0;

 private:
  struct Counted final : Kernel {
    Counted(std::unique_ptr<Kernel> inner, int& count) : inner(std::move(inner)), count(count) {}
    StatusOr<Step> Prepare(PrepareContext& context) const override {
      ++count;
      return inner->Prepare(context);
    }

    std::unique_ptr<Kernel> inner;
    int& count;
  };

  std::shared_ptr<const Provider> cpu_ = cpu::CreateProvider();
};

TEST(SharedKvCache, StepsShareAPlanWhileTheMaskGrows) {
  const auto provider = std::make_shared<CountingProvider>();
  const auto session = Check(Load(Layer().Text(kFloat32), {.providers = {provider}}));
  const auto reference = Check(Load(Layer().Text(kFloat64)));
  const Tensor keys = Random({1, kHeads, 270, kSize}, 3);
  const Tensor values = Random({1, kHeads, 270, kSize}, 4);
  for (int64_t length = 252; length < 262; ++length) {
    Inputs inputs = StepInputs(kFloat32, 1, {length}, keys, values);
    const Tensor y = RunInPlace(*session, inputs);
    for (const char* name : {"x", "keys", "values", "cos", "sin"}) {
      inputs[name] = Check(inputs[name].tensor().To(kFloat64));
    }
    EXPECT_TRUE(Close(Check(y.To(kFloat64)), Outputs(*reference, inputs)[0], 1e-5, 1e-5)) << length;
  }
  EXPECT_EQ(provider->plans, 2);
}

TEST(SharedKvCache, ACacheThatIsFullIsRefusedAndNotOverrun) {
  const auto session = Check(Load(Layer().Text(kFloat32)));
  const Tensor keys = Random({1, kHeads, 4, kSize}, 3);
  const Tensor values = Random({1, kHeads, 4, kSize}, 4);
  const auto outputs = RunInto(*session, StepInputs(kFloat32, 1, {5}, keys, values), {{}, keys, values});
  EXPECT_THAT(outputs.status().message(), HasSubstr("'new_keys' is float32[1, 2, 5, 8], but its buffer is"));
  EXPECT_TRUE(keys == Random({1, kHeads, 4, kSize}, 3));
}

TEST(SharedKvCache, OnlyTheCacheThatIsBoundAsItsOwnOutputIsWritten) {
  const auto session = Check(Load(Layer().Text(kFloat32)));
  const auto cache = [](int seed) { return Random({1, kHeads, 6, kSize}, seed); };
  const auto check = [&](const Tensor& keys, const Tensor& values, const std::vector<Tensor>& buffers) {
    const Inputs inputs = StepInputs(kFloat32, 1, {6}, keys, values);
    const std::vector<Tensor> expected = Outputs(*session, inputs);
    const std::vector<Datum> outputs = Check(RunInto(*session, inputs, buffers));
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(outputs[i].tensor() == expected[i]) << "output " << i;
  };
  const Tensor keys = cache(3);
  const Tensor values = cache(4);
  check(keys, values, {{}, keys, {}});
  EXPECT_TRUE(values == cache(4));
  check(keys, values, {{}, values, keys});  // Crossed.
  const Tensor both = cache(5);
  check(both, both, {{}, both, {}});
}

// Any update works so, and none may where the old value is read afterwards.
TEST(SharedKvCache, AScatterWritesOverItsInputOnlyIfNothingElseReadsThat) {
  for (const std::string_view source : {"cache", "changed"}) {
    const auto session = Check(Load(StrCat(R"(g (float[1, 3] cache, float[1, 1] row, int64[1] at) => (changed, y) {
      changed = TensorScatter <axis = 1> (cache, row, at)  y = Neg()",
                                           source, ") }")));
    const Tensor cache = Floats({1, 3}, {1, 2, 3});
    const Inputs inputs = {{"cache", cache}, {"row", Floats({1, 1}, {7})}, {"at", Ints({1}, {1})}};
    const std::vector<Datum> outputs = Check(RunInto(*session, inputs, {cache, {}}));
    EXPECT_TRUE(cache == Floats({1, 3}, {1, 7, 3}));
    EXPECT_TRUE(outputs[1].tensor() == Floats({1, 3}, {-1, source == "cache" ? -2.0 : -7.0, -3}));
  }
}

TEST(SharedKvCache, AppendCacheRefusesAStartOutsideTheCache) {
  constexpr std::string_view kModel = R"(g (float[1, 1, 2, 4] past, float[1, 1, 1, 4] added, int64[1] start) => (y)
    <int64[1] capacity = {2}> { y = frit.AppendCache(past, added, start, capacity) })";
  for (const int64_t start : {-1, 2}) {
    const Inputs inputs = {
        {"past", Random({1, 1, 2, 4}, 1)}, {"added", Random({1, 1, 1, 4}, 2)}, {"start", Ints({1}, {start})}};
    EXPECT_THAT(Failure(kModel, inputs), HasSubstr("do not fit a cache"));
  }
}

}  // namespace
}  // namespace frit::test
