#pragma once

#include <onnxruntime_c_api.h>

#include <compare>
#include <string>

struct OrtMemoryInfo {
  // `device` is in Frit's terms.
  static OrtMemoryInfo Of(const std::string& device);

  // "cpu" or "cuda:N". Pinned memory is the host's.
  std::string device() const;
  bool is_host() const {
    return device_type == OrtMemoryInfoDeviceType_CPU || device_memory == OrtDeviceMemoryType_HOST_ACCESSIBLE;
  }

  auto operator<=>(const OrtMemoryInfo&) const = default;

  std::string name = "Cpu";
  OrtAllocatorType allocator = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device_type = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType device_memory = OrtDeviceMemoryType_DEFAULT;
  uint32_t vendor = 0;
};
