#pragma once

#include <onnxruntime_c_api.h>

#include <optional>
#include <string>

#include "frit/frit.hpp"
#include "ort_api/key_value_pairs.h"
#include "ort_api/memory_info.h"

struct OrtHardwareDevice {
  OrtHardwareDeviceType type = OrtHardwareDeviceType_CPU;
  std::string vendor;
  uint32_t vendor_id = 0, device_id = 0;
  OrtKeyValuePairs metadata;
};

// A provider on one piece of hardware.
struct OrtEpDevice {
  std::string provider, vendor;
  const OrtHardwareDevice* hardware = nullptr;
  OrtKeyValuePairs metadata, options;
  // As Frit's options take it, for a device that an application has listed.
  std::string name;
  // For a device that a plugin has made.
  OrtEpFactory* factory = nullptr;
  std::optional<OrtMemoryInfo> memory, host_accessible_memory, weight_memory;
};

namespace frit::ort {

const OrtEpDevice* CpuDevice();

// Offers the CPU to the application's delegate, if it has set one. Fails if that does, or takes none.
void AskForDevice(const OrtSessionOptions& options, const Session& session);

}  // namespace frit::ort
