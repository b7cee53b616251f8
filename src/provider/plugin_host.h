#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/status.h"

// What libfrit asks of libfrit_plugins.so, the module that hosts plugins. It is loaded when a caller first needs it.
namespace frit {

class Provider;

using ProviderOptions = std::map<std::string, std::string, std::less<>>;

struct DeviceListing {
  std::string name;  // That which chooses it.
  std::string provider, vendor;
  ProviderOptions metadata, options;
  std::string type;  // "cpu", "gpu" or "npu".
  std::string hardware_vendor;
  uint32_t vendor_id = 0, device_id = 0;
  ProviderOptions hardware_metadata;
};

struct ProviderListing {
  std::string name, path;
  std::string origin;  // "built in", "registered", "installed" or "path".
  std::vector<DeviceListing> devices;
  std::string error;
};

class PluginHost {
 public:
  virtual Status Register(const std::string& name, const std::string& path) = 0;
  virtual Status Unregister(const std::string& name) = 0;

  // Those that are registered or installed, without their devices. Loads none.
  virtual std::vector<ProviderListing> List() = 0;
  // These two load the plugin. They fail with kInvalidArgument if none has that name.
  virtual StatusOr<ProviderListing> Describe(std::string_view name) = 0;
  virtual StatusOr<std::shared_ptr<const Provider>> Open(std::string_view name, const ProviderOptions& options) = 0;

 protected:
  ~PluginHost() = default;
};

}  // namespace frit

// The one symbol that the module exports.
extern "C" [[gnu::visibility("default")]] frit::PluginHost* frit_plugin_host();
