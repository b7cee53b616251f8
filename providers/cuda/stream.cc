#include "providers/cuda/stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "src/provider/overflow/check_overflow.h"

namespace frit::cuda {

StatusOr<std::unique_ptr<Stream>> DeviceStream::Create(const Device& device) {
  FRIT_ASSIGN(std::unique_ptr<Queue> queue, device.CreateQueue());
  FRIT_ASSIGN(Buffer pinned, device.AllocatePinned(kStagingBytes + sizeof(Fault)));
  return std::make_unique<DeviceStream>(std::move(queue), std::move(pinned), device.counters());
}

DeviceStream::DeviceStream(std::unique_ptr<Queue> queue, Buffer pinned, Counters& counters)
    : queue_(std::move(queue)),
      commands_(counters),
      pinned_(std::move(pinned)),
      staging_(static_cast<std::byte*>(pinned_.get())),
      fault_(new (staging_ + kStagingBytes) Fault()) {}

Status DeviceStream::Upload(const void* host, void* device, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kStagingBytes) {
    const size_t part = std::min(bytes - done, kStagingBytes);
    // Staging behind an earlier run's bytes would change the addresses, and so prevent a replay.
    if (staged_by_earlier_run_ || staged_ + part > kStagingBytes) FRIT_TRY(Synchronize());
    std::memcpy(staging_ + staged_, static_cast<const std::byte*>(host) + done, part);
    commands_.Copy(staging_ + staged_, static_cast<std::byte*>(device) + done, part);
    staged_ += RoundUp(static_cast<int64_t>(part), kAlignment);
  }
  return OkStatus();
}

// The queue's order lets a download overwrite what earlier uploads staged.
Status DeviceStream::Download(const void* device, void* host, size_t bytes) {
  if (bytes == 0) return Synchronize();
  for (size_t done = 0; done < bytes; done += kStagingBytes) {
    const size_t part = std::min(bytes - done, kStagingBytes);
    commands_.Copy(static_cast<const std::byte*>(device) + done, staging_, part);
    FRIT_TRY(Synchronize());
    std::memcpy(static_cast<std::byte*>(host) + done, staging_, part);
  }
  return OkStatus();
}

// Outside the list of commands, which so recurs whatever the application's addresses are.
Status DeviceStream::Copy(const void* source, void* target, size_t bytes) {
  FRIT_TRY(commands_.Submit(*queue_));
  return queue_->Copy(source, target, bytes);
}

Status DeviceStream::Precede(void* other) {
  staged_by_earlier_run_ = staged_ > 0;
  FRIT_TRY(commands_.Submit(*queue_));
  return queue_->Precede(other);
}

Status DeviceStream::Synchronize() {
  Status status = commands_.Submit(*queue_);
  status.Update(queue_->Wait());
  staged_ = 0;
  staged_by_earlier_run_ = false;
  const Fault fault = std::exchange(*fault_, {});
  FRIT_TRY(status);
  if (fault.overflowed != nullptr) return Overflow(fault.overflowed);
  FRIT_REQUIRE(!fault.is_length, "a sequence length is ", fault.index, ", but must be between 0 and ", fault.size);
  FRIT_REQUIRE(!fault.raised, "index ", fault.index, " is out of range for an axis of size ", fault.size);
  return OkStatus();
}

}  // namespace frit::cuda
