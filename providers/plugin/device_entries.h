#pragma once

#include <string>

#include "ort_api/memory_info.h"

struct OrtSyncStream {
  OrtSyncStreamImpl* impl = nullptr;
};

struct OrtDeviceEpIncompatibilityDetails {
  std::string notes;
};

namespace frit::plugin {

// The device of some memory is that memory's description, under another name.
inline const OrtMemoryDevice* DeviceOf(const OrtMemoryInfo& memory) {
  return reinterpret_cast<const OrtMemoryDevice*>(&memory);
}

inline bool AreOnOneDevice(const OrtMemoryInfo& a, const OrtMemoryInfo& b) {
  return a.device_type == b.device_type && a.device_memory == b.device_memory && a.vendor == b.vendor && a.id == b.id;
}

}  // namespace frit::plugin
