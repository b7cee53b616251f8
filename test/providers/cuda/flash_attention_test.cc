#include <limits>

#include "providers/cuda/kernels/attention_catalog.h"
#include "providers/cuda/kernels/flash_shapes.h"
#include "providers/cuda/operators/families.h"
#include "src/ops/attention.h"
#include "test/providers/cuda/harness/backends.h"
#include "test/providers/cuda/harness/emulator.h"

namespace frit::test {
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();
// TF32 has the mantissa of float16.
const double kTf32Tolerance = ToleranceOf(kFloat16);

std::string Attention(int64_t heads, int64_t size, std::string_view scale) {
  return StrCat("y = frit.Attention<heads=", heads, ", kv_heads=", heads, ", head_size=", size, ", value_size=", size,
                ", scale=", scale, ">(q, k, v)");
}

Inputs Operands(DataType dtype, int64_t heads, int64_t queries, int64_t keys, int64_t size) {
  return {{"q", Random({1, heads, queries, size}, 1, dtype)},
          {"k", Random({1, heads, keys, size}, 2, dtype)},
          {"v", Random({1, heads, keys, size}, 3, dtype)}};
}

SessionOptions WithTf32(SessionOptions options) {
  options.rewrites.allows_tf32 = [](const Node& /*node*/) { return true; };
  return options;
}

// Blocks of 128 queries are chosen only for problems that would keep the emulator long. So each instance is launched
// here, on one head, and held against the general kernel.
class OneHead {
 public:
  // Ends inside a warp's first or second group of queries, inside a tile of keys, and short of the padded size.
  OneHead(DataType dtype, const cuda::FlashShape& shape)
      : dtype_(dtype), queries_(shape.queries * 3 / 4 - 3), keys_(2 * shape.keys + 5), size_(shape.size - 8) {
    args = {.q = Rows(Random({queries_, size_}, 1, dtype)),
            .k = Rows(Random({keys_, size_}, 2, dtype)),
            .v = Rows(Random({keys_, size_}, 3, dtype)),
            .heads = 1,
            .heads_per_kv = 1,
            .queries = queries_,
            .keys = keys_,
            .head_size = size_,
            .value_size = size_,
            .band_low = -queries_,
            .band_high = keys_,
            .scale = 0.3F,
            .mask_value = kLowest,
            .ordinary_score_floor = AttentionProblem{.mask_value = kLowest}.OrdinaryScoreFloor(),
            .can_skip_hidden_keys = true};
  }

  // The first queries see no key, so the tiles that were skipped have to follow.
  void AddEveryRule() {
    args.bias = Rows(Random({queries_, keys_}, 4));
    args.mask = Rows(RandomInts({queries_, keys_}, 0, 1, 5, kBool));
    args.band_low = -40;
    args.band_high = -20;
    args.softcap = 2;
    args.inverse_softcap = 0.5F;
  }

  void ExpectSameAsGeneral(const cuda::KernelCode& flash, double tolerance) const {
    const int64_t items = CeilDiv(queries_, cuda::kGeneralQueries) * CeilDiv(size_, cuda::kGeneralValues);
    const Tensor expected = Run(cuda::GeneralAttentionKernel(cuda::ElementOf(dtype_)), items);
    EXPECT_TRUE(Close(Run(flash, 1), expected, tolerance, tolerance)) << Name(dtype_) << ToString(expected.shape());
  }

  cuda::AttentionArgs args;

 private:
  cuda::Heads<const void*> Rows(const Tensor& tensor) {
    operands_.push_back(tensor);
    return {.data = tensor.data<std::byte>(), .row = tensor.shape()[1], .column = 1};
  }

  Tensor Run(const cuda::KernelCode& kernel, int64_t items) const {
    Tensor output = Random({queries_, size_}, 6, dtype_);
    cuda::AttentionArgs launched = args;
    launched.output = {.data = output.mutable_data<std::byte>(), .row = size_, .column = 1};
    launched.items = items;
    const Status status = Emulate(kernel, items, &launched);
    EXPECT_TRUE(status.ok()) << status;
    return output;
  }

