#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "test/providers/cuda/stub/stub.h"

// What the stub's libraries share. Each of NVIDIA's functions starts with `const Call call(__func__);`.
namespace frit::test::stub {

// One call of the stub. Calls take turns, so all of its state is safe to use while one lives.
class Call {
 public:
  // A call is kLate when the work that it added runs; that is not counted again.
  enum Time : uint8_t { kNow, kLate };

  explicit Call(std::string_view function, Time time = kNow);

  std::string_view function() const { return function_; }
  // Whether the test wants this function to fail. That breaks no rule.
  bool fails() const { return machine().failing.contains(function_); }

  // Reports a broken rule, which fails the test, and returns `error`.
  template <class Error, class... Parts>
  Error Refuse(Error error, const Parts&... problem) const {
    Report(StrCat(problem...));
    return error;
  }
  void Report(std::string_view problem) const;

 private:
  std::unique_lock<std::recursive_mutex> turn_;
  std::string_view function_;
};

// Adds to LiveObjects.
void CountLive(std::string_view kind, int change);

// The objects behind one kind of handle. No address is used twice, so a stale handle is always found out.
// Make it as `auto& streams = *new Handles<Stream>("stream")`, since calls may come while the process exits.
template <class T>
class Handles {
 public:
  // Objects that Frit means never to destroy are `immortal`, and are no leak.
  explicit Handles(std::string_view kind, bool immortal = false) : kind_(kind), immortal_(immortal) {}

  template <class Handle>
  void Create(Handle* handle, T object) {
    std::optional<T>& slot = slots_.emplace_back(std::move(object));
    known_[&slot] = &slot;
    *handle = reinterpret_cast<Handle>(&slot);
    if (!immortal_) CountLive(kind_, 1);
  }

  // Both report a handle that was destroyed or never created, and return null or false.
  T* Find(const Call& call, const void* handle) const {
    const auto found = known_.find(handle);
    if (found == known_.end()) return call.Refuse(nullptr, "this is no ", kind_);
    return *found->second ? &**found->second : call.Refuse(nullptr, "the ", kind_, " has been destroyed");
  }
  bool Destroy(const Call& call, const void* handle) {
    if (Find(call, handle) == nullptr) return false;
    known_.at(handle)->reset();
    if (!immortal_) CountLive(kind_, -1);
    return true;
  }

 private:
  std::string_view kind_;
  bool immortal_;
  std::list<std::optional<T>> slots_;
  std::map<const void*, std::optional<T>*> known_;
};

// devices.cc

// The calling thread's. As in CUDA, a thread that has chosen none gets a context on GPU 0.
int CurrentGpu();
void ForgetContexts();

// memory.cc

struct Range {
  const void* start = nullptr;
  size_t bytes = 0;
};

bool Overlap(Range a, Range b);
// Reports a range that is misaligned, or not within one live allocation of device or pinned memory.
bool RequireReachable(const Call& call, std::string_view name, Range range, size_t alignment = 1);
// Whether the address is one that cudaMalloc or cudaHostAlloc has given out, even if it is free again.
bool WasAllocated(const void* address);
// Runs `work`. At all other times the host crashes if it touches device memory.
void WithDeviceMemory(absl::FunctionRef<void()> work);

// kernels.cc

// What the stub's NVRTC gives for a source. cudaLibraryLoadData reads the source back from it.
std::string CodeOf(std::string_view source, int capability);

// streams.cc

struct Work {
  std::function<Status()> run;  // A failure is reported.
  std::vector<Range> memory;    // Must be reachable now, and each time that the work runs.
  float milliseconds = 0;       // As events measure it.
  bool is_kernel = true;
  bool overlaps = false;  // A programmatic dependent launch.
};

// Adds work to a stream, or to the graph that it is capturing. The stream must be of the current GPU.
cudaError_t Enqueue(const Call& call, cudaStream_t stream, Work work);
// For a call that allocates, frees or waits. If the thread's capture mode forbids it now, that is reported, and the
// capture is spoiled.
cudaError_t RequireNoCapture(const Call& call);
// Runs all work of all streams.
void FinishAllWork();

}  // namespace frit::test::stub
