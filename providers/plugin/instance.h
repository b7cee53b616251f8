#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "ort_api/devices.h"
#include "ort_api/environment.h"
#include "ort_api/value.h"
#include "providers/plugin/catalog.h"
#include "providers/plugin/device_entries.h"

namespace frit::plugin {

// A plugin's provider object for one model, with its allocators and its stream. Whatever it allocates must go first.
class Instance {
 public:
  Instance(const Choice& choice, const ImportedModel& model);
  Instance(const Instance&) = delete;
  ~Instance();

  OrtEp& ep() const { return *ep_; }
  const std::string& name() const { return device_.provider; }
  const OrtLogger& logger() const { return logger_; }
  const ort::Settings& config() const { return config_; }
  // Null for a plugin that only compiles.
  const OrtKernelRegistry* registry() const { return registry_; }
  // To be held for every call into the plugin but those of a run.
  std::unique_lock<std::recursive_mutex> Lock() const;

  // Whether the host cannot read the memory that the plugin computes in.
  bool has_own_memory() const { return allocator_ != nullptr; }
  OrtAllocator* device_allocator() const { return allocator_.get(); }
  OrtAllocator& AllocatorFor(const OrtMemoryInfo& memory);
  // Null unless the plugin queues its work.
  OrtSyncStream* stream() { return stream_impl_ != nullptr ? &stream_ : nullptr; }

  // These are charged to the session. A copy is complete on return.
  OrtValue AllocateOnDevice(frit_dtype dtype, std::span<const int64_t> shape, bool is_weight = false);
  OrtValue Upload(const OrtValue& value, bool is_weight = false);
  OrtValue Download(const OrtValue& value);

  // Tells the plugin where a run starts and ends, and waits for its work, after a failure too.
  void Run(const std::function<void()>& work);

 private:
  template <class T>
  using Owned = std::unique_ptr<T, std::function<void(T*)>>;

  void Start(const Choice& choice);
  void Stop();
  Owned<OrtAllocator> CreateAllocator(const OrtMemoryInfo& memory);
  void CreateStream();
  void Transfer(const OrtValue& source, OrtValue& target);
  void Wait();

  Library& library_;
  const OrtEpDevice& device_;
  OrtEpFactory& factory_;
  ort::Settings config_;
  OrtLogger logger_;
  Owned<OrtEp> ep_;
  const OrtKernelRegistry* registry_ = nullptr;
  bool is_concurrent_ = true;
  Owned<OrtAllocator> allocator_, weight_allocator_, pinned_allocator_;
  std::once_flag pinned_once_;
  Owned<OrtDataTransferImpl> transfer_;
  Owned<OrtSyncStreamImpl> stream_impl_;
  OrtSyncStream stream_;
};

}  // namespace frit::plugin
