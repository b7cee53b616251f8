#pragma once

#include <memory>

#include "providers/cuda/commands.h"
#include "src/provider/provider.h"

namespace frit::cuda {

// One run's queue, with the pinned memory that its copies pass through and the Fault that its kernels may raise.
//
// Small copies are staged in one piece, as commands, so that they are part of a recorded graph. The rest are *streamed*
// through two chunks of pinned memory: the host fills or empties one while the device works on the other.
class DeviceStream final : public Stream {
 public:
  static constexpr size_t kStagingBytes = 4 << 20, kChunkBytes = 2 << 20;

  static StatusOr<std::unique_ptr<Stream>> Create(const Device& device);
  static DeviceStream& Of(const RunContext& run) { return static_cast<DeviceStream&>(*run.stream()); }

  DeviceStream(const Device& device, std::unique_ptr<Queue> queue, Buffer pinned);

  Status Upload(const void* host, void* device, size_t bytes) override;
  Status Download(const void* device, void* host, size_t bytes) override;
  Status Copy(const void* source, void* target, size_t bytes) override;
  Status Follow(void* other) override { return queue_->Follow(other); }
  Status Precede(void* other) override;
  Status Synchronize() override;

  Commands& commands() { return commands_; }
  Fault* fault() const { return fault_; }

 private:
  Status StartStreaming();
  // Chunks take turns, and each has the queue's mark of the same number.
  static int MarkOf(size_t chunk) { return static_cast<int>(chunk % Queue::kMarks); }
  std::byte* MemoryOf(size_t chunk) const {
    return static_cast<std::byte*>(chunks_.get()) + MarkOf(chunk) * kChunkBytes;
  }
  Status StreamUp(const std::byte* host, std::byte* device, size_t bytes);
  Status StreamDown(const std::byte* device, std::byte* host, size_t bytes);

  const Device& device_;
  std::unique_ptr<Queue> queue_;
  Commands commands_;
  Buffer pinned_;
  std::byte* staging_;
  Fault* fault_;       // Pinned too, so that reading it costs no copy.
  size_t staged_ = 0;  // The staging bytes that uploads may still be reading.
  bool staged_by_earlier_run_ = false;
  Buffer chunks_;  // Null until a copy is streamed.
  size_t chunks_sent_ = 0;
};

inline Commands& CommandsOf(const RunContext& run) { return DeviceStream::Of(run).commands(); }

// For the end of a step. A launch that fails is reported when the stream is next waited for.
template <class Args>
Status Launch(const RunContext& run, const KernelFor<Args>& kernel, int64_t items, const Args& args) {
  CommandsOf(run).Launch(kernel, items, args);
  return OkStatus();
}

}  // namespace frit::cuda
