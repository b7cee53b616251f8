// How an application registers plugins and chooses their devices. Frit hosts them; this only passes the names on.

#include <deque>
#include <nlohmann/json.hpp>

#include "ort_api/devices.h"
#include "ort_api/entry.h"
#include "ort_api/session_options.h"

namespace frit::ort {
namespace {

// Nothing is freed, as the application may go on using a list that it has been given.
struct Registered {
  std::mutex mutex;
  std::deque<OrtHardwareDevice> hardware;
  std::deque<OrtEpDevice> devices;
  std::multimap<std::string, const OrtEpDevice*> by_library;
  // ONNX Runtime lists the devices of its CPU provider and of plugins. CUDA is appended by name.
  std::deque<std::vector<const OrtEpDevice*>> lists = {{CpuDevice()}};
};

Registered& TheRegistered() {
  static auto* const registered = new Registered;
  return *registered;
}

void Fill(OrtKeyValuePairs& pairs, const nlohmann::json& object) {
  for (const auto& [key, value] : object.items()) pairs.entries[key] = value;
  pairs.Reindex();
}

const OrtEpDevice* Keep(Registered& registered, const nlohmann::json& listed) {
  OrtHardwareDevice& hardware = registered.hardware.emplace_back();
  hardware.type = listed["type"] == "cpu"   ? OrtHardwareDeviceType_CPU
                  : listed["type"] == "gpu" ? OrtHardwareDeviceType_GPU
                                            : OrtHardwareDeviceType_NPU;
  hardware.vendor = listed["hardware_vendor"];
  hardware.vendor_id = listed["vendor_id"];
  hardware.device_id = listed["device_id"];
  Fill(hardware.metadata, listed["hardware_metadata"]);
  OrtEpDevice& device = registered.devices.emplace_back();
  device.name = listed["name"];
  device.provider = listed["provider"];
  device.vendor = listed["vendor"];
  device.hardware = &hardware;
  Fill(device.metadata, listed["metadata"]);
  Fill(device.options, listed["options"]);
  return &device;
}

void Register(const std::string& name, const std::string& path) {
  Registered& registered = TheRegistered();
  const std::scoped_lock lock(registered.mutex);
  RegisterPlugin(name, path);
  const nlohmann::json listing = nlohmann::json::parse(DescribeProvider(name));
  std::vector<const OrtEpDevice*>& list = registered.lists.emplace_back(registered.lists.back());
  for (const nlohmann::json& device : listing["devices"])
    registered.by_library.emplace(name, list.emplace_back(Keep(registered, device)));
}

void Unregister(const std::string& name) {
  Registered& registered = TheRegistered();
  const std::scoped_lock lock(registered.mutex);
  UnregisterPlugin(name);
  std::vector<const OrtEpDevice*>& list = registered.lists.emplace_back(registered.lists.back());
  while (const auto entry = registered.by_library.extract(name)) std::erase(list, entry.mapped());
}

// Frit names several devices of a plugin as "PATH:0,1".
void Append(OrtSessionOptions& session, std::span<const OrtEpDevice* const> devices, const Settings& settings) {
  Require(!devices.empty(), "expected the devices that GetEpDevices gives");
  std::string name = Required(devices[0])->name;
  for (const OrtEpDevice* device : devices.subspan(1)) {
    Require(Required(device)->provider == devices[0]->provider, "the devices must all be of one execution provider");
    name += "," + device->name.substr(device->name.rfind(':') + 1);
  }
  if (devices[0] == CpuDevice()) return;
  session.providers.emplace_back([=](Options& options, const Settings& config) {
    std::map<std::string, std::string> all(settings.begin(), settings.end());
    for (const auto& entry : config) {
      if (entry.first.starts_with("ep.") || entry.first.starts_with("session.")) all.insert(entry);
    }
    options.AddProvider(name, all);
  });
  session.has_plugin = true;
}

}  // namespace

void AddPlugins(OrtApi& api) {
  using Devices = const OrtEpDevice* const*;
  Serve(api.RegisterExecutionProviderLibrary,
        [](OrtEnv&, const std::string& name, const std::string& path) { Register(name, path); });
  Serve(api.UnregisterExecutionProviderLibrary, [](OrtEnv&, const std::string& name) { Unregister(name); });
  Serve(api.GetEpDevices, [](const OrtEnv&, Devices& devices, size_t& count) {
    const std::scoped_lock lock(TheRegistered().mutex);
    devices = TheRegistered().lists.back().data();
    count = TheRegistered().lists.back().size();
  });
  Serve(api.SessionOptionsAppendExecutionProvider_V2,
        [](OrtSessionOptions& session, OrtEnv&, Devices devices, size_t count, const char* const* keys,
           const char* const* values, size_t setting_count) {
          Settings settings;
          Update(settings, keys, values, setting_count);
          Append(session, Items(devices, count), settings);
        });
}

}  // namespace frit::ort