  DataType dtype_;
  int queries_, keys_, size_;
  std::vector<Tensor> operands_;
};

void ExpectRightInstances(DataType dtype, bool tf32, Span<const cuda::FlashShape> shapes) {
  for (int index = 0; index < std::ssize(shapes); ++index) {
    const auto kernel = cuda::FlashAttentionKernel(cuda::ElementOf(dtype), tf32, index);
    const double tolerance = tf32 ? kTf32Tolerance : ToleranceOf(dtype);
    OneHead head(dtype, shapes[index]);
    head.ExpectSameAsGeneral(kernel, tolerance);
    if (shapes[index].size > 64) continue;
    head.AddEveryRule();
    head.ExpectSameAsGeneral(kernel, tolerance);
  }
}

TEST(FlashInstances, Float16) { ExpectRightInstances(kFloat16, false, cuda::kHalfFlashShapes); }
TEST(FlashInstances, Float32) { ExpectRightInstances(kFloat32, false, cuda::kFloatFlashShapes); }
TEST(FlashInstances, Tf32) { ExpectRightInstances(kFloat32, true, cuda::kFloatFlashShapes); }

// A GPU runs every instance here.
TEST_P(Cuda, AttentionTakesEnoughHeadsToFillTheGpu) {
  if (GetParam() == Backend::kAwkward) GTEST_SKIP() << "misaligned operands do not reach the flash kernel";
  if (GetParam() == Backend::kEmulated)
    return ExpectSameAsCpu(Attention(128, 4, "0.3"), Operands(kFloat32, 128, 65, 3, 4));
  for (const int64_t heads : {2, 64}) {
    for (const int64_t size : {40, 64, 80, 128, 160, 256}) {
      const std::string body = Attention(heads, size, "0.1");
      for (const DataType dtype : kRealTypeList) ExpectSameAsCpu(body, Operands(dtype, heads, 150, 200, size));
      const Inputs inputs = Operands(kFloat32, heads, 150, 200, size);
      const std::string model = ModelOf(body, inputs);
      EXPECT_TRUE(Close(Outputs(model, inputs, WithTf32(Options()))[0], Outputs(model, inputs)[0], kTf32Tolerance,
                        kTf32Tolerance));
    }
  }
}

// With one key, the output is its value as the product saw it.
TEST_P(Cuda, AttentionRoundsToTheNearestTf32OnlyIfAllowed) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Inputs inputs = Operands(kFloat32, 1, 1, 1, 4);
  const Tensor exact = Floats({1, 1, 1, 4}, {1 + 0x1p-12, 1 + 0x3p-12, -1 - 0x3p-12, kInfinity});
  const Tensor rounded = Floats({1, 1, 1, 4}, {1, 1 + 0x1p-10, -1 - 0x1p-10, kInfinity});
  inputs["v"] = exact;
  const std::string model = ModelOf(Attention(1, 4, "0.3"), inputs);
  EXPECT_TRUE(Close(Outputs(model, inputs, Options())[0], exact, 1e-6, 1e-6));
  const bool has_vectors = GetParam() != Backend::kAwkward;
  EXPECT_TRUE(Close(Outputs(model, inputs, WithTf32(Options()))[0], has_vectors ? rounded : exact, 1e-6, 1e-6));
}

// These scales cannot be folded into the exponent: they reverse the order of the scores, or leave too few bits.
TEST_P(Cuda, AttentionTakesAnyScale) {
  for (const char* scale : {"-30.0", "0.0", "3e12"}) {
    for (const DataType dtype : {kFloat32, kFloat16}) {
      ExpectSameAsCpu(Attention(1, 8, scale), Operands(dtype, 1, 5, 130, 8));
    }
  }
}

}  // namespace
}  // namespace frit::test
