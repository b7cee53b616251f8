// The entries through which a plugin declares its devices, and asks about memories and streams.

#include "providers/plugin/device_entries.h"

#include "ort_api/devices.h"
#include "ort_api/entry.h"
#include "ort_api/operators/kernel_info.h"
#include "providers/plugin/entries.h"

namespace frit::plugin {
namespace {

using ort::Serve;
using Pairs = const OrtKeyValuePairs*;

void Copy(Pairs source, OrtKeyValuePairs& target) {
  if (source != nullptr) target.entries = source->entries;
  target.Reindex();
}

void AddDevices(OrtEpApi& ep) {
  Serve(ep.CreateEpDevice,
        [](OrtEpFactory& factory, const OrtHardwareDevice& hardware, Pairs metadata, Pairs options, OrtEpDevice*& out) {
          out = new OrtEpDevice{.provider = ort::Required(factory.GetName(&factory)),
                                .vendor = ort::Required(factory.GetVendor(&factory)),
                                .hardware = &hardware,
                                .factory = &factory};
          Copy(metadata, out->metadata);
          Copy(options, out->options);
        });
  ort::ServeRelease(ep.ReleaseEpDevice);
  Serve(ep.EpDevice_AddAllocatorInfo, [](OrtEpDevice& device, const OrtMemoryInfo& memory) {
    (memory.device_memory == OrtDeviceMemoryType_HOST_ACCESSIBLE ? device.host_accessible_memory
     : memory.allocator == OrtReadOnlyAllocator                  ? device.weight_memory
                                                                 : device.memory) = memory;
  });
  Serve(ep.CreateHardwareDevice, [](OrtHardwareDeviceType type, uint32_t vendor_id, uint32_t device_id,
                                    const std::string& vendor, Pairs metadata, OrtHardwareDevice*& out) {
    out = new OrtHardwareDevice{type, vendor, vendor_id, device_id};
    Copy(metadata, out->metadata);
  });
  ort::ServeRelease(ep.ReleaseHardwareDevice);
  Serve(ep.DeviceEpIncompatibilityDetails_SetDetails,
        [](OrtDeviceEpIncompatibilityDetails& details, uint32_t /*reasons*/, int32_t /*code*/, const char* notes) {
          details.notes = notes != nullptr ? notes : "";
        });
  Serve(ep.GetEnvConfigEntries, [](OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs; });
}

const OrtMemoryInfo& MemoryOf(const OrtMemoryDevice* device) { return *reinterpret_cast<const OrtMemoryInfo*>(device); }

void AddMemories(OrtEpApi& ep) {
  using Device = const OrtMemoryDevice*;
  ep.MemoryInfo_GetMemoryDevice = [](const OrtMemoryInfo* memory) noexcept { return DeviceOf(*memory); };
  ep.Value_GetMemoryDevice = [](const OrtValue* value) noexcept {
    return value != nullptr && value->tensor != nullptr ? DeviceOf(value->tensor->memory) : nullptr;
  };
  ep.MemoryDevice_AreEqual = [](Device a, Device b) noexcept {
    return a == b || (a != nullptr && b != nullptr && AreOnOneDevice(MemoryOf(a), MemoryOf(b)));
  };
  ep.MemoryDevice_GetDeviceType = [](Device device) noexcept { return MemoryOf(device).device_type; };
  ep.MemoryDevice_GetMemoryType = [](Device device) noexcept { return MemoryOf(device).device_memory; };
  ep.MemoryDevice_GetVendorId = [](Device device) noexcept { return MemoryOf(device).vendor; };
  ep.MemoryDevice_GetDeviceId = [](Device device) noexcept { return static_cast<uint32_t>(MemoryOf(device).id); };
}

}  // namespace

void AddDeviceEntries(OrtApi& api, OrtEpApi& ep) {
  AddDevices(ep);
  AddMemories(ep);
  api.SyncStream_GetHandle = [](OrtSyncStream* stream) noexcept { return stream->impl->GetHandle(stream->impl); };
  ep.SyncStream_GetImpl = [](const OrtSyncStream* stream) noexcept -> const OrtSyncStreamImpl* { return stream->impl; };
  // No stream here ever waits for another.
  ep.SyncStream_GetSyncId = [](const OrtSyncStream* /*stream*/) noexcept { return uint64_t{0}; };
  ep.GetSyncIdForLastWaitOnSyncStream = [](const OrtSyncStream*, const OrtSyncStream*) noexcept { return uint64_t{0}; };
  Serve(ep.KernelInfo_GetEp, [](const OrtKernelInfo& info, const OrtEp*& out) { out = info.ep; });
}

}  // namespace frit::plugin
