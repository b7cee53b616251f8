#include "providers/cuda/gpu/product_trial.h"

#include <algorithm>
#include <random>

namespace frit::cuda {
namespace {

// Short products are timed several at once, since the clock is coarse.
constexpr double kOperationsPerReplay = 2e10, kMostCalls = 16;
// Another order of summing changes few of the results once they are rounded to a half type.
constexpr int64_t kFewestResults = 4096;

// In each float type, numbers of either sign and at most 2 in size. The length is odd, so that rows differ.
// As float32, one in 16 lies halfway between two TF32 numbers, where the ways to round to TF32 part.
const std::vector<uint16_t>& Noise() {
  static const std::vector<uint16_t> noise = [] {
    constexpr uint16_t kHalfway = 0x1000;
    std::vector<uint16_t> words((1 << 19) + 1);
    std::ranges::generate(words, [random = std::mt19937()]() mutable {
      const uint32_t bits = random();
      return bits >> 28 == 0 ? kHalfway : (bits & 0x83ff) | 0x3c00;
    });
    return words;
  }();
  return noise;
}

int64_t BytesOf(int64_t count, DataType dtype) {
  return RoundUp(count * static_cast<int64_t>(ElementSize(dtype)), kWorkspaceAlignment);
}

}  // namespace

StatusOr<ProductTrial> ProductTrial::Create(const Device& device, const ProductCall& call, size_t workspace_bytes) {
  const auto span = [&](const MatrixLayout& matrix) {
    return (call.batch - 1) * matrix.batch_stride + matrix.rows * matrix.columns;
  };
  const Sizes sizes = {.dtype = call.dtype,
                       .result_dtype = call.result_dtype,
                       .a = span(call.a),
                       .b = span(call.b),
                       .c = call.has_c ? span(call.d) : 0,
                       .bias = call.has_bias ? call.d.rows : 0,
                       .d = span(call.d),
                       .operations = 2 * static_cast<double>(span(call.d)) * static_cast<double>(call.depth())};
  return Create(device, sizes, workspace_bytes);
}

StatusOr<ProductTrial> ProductTrial::Create(const Device& device, const Sizes& sizes, size_t workspace_bytes) {
  if (sizes.d < kFewestResults) return Unsupported("the product is too small to try out");
  const auto calls = static_cast<int64_t>(std::clamp(kOperationsPerReplay / sizes.operations, 1.0, kMostCalls));
  const int64_t a_bytes = BytesOf(sizes.a, sizes.dtype);
  // Each call has weights of its own, since a model does not find them in the cache either.
  const int64_t copies = std::clamp<int64_t>(TrialBench::EvictionBytes() / a_bytes, 1, calls);

  int64_t bytes = copies * a_bytes;
  const auto reserve = [&](int64_t size) { return std::exchange(bytes, bytes + size); };
  const int64_t b = reserve(BytesOf(sizes.b, sizes.dtype));
  const int64_t c = reserve(BytesOf(sizes.c, sizes.result_dtype));
  const int64_t bias = reserve(BytesOf(sizes.bias, sizes.result_dtype));
  const int64_t d = reserve(BytesOf(sizes.d, sizes.result_dtype));
  const int64_t workspace = reserve(static_cast<int64_t>(workspace_bytes));

  ProductTrial trial;
  FRIT_ASSIGN(trial.bench_, TrialBench::Reserve(device, bytes));
  trial.result_bytes_ = sizes.d * ElementSize(sizes.result_dtype);
  std::byte* memory = trial.bench_->memory();
  for (int64_t n = 0; n < calls; ++n) {
    trial.calls_.push_back({.a = memory + n % copies * a_bytes,
                            .b = memory + b,
                            .c = sizes.c > 0 ? memory + c : nullptr,
                            .bias = sizes.bias > 0 ? memory + bias : nullptr,
                            .d = memory + d,
                            .workspace = memory + workspace});
  }
  return trial;
}

StatusOr<std::string> ProductTrial::Result(Enqueue enqueue) {
  GpuQueue& queue = bench_->queue();
  std::byte* memory = bench_->memory();
  const size_t operand_bytes = static_cast<std::byte*>(calls_[0].d) - memory;
  size_t filled = std::min(operand_bytes, Noise().size() * sizeof(uint16_t));
  FRIT_TRY(queue.Copy(Noise().data(), memory, filled));
  for (; filled < operand_bytes; filled *= 2) {
    FRIT_TRY(queue.Copy(memory, memory + filled, std::min(filled, operand_bytes - filled)));
  }
  FRIT_TRY(enqueue(queue, calls_[0]));
  std::string result(result_bytes_, '\0');
  FRIT_TRY(queue.Copy(calls_[0].d, result.data(), result.size()));
  FRIT_TRY(queue.Wait());
  return result;
}

StatusOr<size_t> ProductTrial::Digest(Enqueue enqueue) {
  FRIT_ASSIGN(const std::string result, Result(enqueue));
  return std::hash<std::string>()(result);
}

StatusOr<float> ProductTrial::Time(Enqueue enqueue) {
  // The first call loads the kernel, which may not happen in a recording.
  FRIT_TRY(enqueue(bench_->queue(), calls_[0]));
  return bench_->Time([&] {
    for (const ProductOperands& operands : calls_) FRIT_TRY(enqueue(bench_->queue(), operands));
    return OkStatus();
  });
}

}  // namespace frit::cuda
