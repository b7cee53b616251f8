#include "ort_api/allocator.h"

#include <map>
#include <mutex>

#include "frit/frit.hpp"
#include "ort_api/entry.h"
#include "ort_api/environment.h"
#include "ort_api/key_value_pairs.h"
#include "ort_api/system/system.h"

// Frit plans its arenas itself.
struct OrtArenaCfg {};

namespace frit::ort {
namespace {

class Allocator : public OrtAllocator {
 public:
  explicit Allocator(const OrtMemoryInfo& memory) : OrtAllocator{.version = ORT_API_VERSION}, memory_(memory) {
    Alloc = Reserve = [](OrtAllocator* self, size_t bytes) -> void* {
      try {
        return bytes > 0 ? static_cast<Allocator*>(self)->Take(bytes) : nullptr;
      } catch (const std::exception&) {
        return nullptr;
      }
    };
    Free = [](OrtAllocator* self, void* block) { static_cast<Allocator*>(self)->GiveBack(block); };
    Info = [](const OrtAllocator* self) { return &static_cast<const Allocator*>(self)->memory_; };
  }

 private:
  static constexpr size_t kAlignment = 64;

  void* Take(size_t bytes) {
    if (memory_.is_host()) return AllocateAligned(bytes, kAlignment);
    const Value block = Value::Allocate(FRIT_UINT8, {static_cast<int64_t>(bytes)}, memory_.device());
    const std::scoped_lock lock(mutex_);
    return device_blocks_.emplace(const_cast<void*>(block.data()), block).first->first;
  }

  void GiveBack(void* block) {
    if (memory_.is_host()) return FreeAligned(block);
    const std::scoped_lock lock(mutex_);
    device_blocks_.erase(block);
  }

  OrtMemoryInfo memory_;
  std::mutex mutex_;
  std::map<void*, Value> device_blocks_;
};

// Memory is one whether or not an arena hands it out.
OrtMemoryInfo WithoutArena(OrtMemoryInfo memory) {
  memory.allocator = OrtDeviceAllocator;
  return memory;
}

void Register(OrtEnv& env, OrtAllocator& allocator) {
  const OrtMemoryInfo memory = WithoutArena(*Required(allocator.Info(&allocator)));
  const std::scoped_lock lock(EnvironmentMutex());
  env.allocators[memory] = &allocator;
}

// The application can fetch what it registers. Sessions keep to their own arenas.
void AddSharing(OrtApi& api) {
  using Memory = const OrtMemoryInfo&;
  using Texts = const char* const*;
  Serve(api.RegisterAllocator, [](OrtEnv& env, OrtAllocator& allocator) { Register(env, allocator); });
  Serve(api.CreateAndRegisterAllocator,
        [](OrtEnv& env, Memory memory, const OrtArenaCfg*) { Register(env, AllocatorOf(memory)); });
  Serve(api.CreateAndRegisterAllocatorV2, [](OrtEnv& env, const char* /*provider*/, Memory memory, const OrtArenaCfg*,
                                             Texts, Texts, size_t) { Register(env, AllocatorOf(memory)); });
  Serve(api.UnregisterAllocator, [](OrtEnv& env, Memory memory) {
    const std::scoped_lock lock(EnvironmentMutex());
    Require(env.allocators.erase(WithoutArena(memory)) > 0, "no allocator is registered for this memory");
  });
  Serve(api.GetSharedAllocator, [](OrtEnv& env, Memory memory, OrtAllocator*& out) {
    const std::scoped_lock lock(EnvironmentMutex());
    const auto found = env.allocators.find(WithoutArena(memory));
    out = found != env.allocators.end() ? found->second : memory.is_host() ? &AllocatorOf(memory) : nullptr;
  });
}

}  // namespace

OrtAllocator& AllocatorOf(const OrtMemoryInfo& memory) {
  static std::mutex mutex;
  static auto* const allocators = new std::map<OrtMemoryInfo, Allocator>;
  const std::scoped_lock lock(mutex);
  return allocators->try_emplace(memory, memory).first->second;
}

void* AllocateBytes(OrtAllocator& allocator, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* block = allocator.Alloc(&allocator, bytes);
  if (block == nullptr) Refuse("cannot allocate " + std::to_string(bytes) + " bytes", ORT_FAIL);
  return block;
}

Allocated<char> CopyText(OrtAllocator& allocator, std::string_view text) {
  Allocated<char> copy = Allocate<char>(allocator, text.size() + 1);
  copy.get()[text.copy(copy.get(), text.size())] = '\0';
  return copy;
}

void AddAllocators(OrtApi& api) {
  AddSharing(api);
  Serve(api.GetAllocatorWithDefaultOptions, [](OrtAllocator*& out) { out = &AllocatorOf(); });
  Serve(api.CreateAllocator, [](const OrtSession* /*session*/, const OrtMemoryInfo& memory, OrtAllocator*& out) {
    Options().AddProvider(memory.device());  // Fails if the device is not there.
    out = &AllocatorOf(memory);
  });
  api.ReleaseAllocator = [](OrtAllocator* /*allocator*/) {};

  Serve(api.AllocatorAlloc,
        [](OrtAllocator& allocator, size_t bytes, void*& out) { out = AllocateBytes(allocator, bytes); });
  Serve(api.AllocatorFree, [](OrtAllocator& allocator, void* block) { allocator.Free(&allocator, block); });
  Serve(api.AllocatorGetInfo,
        [](const OrtAllocator& allocator, const OrtMemoryInfo*& out) { out = allocator.Info(&allocator); });
  Serve(api.AllocatorGetStats, [](const OrtAllocator& allocator, OrtKeyValuePairs*& out) {
    constexpr uint32_t kFirstVersionWithStats = 23;
    if (allocator.version >= kFirstVersionWithStats && allocator.GetStats != nullptr)
      return Check(allocator.GetStats(&allocator, &out));
    out = new OrtKeyValuePairs;
  });

  Serve(api.CreateArenaCfg, [](size_t, int, int, int, OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  Serve(api.CreateArenaCfgV2,
        [](const char* const*, const size_t*, size_t, OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  ServeRelease(api.ReleaseArenaCfg);
}

}  // namespace frit::ort
