#include "ort_api/memory_info.h"

#include "ort_api/entry.h"

using namespace frit::ort;

namespace {

constexpr uint32_t kNvidia = 0x10DE;

OrtMemoryInfo Named(const std::string& name, OrtAllocatorType allocator, int id, OrtMemType memory) {
  if (name == "Cpu") return {name, allocator, 0, memory};
  if (name != "Cuda" && name != "CudaPinned")
    Refuse("the memory '" + name + "' is not supported; expected Cpu, Cuda or CudaPinned");
  const auto kind = name == "Cuda" ? OrtDeviceMemoryType_DEFAULT : OrtDeviceMemoryType_HOST_ACCESSIBLE;
  return {name, allocator, id, memory, OrtMemoryInfoDeviceType_GPU, kind, kNvidia};
}

}  // namespace

OrtMemoryInfo OrtMemoryInfo::Of(const std::string& device) {
  if (device == "cpu") return {};
  return Named("Cuda", OrtDeviceAllocator, std::stoi(device.substr(device.find(':') + 1)), OrtMemTypeDefault);
}

std::string OrtMemoryInfo::device() const {
  if (is_host()) return "cpu";
  if (vendor != kNvidia) Refuse("Frit cannot reach the memory '" + name + "'", ORT_NOT_IMPLEMENTED);
  return "cuda:" + std::to_string(id);
}

void frit::ort::AddMemoryInfo(OrtApi& api) {
  using Info = const OrtMemoryInfo&;
  Serve(api.CreateMemoryInfo, [](const std::string& name, OrtAllocatorType allocator, int id, OrtMemType memory,
                                 OrtMemoryInfo*& out) { out = new OrtMemoryInfo(Named(name, allocator, id, memory)); });
  Serve(api.CreateCpuMemoryInfo, [](OrtAllocatorType allocator, OrtMemType memory, OrtMemoryInfo*& out) {
    out = new OrtMemoryInfo(Named("Cpu", allocator, 0, memory));
  });
  Serve(api.CreateMemoryInfo_V2,
        [](const std::string& name, OrtMemoryInfoDeviceType type, uint32_t vendor, int32_t id,
           OrtDeviceMemoryType memory, size_t /*alignment*/, OrtAllocatorType allocator, OrtMemoryInfo*& out) {
          out = new OrtMemoryInfo{name, allocator, id, OrtMemTypeDefault, type, memory, vendor};
        });
  ServeRelease(api.ReleaseMemoryInfo);

  Serve(api.CompareMemoryInfo, [](Info a, Info b, int& out) { out = a == b ? 0 : -1; });
  Serve(api.MemoryInfoGetName, [](Info info, const char*& out) { out = info.name.c_str(); });
  Serve(api.MemoryInfoGetId, [](Info info, int& out) { out = info.id; });
  Serve(api.MemoryInfoGetMemType, [](Info info, OrtMemType& out) { out = info.memory; });
  Serve(api.MemoryInfoGetType, [](Info info, OrtAllocatorType& out) { out = info.allocator; });
  api.MemoryInfoGetDeviceType = [](const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) {
    *out = info->device_type;
  };
  api.MemoryInfoGetDeviceMemType = [](const OrtMemoryInfo* info) noexcept { return info->device_memory; };
  api.MemoryInfoGetVendorId = [](const OrtMemoryInfo* info) noexcept { return info->vendor; };
}
