#include "providers/cuda/gpu/product_trial.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace frit::cuda {
namespace {

// Filling the least amount pushes the weights out of the cache, which is where a model finds them.
constexpr int64_t kLeastBytes = 128 << 20, kMostBytes = 512 << 20;
// Short products are timed several at once, since the clock is coarse.
constexpr double kOperationsPerReplay = 2e10, kMostCalls = 16;
constexpr int kReplays = 4;
// In every byte, it makes a small normal number of each float type.
constexpr int kFillByte = 0x2c;
// Another order of summing changes few of the results once they are rounded to a half type.
constexpr int64_t kFewestResults = 4096;

// In each float type, numbers of either sign and at most 2 in size. The length is odd, so that rows differ.
const std::vector<uint16_t>& Noise() {
  static const std::vector<uint16_t> noise = [] {
    std::vector<uint16_t> words((1 << 19) + 1);
    std::ranges::generate(words, [random = std::mt19937()]() mutable { return (random() & 0x83ff) | 0x3c00; });
    return words;
  }();
  return noise;
}

int64_t BytesOf(const MatrixLayout& matrix, int64_t batch, DataType dtype) {
  const int64_t count = (batch - 1) * matrix.batch_stride + matrix.rows * matrix.columns;
  return RoundUp(count * static_cast<int64_t>(ElementSize(dtype)), kWorkspaceAlignment);
}

}  // namespace

StatusOr<ProductTrial> ProductTrial::Create(const Device& device, const ProductCall& call, size_t workspace_bytes) {
  const double operations =
      2 * static_cast<double>(call.batch * call.d.rows * call.d.columns) * static_cast<double>(call.depth());
  const auto calls = static_cast<int64_t>(std::clamp(kOperationsPerReplay / operations, 1.0, kMostCalls));
  const int64_t a_bytes = BytesOf(call.a, call.batch, call.dtype);
  const int64_t d_bytes = BytesOf(call.d, call.batch, call.result_dtype);
  const int64_t copies = std::clamp<int64_t>(kLeastBytes / a_bytes, 1, calls);

  int64_t bytes = copies * a_bytes;
  const auto reserve = [&](int64_t size) { return std::exchange(bytes, bytes + size); };
  const int64_t b = reserve(BytesOf(call.b, call.batch, call.dtype));
  const int64_t c = reserve(call.has_c ? d_bytes : 0);
  const int64_t bias = reserve(BytesOf({.rows = call.d.rows, .columns = 1}, 1, call.result_dtype));
  const int64_t d = reserve(d_bytes);
  const int64_t workspace = reserve(static_cast<int64_t>(workspace_bytes));
  const int64_t results = call.batch * call.d.rows * call.d.columns;
  if (results < kFewestResults) return Unsupported("the product is too small to try out");
  if (bytes > kMostBytes) return absl::ResourceExhaustedError("the product is too large to try out");

  static std::mutex turn;
  ProductTrial trial;
  trial.turn_ = std::unique_lock(turn);
  trial.bytes_ = std::max(bytes, kLeastBytes);
  trial.result_bytes_ = results * ElementSize(call.result_dtype);
  FRIT_ASSIGN(trial.memory_, device.Allocate(trial.bytes_));
  FRIT_ASSIGN(trial.queue_, device.CreateQueue());
  FRIT_ASSIGN(trial.start_, CreateEvent(trial.ordinal(), cudaEventDefault));
  FRIT_ASSIGN(trial.end_, CreateEvent(trial.ordinal(), cudaEventDefault));
  auto* memory = static_cast<std::byte*>(trial.memory_.get());
  for (int64_t n = 0; n < calls; ++n) {
    trial.calls_.push_back({.a = memory + n % copies * a_bytes,
                            .b = memory + b,
                            .c = call.has_c ? memory + c : nullptr,
                            .bias = call.has_bias ? memory + bias : nullptr,
                            .d = memory + d,
                            .workspace = memory + workspace});
  }
  return trial;
}

Status ProductTrial::Fill() {
  return Check(cudaMemsetAsync(memory_.get(), kFillByte, bytes_, queue().Stream()), "fill memory");
}

StatusOr<size_t> ProductTrial::Digest(Enqueue enqueue) {
  auto* memory = static_cast<std::byte*>(memory_.get());
  const size_t operand_bytes = static_cast<std::byte*>(calls_[0].d) - memory;
  size_t filled = std::min(operand_bytes, Noise().size() * sizeof(uint16_t));
  FRIT_TRY(queue().Copy(Noise().data(), memory, filled));
  for (; filled < operand_bytes; filled *= 2) {
    FRIT_TRY(queue().Copy(memory, memory + filled, std::min(filled, operand_bytes - filled)));
  }
  FRIT_TRY(enqueue(queue(), calls_[0]));
  std::string result(result_bytes_, '\0');
  FRIT_TRY(queue().Copy(calls_[0].d, result.data(), result.size()));
  FRIT_TRY(queue().Wait());
  return std::hash<std::string>()(result);
}

// As a graph, because a call takes the host longer than a small product takes the GPU.
StatusOr<float> ProductTrial::Time(Enqueue enqueue) {
  // The first call loads the kernel, which may not happen in a recording.
  FRIT_TRY(Fill());
  FRIT_TRY(enqueue(queue(), calls_[0]));
  FRIT_ASSIGN(const auto recording, queue().Record([&] {
    for (const ProductOperands& operands : calls_) FRIT_TRY(enqueue(queue(), operands));
    return OkStatus();
  }));
  float shortest = HUGE_VALF;
  for (int replay = 0; replay < kReplays; ++replay) {
    FRIT_TRY(Fill());
    FRIT_TRY(Check(cudaEventRecord(start_.get(), queue().Stream()), "start a clock"));
    FRIT_TRY(recording->Replay(queue()));
    FRIT_TRY(Check(cudaEventRecord(end_.get(), queue().Stream()), "stop a clock"));
    FRIT_TRY(queue().Wait());
    float taken = 0;
    FRIT_TRY(Check(cudaEventElapsedTime(&taken, start_.get(), end_.get()), "read a clock"));
    shortest = std::min(shortest, taken);
  }
  return shortest;
}

}  // namespace frit::cuda
