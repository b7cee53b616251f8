#include "providers/cuda/stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "src/provider/overflow/check_overflow.h"

namespace frit::cuda {

StatusOr<std::unique_ptr<Stream>> DeviceStream::Create(const Device& device) {
  FRIT_ASSIGN(std::unique_ptr<Queue> queue, device.CreateQueue());
  FRIT_ASSIGN(Buffer pinned, device.AllocatePinned(kStagingBytes + sizeof(Fault)));
  return std::make_unique<DeviceStream>(device, std::move(queue), std::move(pinned));
}

DeviceStream::DeviceStream(const Device& device, std::unique_ptr<Queue> queue, Buffer pinned)
    : device_(device),
      queue_(std::move(queue)),
      commands_(device.counters()),
      pinned_(std::move(pinned)),
      staging_(static_cast<std::byte*>(pinned_.get())),
      fault_(new (staging_ + kStagingBytes) Fault()) {}

Status DeviceStream::Upload(const void* host, void* device, size_t bytes) {
  if (bytes == 0) return OkStatus();
  // Staging behind an earlier run's bytes would change the addresses, and so prevent a replay.
  if (staged_by_earlier_run_ && bytes <= kStagingBytes) FRIT_TRY(Synchronize());
  if (staged_ + bytes > kStagingBytes) {
    return StreamUp(static_cast<const std::byte*>(host), static_cast<std::byte*>(device), bytes);
  }
  std::memcpy(staging_ + staged_, host, bytes);
  commands_.Copy(staging_ + staged_, device, bytes);
  staged_ += RoundUp(static_cast<int64_t>(bytes), kAlignment);
  return OkStatus();
}

// The queue's order lets a download overwrite what earlier uploads put in pinned memory.
Status DeviceStream::Download(const void* device, void* host, size_t bytes) {
  if (bytes == 0) return Synchronize();
  if (bytes > kStagingBytes) {
    Status streamed = StreamDown(static_cast<const std::byte*>(device), static_cast<std::byte*>(host), bytes);
    FRIT_TRY(Synchronize());
    return streamed;
  }
  commands_.Copy(device, staging_, bytes);
  FRIT_TRY(Synchronize());
  std::memcpy(host, staging_, bytes);
  return OkStatus();
}

Status DeviceStream::StartStreaming() {
  if (chunks_ == nullptr) {
    FRIT_ASSIGN(chunks_, device_.AllocatePinned(Queue::kMarks * kChunkBytes));
  }
  return commands_.Submit(*queue_);
}

// It leaves the last chunks in flight, so that a model's weights follow each other without a pause too.
Status DeviceStream::StreamUp(const std::byte* host, std::byte* device, size_t bytes) {
  FRIT_TRY(StartStreaming());
  for (size_t done = 0; done < bytes; done += kChunkBytes) {
    const size_t chunk = chunks_sent_++, part = std::min(bytes - done, kChunkBytes);
    FRIT_TRY(queue_->WaitForMark(MarkOf(chunk)));
    std::memcpy(MemoryOf(chunk), host + done, part);
    FRIT_TRY(queue_->Copy(MemoryOf(chunk), device + done, part));
    FRIT_TRY(queue_->Mark(MarkOf(chunk)));
  }
  return OkStatus();
}

Status DeviceStream::StreamDown(const std::byte* device, std::byte* host, size_t bytes) {
  FRIT_TRY(StartStreaming());
  const auto size_of = [&](size_t chunk) { return std::min(bytes - chunk * kChunkBytes, kChunkBytes); };
  const size_t count = CeilDiv(static_cast<int64_t>(bytes), kChunkBytes);
  for (size_t asked = 0, taken = 0; taken < count; ++taken) {
    for (; asked < std::min(count, taken + Queue::kMarks); ++asked) {
      FRIT_TRY(queue_->Copy(device + asked * kChunkBytes, MemoryOf(asked), size_of(asked)));
      FRIT_TRY(queue_->Mark(MarkOf(asked)));
    }
    FRIT_TRY(queue_->WaitForMark(MarkOf(taken)));
    std::memcpy(host + taken * kChunkBytes, MemoryOf(taken), size_of(taken));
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
