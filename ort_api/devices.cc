#include "ort_api/devices.h"

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/session_options.h"

// ONNX Runtime lists the devices of its CPU provider and of plugins. CUDA is appended by name.
struct OrtHardwareDevice {};
struct OrtEpDevice {};

namespace frit::ort {
namespace {

constexpr OrtHardwareDevice kProcessor;
constexpr OrtEpDevice kCpu;
constexpr const OrtEpDevice* kDevices[] = {&kCpu};

const OrtKeyValuePairs* NoPairs() {
  static const OrtKeyValuePairs none;
  return &none;
}

void RequireCpu(const OrtEpDevice* const* devices, size_t count) {
  Require(std::ranges::equal(Items(devices, count), kDevices), "expected the device that GetEpDevices gives");
}

void AddHardware(OrtApi& api) {
  using Device = const OrtHardwareDevice*;
  Serve(api.GetNumHardwareDevices, [](const OrtEnv&, size_t& out) { out = 1; });
  Serve(api.GetHardwareDevices, [](const OrtEnv&, Device& first, size_t room) {
    Require(room > 0, "the array is too small; GetNumHardwareDevices gives the size");
    first = &kProcessor;
  });
  api.HardwareDevice_Type = [](Device) { return OrtHardwareDeviceType_CPU; };
  api.HardwareDevice_Vendor = [](Device) { return "unknown"; };
  api.HardwareDevice_VendorId = api.HardwareDevice_DeviceId = [](Device) { return uint32_t{0}; };
  api.HardwareDevice_Metadata = [](Device) { return NoPairs(); };
}

void AddSelection(OrtApi& api) {
  Serve(api.SessionOptionsAppendExecutionProvider_V2,
        [](OrtSessionOptions&, OrtEnv&, const OrtEpDevice* const* devices, size_t count, const char* const* /*keys*/,
           const char* const* /*values*/, size_t) { RequireCpu(devices, count); });
  // Every policy falls back on the CPU.
  Accept(api.SessionOptionsSetEpSelectionPolicy);
  Serve(api.SessionOptionsSetEpSelectionPolicyDelegate,
        [](OrtSessionOptions& options, EpSelectionDelegate select, void* state) {
          options.select_device = select;
          options.selection_state = state;
        });
  Serve(api.GetModelCompatibilityForEpDevices,
        [](const OrtEpDevice* const* devices, size_t count, const std::string&, OrtCompiledModelCompatibility& out) {
          RequireCpu(devices, count);
          out = OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
        });
}

}  // namespace

const OrtEpDevice* CpuDevice() { return &kCpu; }

void AskForDevice(const OrtSessionOptions& options, const Session& session) {
  if (options.select_device == nullptr) return;
  OrtKeyValuePairs model({{"producer_name", session.field(FRIT_PRODUCER_NAME)},
                          {"producer_version", session.field(FRIT_PRODUCER_VERSION)},
                          {"domain", session.field(FRIT_DOMAIN)}});
  for (const auto& property : session.properties()) model.entries.insert(property);
  model.Reindex();
  const OrtEpDevice* offered = &kCpu;
  const OrtEpDevice* chosen = nullptr;
  size_t count = 0;
  Check(options.select_device(&offered, 1, &model, NoPairs(), &chosen, 1, &count, options.selection_state));
  if (count == 0) Refuse("the selection delegate did not select a device", ORT_FAIL);
}

void AddDevices(OrtApi& api) {
  AddHardware(api);
  AddSelection(api);
  using Device = const OrtEpDevice*;
  Serve(api.GetEpDevices, [](const OrtEnv&, const Device*& devices, size_t& count) {
    devices = kDevices;
    count = std::size(kDevices);
  });
  api.EpDevice_EpName = [](Device) { return "CPUExecutionProvider"; };
  api.EpDevice_EpVendor = [](Device) { return "Frit"; };
  api.EpDevice_EpMetadata = api.EpDevice_EpOptions = [](Device) { return NoPairs(); };
  api.EpDevice_Device = [](Device) { return &kProcessor; };
  api.EpDevice_MemoryInfo = [](Device, OrtDeviceMemoryType memory) noexcept {
    return memory == OrtDeviceMemoryType_DEFAULT ? AllocatorOf().Info(&AllocatorOf()) : nullptr;
  };
  Serve(api.CreateSharedAllocator, [](OrtEnv&, const OrtEpDevice&, OrtDeviceMemoryType, OrtAllocatorType,
                                      const OrtKeyValuePairs* /*settings*/, OrtAllocator** out) {
    if (out != nullptr) *out = &AllocatorOf();
  });
  Accept(api.ReleaseSharedAllocator);
}

}  // namespace frit::ort
