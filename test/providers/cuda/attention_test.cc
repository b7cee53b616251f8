#include <limits>

#include "src/ops/attention.h"
#include "test/providers/cuda/harness/backends.h"

namespace frit::test {
namespace {

constexpr int64_t kOpen = kUnboundedBand;

// The flash kernel runs where the sizes allow it; the awkward backend takes the general one.
struct Case {
  Inputs Operands(DataType dtype) const {
    Inputs inputs = extra;
    inputs["q"] = Random({batch, heads, queries, size}, 1, dtype);
    inputs["k"] = Random({batch, kv_heads, keys, size}, 2, dtype);
    inputs["v"] = Random({batch, kv_heads, keys, value_size}, 3, dtype);
    return inputs;
  }

  std::string Body() const {
    const auto operand = [&](const std::string& name) { return extra.contains(name) ? name : "\"\""; };
    return StrCat("y = frit.Attention<heads=", heads, ", kv_heads=", kv_heads, ", head_size=", size,
                  ", value_size=", value_size, ", scale=0.21", attributes, ">(q, k, v, ", operand("bias"), ", ",
                  operand("mask"), ", ", operand("band"), ", ", operand("sink"), ")");
  }

  int64_t batch = 1, heads = 1, kv_heads = 1, queries = 70, keys = 150, size = 16, value_size = 16;
  std::string attributes;
  Inputs extra;
};

// [batch, 1, 1, keys], with each entry's keys visible from the first of its pair up to the second.
Tensor Padding(int64_t keys, const std::vector<std::pair<int64_t, int64_t>>& visible) {
  std::vector<double> flags;
  for (const auto& [begin, end] : visible) {
    for (int64_t key = 0; key < keys; ++key) flags.push_back(key >= begin && key < end);
  }
  return Make(kBool, {std::ssize(visible), 1, 1, keys}, flags);
}

// Every way in which exporters hide a key. The default is -infinity.
const char* const kWaysToHide[] = {
    "",
    ", nan_to_zero=1",
    ", mask_value=-3.4028234e38",
    ", mask_value=-3.4028234e38, mask_replaces=1",
    ", mask_value=-10000.0, mask_replaces=1",
    ", mask_value=-2.0, mask_replaces=1",
    ", mask_value=-3.0",
};

TEST_P(Cuda, AttentionTakesAnyLength) {
  for (const auto& [queries, keys] : {std::pair{1, 1}, {1, 200}, {64, 64}, {65, 63}, {130, 129}, {3, 0}}) {
    const Case c{.queries = queries, .keys = keys};
    for (const DataType dtype : kRealTypeList) ExpectSameAsCpu(c.Body(), c.Operands(dtype));
  }
}

TEST_P(Cuda, AttentionTakesAnyHeadSize) {
  for (const auto& [size, value_size] :
       {std::pair{8, 8}, {32, 32}, {64, 64}, {40, 24}, {16, 80}, {128, 128}, {1, 1}, {7, 33}, {160, 136}, {264, 8}}) {
    const Case c{.queries = 19, .keys = 70, .size = size, .value_size = value_size};
    for (const DataType dtype : kRealTypeList) ExpectSameAsCpu(c.Body(), c.Operands(dtype));
  }
}

TEST_P(Cuda, AttentionSharesKeyHeadsAndBroadcastsTheBatch) {
  const Case c{.batch = 2, .heads = 4, .kv_heads = 2, .queries = 5, .keys = 9, .attributes = ", merge_heads=1"};
  for (const DataType dtype : kRealTypeList) {
    Inputs inputs = c.Operands(dtype);
    ExpectSameAsCpu(c.Body(), inputs);
    inputs["k"] = Random({1, 2, 9, 16}, 4, dtype);
    ExpectSameAsCpu(c.Body(), inputs);
  }
}

TEST_P(Cuda, AttentionReadsOnePackedProjection) {
  for (const int64_t shift : {0, 3}) {
    const std::string body =
        StrCat("y = frit.Attention<heads=2, kv_heads=2, head_size=8, value_size=8, scale=0.3, merge_heads=1, offsets=[",
               shift, ", 24, 40]>(x, x, x)");
    for (const DataType dtype : kRealTypeList) ExpectSameAsCpu(body, {{"x", Random({2, 67, 56}, 1, dtype)}});
  }
}

TEST_P(Cuda, AttentionHonoursPaddingOnEitherSideAndOfWholeRows) {
  for (const char* hide : kWaysToHide) {
    const Case c{.batch = 4,
                 .queries = 9,
                 .attributes = hide,
                 .extra = {{"mask", Padding(150, {{0, 64}, {0, 21}, {70, 150}, {0, 0}})}}};
    for (const DataType dtype : {kFloat32, kFloat16}) ExpectSameAsCpu(c.Body(), c.Operands(dtype));
  }
}

// The first queries see no key, so under a finite mask value they weigh all keys, future ones included.
TEST_P(Cuda, CausalAttentionKeepsTheResultOfFullyMaskedRows) {
  for (const char* hide : kWaysToHide) {
    const Case c{.queries = 135,
                 .keys = 135,
                 .attributes = hide,
                 .extra = {{"mask", Padding(135, {{5, 135}})}, {"band", Ints({2}, {-kOpen, 0})}}};
    for (const DataType dtype : {kFloat32, kFloat16}) ExpectSameAsCpu(c.Body(), c.Operands(dtype));
  }
}

TEST_P(Cuda, DecodingSplitsTheKeysAndStacksSharedHeads) {
  for (const char* hide : {"", ", nan_to_zero=1", ", mask_value=-3.4028234e38"}) {
    const Case c{.batch = 2,
                 .heads = 3,
                 .queries = 1,
                 .keys = 530,
                 .size = 8,
                 .attributes = hide,
                 .extra = {{"mask", Padding(530, {{330, 529}, {0, 0}})}, {"bias", Random({1, 3, 1, 530}, 4)}}};
    for (const DataType dtype : {kFloat32, kFloat16}) ExpectSameAsCpu(c.Body(), c.Operands(dtype));
  }
  const Case c{.queries = 3,
               .keys = 800,
               .attributes = ", mask_value=-3.4028234e38",
               .extra = {{"band", Ints({2}, {300, 700})}, {"sink", Floats({1}, {2})}}};
  for (const DataType dtype : {kFloat32, kFloat16}) ExpectSameAsCpu(c.Body(), c.Operands(dtype));
}

TEST_P(Cuda, AttentionHonoursBands) {
  const std::vector<int64_t> bands[] = {{-kOpen, 80}, {-kOpen, 63},  {-kOpen, 62}, {0, kOpen}, {1, kOpen},
                                        {65, 75},     {-kOpen, -66}, {400, 500},   {3, 2}};
  for (const auto& band : bands) {
    const Case c{.attributes = ", mask_value=-3.4028234e38", .extra = {{"band", Ints({2}, band)}}};
    for (const DataType dtype : {kFloat32, kFloat16}) ExpectSameAsCpu(c.Body(), c.Operands(dtype));
  }
}

TEST_P(Cuda, AttentionBroadcastsMasksAndBiases) {
  for (const Shape& shape : {Shape{2, 2, 11, 70}, {1, 2, 1, 70}, {2, 1, 11, 1}, {1, 1, 1, 1}}) {
    for (const DataType dtype : kRealTypeList) {
      Case c{.batch = 2, .heads = 2, .queries = 11, .keys = 70, .attributes = ", nan_to_zero=1"};
      c.extra = {{"bias", Random(shape, 5, dtype)}};
      ExpectSameAsCpu(c.Body(), c.Operands(dtype));
      c.extra = {{"bias", Random(shape, 6)}, {"mask", RandomInts(shape, 0, 1, 7, kBool)}};
      ExpectSameAsCpu(c.Body(), c.Operands(dtype));
    }
  }
}

TEST_P(Cuda, AttentionKeepsExtremeBiasesApart) {
  constexpr double kLowest = std::numeric_limits<float>::lowest();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor bias = Floats({1, 1, 5, 2}, {kLowest, kLowest, kLowest, -kInfinity, -kInfinity, -kInfinity, kInfinity, 0,
                                            std::numeric_limits<double>::quiet_NaN(), 0});
  for (const char* guard : {"", ", nan_to_zero=1"}) {
    const Case c{.queries = 5, .keys = 2, .attributes = guard, .extra = {{"bias", bias}}};
    for (const DataType dtype : kRealTypeList) ExpectSameAsCpu(c.Body(), c.Operands(dtype));
  }
}

TEST_P(Cuda, AttentionCapsScoresAndAddsSinks) {
  for (const DataType dtype : kRealTypeList) {
    const Case c{.batch = 2,
                 .heads = 2,
                 .queries = 6,
                 .keys = 70,
                 .attributes = ", softcap=0.8",
                 .extra = {{"sink", Make(dtype, {2}, {4, -1})}, {"mask", Padding(70, {{0, 66}, {0, 0}})}}};
    ExpectSameAsCpu(c.Body(), c.Operands(dtype));
  }
}

}  // namespace
}  // namespace frit::test
