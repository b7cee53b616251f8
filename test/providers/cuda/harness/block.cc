#include "test/providers/cuda/harness/block.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <utility>

#include "test/providers/cuda/harness/fibre.h"

namespace frit::test {
namespace {

using cuda::kVectorBytes;
using cuda::kWarpSize;

constexpr int kMaxThreads = 1024;
constexpr int kPoison = 0xff;  // NaN in every float type.
// What every card from sm_80 on can give to a block.
constexpr int kMaxSharedBytes = 99 << 10;

thread_local Block* current = nullptr;

Fibre& FibreOf(int thread) {
  thread_local std::deque<Fibre> fibres;
  if (thread >= fibres.size()) fibres.resize(thread + 1);
  return fibres[thread];
}

// Never the order of the indices, unless there is no other.
std::vector<int64_t> ShuffledBlocks(int64_t count) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::minstd_rand(count));
  if (std::ranges::is_sorted(order)) std::ranges::reverse(order);
  return order;
}

}  // namespace

Block& Block::Current() { return *current; }

Block::Block(const cuda::KernelCode& kernel, int64_t count, const void* args)
    : kernel_(kernel),
      args_(args),
      count_(count),
      threads_(kernel.threads),
      shared_(2 * kernel.shared_bytes / kVectorBytes + 1),  // The second half must stay untouched.
      offers_(2 * kernel.threads / kWarpSize) {}

void Block::Start() {
  Block& block = Current();
  (*static_cast<const HostEntry*>(block.kernel_.entry))(block.args_);
  block.Require(block.threads_[block.running_].copies.empty(), "a thread ends with a copy in flight");
  block.Pause(State::kDone);
}

Status Block::Run(int64_t index) {
  current = this;
  index_ = index;
  auto* shared = reinterpret_cast<uint8_t*>(shared_.data());
  const size_t shared_bytes = shared_.size() * kVectorBytes;
  std::memset(shared, kPoison, shared_bytes);
  for (int thread = 0; thread < kernel_.threads; ++thread) {
    threads_[thread].state = State::kReady;
    FibreOf(thread).Restart(Start);
  }

  const int warps = kernel_.threads / kWarpSize;
  while (true) {
    for (int position = 0; position < warps; ++position) FRIT_TRY(RunWarp(InOrder(position, warps)));
    const int waiting = CountIn(State::kAtBlockBarrier, 0, kernel_.threads);
    if (waiting == 0) break;
    FRIT_REQUIRE(waiting == kernel_.threads, "only ", waiting, " threads reach a barrier of the block");
    outcome_ = std::exchange(votes_, false);
    for (Thread& thread : threads_) thread.state = State::kReady;
  }
  FRIT_REQUIRE(std::all_of(shared + kernel_.shared_bytes, shared + shared_bytes, [](int b) { return b == kPoison; }),
               "a write lands beyond shared memory");
  return OkStatus();
}

Status Block::RunWarp(int warp) {
  const int first = warp * kWarpSize;
  while (true) {
    for (int position = 0; position < kWarpSize; ++position) {
      running_ = first + InOrder(position, kWarpSize);
      FibreOf(running_).Resume();
      FRIT_TRY(status_);
    }
    const int waiting = CountIn(State::kAtWarpBarrier, first, kWarpSize);
    if (waiting == 0) return OkStatus();
    FRIT_REQUIRE(waiting == kWarpSize, "only ", waiting, " lanes reach an instruction of the whole warp");
  }
}

int Block::CountIn(State state, int first, int count) const {
  const auto begin = threads_.begin() + first;
  return static_cast<int>(std::count_if(begin, begin + count, [&](const Thread& f) { return f.state == state; }));
}

void Block::Pause(State state) {
  threads_[running_].state = state;
  Fibre::Yield();
}

const Block::Offers& Block::MeetWarp(const Offer& offer) {
  Offers& offers = offers_[running_ / kWarpSize * 2 + threads_[running_].meetings++ % 2];
  offers[lane()] = offer;
  Pause(State::kAtWarpBarrier);
  return offers;
}

bool Block::MeetBlock(bool vote) {
  votes_ |= vote;
  Pause(State::kAtBlockBarrier);
  return outcome_;
}

void Block::StartCopy(void* target, const void* source) {
  std::memset(target, kPoison, kVectorBytes);
  threads_[running_].copies.emplace_back(target, source);
}

void Block::FinishCopies() {
  constexpr cuda::Vector kZeros = {};
  auto& copies = threads_[running_].copies;
  for (const auto& [target, source] : copies) std::memcpy(target, source != nullptr ? source : &kZeros, kVectorBytes);
  copies.clear();
}

void Block::Require(bool condition, std::string_view problem) {
  if (condition) return;
  status_ = Invalid(problem, " (block ", index_, ", thread ", running_, ")");
  Pause(State::kDone);
}

void Block::RequireSharedVector(const void* address) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(shared_.data());
  Require(offset < kernel_.shared_bytes, "an address is outside shared memory");
  Require(offset % kVectorBytes == 0, "a vector in shared memory is misaligned");
}

Status Emulate(const cuda::KernelCode& kernel, int64_t blocks, const void* args) {
  FRIT_REQUIRE(blocks > 0 && kernel.threads > 0 && kernel.threads % kWarpSize == 0 && kernel.threads <= kMaxThreads &&
                   kernel.shared_bytes <= kMaxSharedBytes,
               "no GPU launches ", blocks, " blocks of ", kernel.threads, " threads and ", kernel.shared_bytes,
               " bytes");
  Block block(kernel, blocks, args);
  for (const int64_t index : ShuffledBlocks(blocks)) FRIT_TRY(block.Run(index));
  return OkStatus();
}

}  // namespace frit::test
