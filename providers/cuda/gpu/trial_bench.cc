#include "providers/cuda/gpu/trial_bench.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace frit::cuda {
namespace {

// In every byte, it makes a small normal number of each float type.
constexpr int kFillByte = 0x2c;

std::mutex turn;
thread_local TrialBench::Scope* current_scope = nullptr;

}  // namespace

TrialBench::Scope::Scope() : turn_(turn) { current_scope = this; }
TrialBench::Scope::~Scope() { current_scope = nullptr; }

size_t TrialBench::EvictionBytes() {
  int ordinal = 0, cache_bytes = 0;
  cudaGetDevice(&ordinal);
  cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, ordinal);
  return std::min(2 * static_cast<size_t>(cache_bytes), kMostBytes);
}

StatusOr<TrialBench*> TrialBench::Reserve(const Device& device, size_t bytes) {
  if (current_scope == nullptr) return absl::InternalError("a product is tuned outside Queue::Tune");
  if (bytes > kMostBytes) return absl::ResourceExhaustedError("the product is too large to try out");
  std::unique_ptr<TrialBench>& bench = current_scope->bench_;
  if (bench == nullptr) {
    auto made = std::make_unique<TrialBench>();
    FRIT_ASSIGN(made->queue_, device.CreateQueue());
    for (auto& event : made->events_) {
      FRIT_ASSIGN(event, CreateEvent(made->queue().ordinal(), cudaEventDefault));
    }
    bench = std::move(made);
  }
  bench->used_ = std::max(bytes, EvictionBytes());
  if (bench->used_ > bench->capacity_) {
    bench->memory_ = nullptr;
    bench->capacity_ = 0;
    // In powers of two, so that the first size usually serves the whole list.
    FRIT_ASSIGN(bench->memory_, device.Allocate(std::bit_ceil(bench->used_)));
    bench->capacity_ = std::bit_ceil(bench->used_);
  }
  return bench.get();
}

Status TrialBench::Fill() {
  return Check(cudaMemsetAsync(memory(), kFillByte, used_, queue().Stream()), "fill memory");
}

// As a graph, because a call takes the host longer than a small product takes the GPU.
StatusOr<float> TrialBench::Time(absl::FunctionRef<Status()> add_work) {
  FRIT_ASSIGN(const auto recording, queue().Record(add_work));
  for (int replay = 0; replay < kReplays; ++replay) {
    FRIT_TRY(Fill());
    FRIT_TRY(Check(cudaEventRecord(events_[2 * replay].get(), queue().Stream()), "start a clock"));
    FRIT_TRY(recording->Replay(queue()));
    FRIT_TRY(Check(cudaEventRecord(events_[2 * replay + 1].get(), queue().Stream()), "stop a clock"));
  }
  FRIT_TRY(queue().Wait());
  float shortest = HUGE_VALF;
  for (int replay = 0; replay < kReplays; ++replay) {
    float taken = 0;
    FRIT_TRY(
        Check(cudaEventElapsedTime(&taken, events_[2 * replay].get(), events_[2 * replay + 1].get()), "read a clock"));
    shortest = std::min(shortest, taken);
  }
  return shortest;
}

}  // namespace frit::cuda
