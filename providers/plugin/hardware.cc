#include "providers/plugin/hardware.h"

#include <deque>
#include <filesystem>
#include <fstream>
#include <set>

namespace frit::plugin {
namespace {

namespace fs = std::filesystem;

struct Vendor {
  uint32_t pci_id;
  std::string_view name;
  std::string_view cpuinfo;  // Ends the line of /proc/cpuinfo that names the maker.
};

constexpr Vendor kVendors[] = {
    {0x8086, "Intel", "GenuineIntel"}, {0x1022, "AMD", "AuthenticAMD"}, {0x1002, "AMD"},
    {0x10DE, "NVIDIA", "0x4e"},        {0x13B5, "Arm", "0x41"},         {0x5143, "Qualcomm", "0x51"}};

void FindProcessor(OrtHardwareDevice& processor) {
  std::ifstream file("/proc/cpuinfo");
  std::string line;
  while (std::getline(file, line) && !line.starts_with("vendor_id") && !line.starts_with("CPU implementer")) continue;
  for (const Vendor& vendor : kVendors) {
    if (vendor.cpuinfo.empty() || !line.ends_with(vendor.cpuinfo)) continue;
    processor.vendor = vendor.name;
    processor.vendor_id = vendor.pci_id;
  }
}

uint32_t ReadHex(const fs::path& path) {
  uint32_t number = 0;
  std::ifstream(path) >> std::hex >> number;
  return number;
}

void AddPciDevices(std::deque<OrtHardwareDevice>& devices) {
  constexpr uint32_t kDisplay = 0x03, kAccelerator = 0x12;
  std::error_code missing;
  const fs::directory_iterator bus("/sys/bus/pci/devices", missing);
  for (const fs::path& folder : std::set<fs::path>(begin(bus), end(bus))) {
    const uint32_t kind = ReadHex(folder / "class") >> 16;
    if (kind != kDisplay && kind != kAccelerator && !fs::exists(folder / "accel", missing)) continue;
    OrtHardwareDevice& device = devices.emplace_back();
    device.type = kind == kDisplay ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_NPU;
    device.vendor_id = ReadHex(folder / "vendor");
    device.device_id = ReadHex(folder / "device");
    const Vendor* vendor = std::ranges::find(kVendors, device.vendor_id, &Vendor::pci_id);
    if (vendor != std::end(kVendors)) device.vendor = vendor->name;
    device.metadata.entries["pci_bus_id"] = folder.filename();
    device.metadata.Reindex();
  }
}

}  // namespace

const std::vector<const OrtHardwareDevice*>& Hardware() {
  // Never destroyed, as plugins keep the addresses.
  static auto* const devices = new std::deque<OrtHardwareDevice>(1);
  static const auto* const list = [] {
    FindProcessor(devices->front());
    AddPciDevices(*devices);
    auto* addresses = new std::vector<const OrtHardwareDevice*>;
    for (const OrtHardwareDevice& device : *devices) addresses->push_back(&device);
    return addresses;
  }();
  return *list;
}

std::string TypeName(const OrtHardwareDevice& device) {
  return device.type == OrtHardwareDeviceType_CPU ? "cpu" : device.type == OrtHardwareDeviceType_GPU ? "gpu" : "npu";
}

}  // namespace frit::plugin
