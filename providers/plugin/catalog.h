#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "src/provider/claimant.h"
#include "src/provider/plugin_host.h"

struct OrtEpDevice;

// Finds plugins by the names that callers use. It is all that module.cc sees of the host, so it names no more of ONNX
// Runtime's types than this. plugin_host.h describes the functions.
namespace frit::plugin {

class Library;

// One provider of a library, on the devices and with the options that a caller has chosen.
struct Choice {
  StatusOr<std::shared_ptr<Claimant>> OpenClaimant(const ImportedModel& model) const;

  Library* library = nullptr;
  std::vector<const OrtEpDevice*> devices;
  DeviceListing first_device;
  ProviderOptions options;
};

Status Register(const std::string& name, const std::string& path);
Status Unregister(const std::string& name);
std::vector<ProviderListing> List();
StatusOr<ProviderListing> Describe(std::string_view name);
StatusOr<Choice> Choose(std::string_view name, const ProviderOptions& options);

}  // namespace frit::plugin
