#include "ort_api/devices.h"

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/session_options.h"

namespace frit::ort {
namespace {

void AddHardware(OrtApi& api) {
  using Device = const OrtHardwareDevice*;
  Serve(api.GetNumHardwareDevices, [](const OrtEnv&, size_t& out) { out = 1; });
  Serve(api.GetHardwareDevices, [](const OrtEnv&, Device& first, size_t room) {
    Require(room > 0, "the array is too small; GetNumHardwareDevices gives the size");
    first = CpuDevice()->hardware;
  });
  api.HardwareDevice_Type = [](Device device) { return device->type; };
  api.HardwareDevice_Vendor = [](Device device) { return device->vendor.c_str(); };
  api.HardwareDevice_VendorId = [](Device device) { return device->vendor_id; };
  api.HardwareDevice_DeviceId = [](Device device) { return device->device_id; };
  api.HardwareDevice_Metadata = [](Device device) { return &device->metadata; };
}

void AddSelection(OrtApi& api) {
  // Every policy falls back on the CPU.
  Accept(api.SessionOptionsSetEpSelectionPolicy);
  Serve(api.SessionOptionsSetEpSelectionPolicyDelegate,
        [](OrtSessionOptions& options, EpSelectionDelegate select, void* state) {
          options.select_device = select;
          options.selection_state = state;
        });
  Serve(api.GetModelCompatibilityForEpDevices,
        [](const OrtEpDevice* const* devices, size_t count, const std::string&, OrtCompiledModelCompatibility& out) {
          Require(!Items(devices, count).empty(), "expected the devices that GetEpDevices gives");
          out = OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
        });
}

}  // namespace

const OrtEpDevice* CpuDevice() {
  static const OrtHardwareDevice processor = {.vendor = "unknown"};
  static const OrtEpDevice cpu = {
      .provider = "CPUExecutionProvider", .vendor = "Frit", .hardware = &processor, .memory = OrtMemoryInfo()};
  return &cpu;
}

void AskForDevice(const OrtSessionOptions& options, const Session& session) {
  if (options.select_device == nullptr) return;
  OrtKeyValuePairs model({{"producer_name", session.field(FRIT_PRODUCER_NAME)},
                          {"producer_version", session.field(FRIT_PRODUCER_VERSION)},
                          {"domain", session.field(FRIT_DOMAIN)}});
  for (const auto& property : session.properties()) model.entries.insert(property);
  model.Reindex();
  const OrtEpDevice* offered = CpuDevice();
  const OrtKeyValuePairs runtime;
  const OrtEpDevice* chosen = nullptr;
  size_t count = 0;
  Check(options.select_device(&offered, 1, &model, &runtime, &chosen, 1, &count, options.selection_state));
  if (count == 0) Refuse("the selection delegate did not select a device", ORT_FAIL);
}

void AddDevices(OrtApi& api) {
  AddHardware(api);
  AddSelection(api);
  using Device = const OrtEpDevice*;
  api.EpDevice_EpName = [](Device device) { return device->provider.c_str(); };
  api.EpDevice_EpVendor = [](Device device) { return device->vendor.c_str(); };
  api.EpDevice_EpMetadata = [](Device device) { return &device->metadata; };
  api.EpDevice_EpOptions = [](Device device) { return &device->options; };
  api.EpDevice_Device = [](Device device) { return device->hardware; };
  api.EpDevice_MemoryInfo = [](Device device, OrtDeviceMemoryType type) noexcept -> const OrtMemoryInfo* {
    const auto& memory = type == OrtDeviceMemoryType_DEFAULT ? device->memory : device->host_accessible_memory;
    return memory ? &*memory : nullptr;
  };
  Serve(api.CreateSharedAllocator, [](OrtEnv&, const OrtEpDevice& device, OrtDeviceMemoryType, OrtAllocatorType,
                                      const OrtKeyValuePairs* /*settings*/, OrtAllocator** out) {
    Require(&device == CpuDevice(), "Frit gives no access to a plugin's memory; pass tensors on the CPU");
    if (out != nullptr) *out = &AllocatorOf();
  });
  Accept(api.ReleaseSharedAllocator);
}

}  // namespace frit::ort
