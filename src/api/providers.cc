#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "src/api/devices.h"
#include "src/api/json.h"
#include "src/base/modules.h"
#include "src/provider/plugin_host.h"

using namespace frit;
using namespace frit::api;

namespace {

// ONNX Runtime's types are in a module, so that only those who need them carry them.
StatusOr<PluginHost*> Plugins() {
  const StatusOr<void*> entry = FindEntryPoint("plugins", "frit_plugin_host");
  if (entry.ok()) return reinterpret_cast<decltype(&frit_plugin_host)>(*entry)();
  return Unsupported("plugins take a module which Frit builds only on Linux, and if it finds ONNX Runtime's header, ",
                     "onnxruntime_c_api.h (", entry.status().message(), ")");
}

StatusOr<std::shared_ptr<const Provider>> OpenPlugin(std::string_view name, const ProviderOptions& settings) {
  const StatusOr<PluginHost*> host = Plugins();
  FRIT_REQUIRE(host.ok(), "'", name, "' is not built in, and ", host.status().message());
  return (*host)->Open(name, settings);
}

// A device is one for the whole process, so what the options of a built-in provider set is the session's.
StatusOr<std::shared_ptr<const Provider>> OpenBuiltIn(std::string name, const ProviderOptions& settings,
                                                      frit_options& options) {
  const std::string kind = name.substr(0, name.find(':'));
  for (const auto& [key, text] : settings) {
    uint64_t number = 0;
    FRIT_REQUIRE(key == "device_id" || key == "gpu_mem_limit" || key == "use_tf32", "the provider ", kind,
                 " has no option '", key, "'; it takes device_id, gpu_mem_limit and use_tf32");
    FRIT_REQUIRE(absl::SimpleAtoi(text, &number), "the option '", key, "' of ", kind, " is '", text,
                 "'; expected a whole number");
    if (key == "device_id") name = StrCat(kind, ":", number);
    if (key == "gpu_mem_limit") options.memory_limits[static_cast<size_t>(Memory::kDevice)] = number;
    if (key == "use_tf32") options.tf32 = number != 0;
  }
  FRIT_ASSIGN(const std::shared_ptr<const Provider> provider, FindProvider(name));
  return provider != nullptr ? provider : cpu::CreateProvider();
}

// A wrong order is the same error on every machine, whether or not the provider loads there.
Status Append(Providers& providers, std::string_view name, const StatusOr<std::shared_ptr<const Provider>>& opened) {
  const auto twin = opened.ok() ? std::ranges::find(providers, (*opened)->name(), &Provider::name) : providers.end();
  if (twin != providers.end()) {
    FRIT_REQUIRE(*twin == *opened || (*twin)->capabilities().is_host, "a session runs on one device of ",
                 (*twin)->name());
    return OkStatus();
  }
  FRIT_REQUIRE(providers.empty() || !providers.back()->capabilities().is_host, "add the provider '", name,
               "' before cpu, which takes every node");
  FRIT_TRY(opened.status());
  providers.push_back(*opened);
  return OkStatus();
}

ProviderListing DescribeBuiltIn(std::string_view name) {
  constexpr int kMaxDevices = 64;
  const std::string kind(name.substr(0, name.find(':')));
  ProviderListing listing = {.name = kind, .origin = "built in"};
  for (int ordinal = 0; ordinal < kMaxDevices; ++ordinal) {
    const auto provider = FindProvider(StrCat(kind, ":", ordinal));
    if (!provider.ok() && ordinal == 0) listing.error = provider.status().message();
    if (!provider.ok()) break;
    const bool is_host = *provider == nullptr;
    DeviceListing& device = listing.devices.emplace_back();
    device.name = DeviceName(provider->get());
    device.provider = absl::AsciiStrToUpper(kind) + "ExecutionProvider";
    device.vendor = "Frit";
    device.type = is_host ? "cpu" : "gpu";
    if (is_host) break;
    device.options["device_id"] = StrCat(ordinal);
    for (const auto& [key, fact] : (*provider)->facts()) device.metadata[key] = fact;
  }
  return listing;
}

Json ToJson(const ProviderOptions& pairs) {
  Json object = Json::object();
  for (const auto& [key, value] : pairs) object[key] = value;
  return object;
}

Json ToJson(const ProviderListing& listing, bool is_loaded) {
  Json json = {{"name", listing.name}, {"origin", listing.origin}, {"path", listing.path}};
  if (!is_loaded) return json;
  json["error"] = listing.error;
  Json& devices = json["devices"] = Json::array();
  for (const DeviceListing& device : listing.devices) {
    devices.push_back({{"name", device.name},
                       {"provider", device.provider},
                       {"vendor", device.vendor},
                       {"metadata", ToJson(device.metadata)},
                       {"options", ToJson(device.options)},
                       {"type", device.type},
                       {"hardware_vendor", device.hardware_vendor},
                       {"vendor_id", device.vendor_id},
                       {"device_id", device.device_id},
                       {"hardware_metadata", ToJson(device.hardware_metadata)}});
  }
  return json;
}

Json ListProviders() {
  Json list = Json::array();
  for (const std::string_view name : BuiltInProviders())
    list.push_back(ToJson({.name = std::string(name), .origin = "built in"}, false));
  if (const StatusOr<PluginHost*> host = Plugins(); host.ok()) {
    for (const ProviderListing& listing : (*host)->List()) list.push_back(ToJson(listing, false));
  }
  return list;
}

}  // namespace

frit_status* frit_options_add_provider(frit_options* options, const char* name) {
  return frit_options_add_provider_with(options, name, nullptr, nullptr, 0);
}

frit_status* frit_options_add_provider_with(frit_options* options, const char* name, const char* const* keys,
                                            const char* const* values, size_t count) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({name}));
    if (count > 0) FRIT_TRY(RequirePointers({keys, values}));
    ProviderOptions settings;
    for (size_t i = 0; i < count; ++i) {
      FRIT_TRY(RequirePointers({keys[i], values[i]}));
      FRIT_REQUIRE(*keys[i] != '\0', "an option of the provider '", name, "' has no name");
      settings[keys[i]] = values[i];
    }
    frit_options changed = *options;
    const auto opened = IsBuiltIn(name) ? OpenBuiltIn(name, settings, changed) : OpenPlugin(name, settings);
    FRIT_TRY(Append(changed.session.providers, name, opened));
    *options = std::move(changed);
    return OkStatus();
  });
}

frit_status* frit_plugin_register(const char* name, const char* path) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({name, path}));
    FRIT_ASSIGN(PluginHost* const host, Plugins());
    return host->Register(name, path);
  });
}

frit_status* frit_plugin_unregister(const char* name) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({name}));
    FRIT_ASSIGN(PluginHost* const host, Plugins());
    return host->Unregister(name);
  });
}

frit_status* frit_providers_describe(const char* name, char** json) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({json}));
    if (name == nullptr) return ReturnJson(ListProviders(), json);
    if (IsBuiltIn(name)) return ReturnJson(ToJson(DescribeBuiltIn(name), true), json);
    FRIT_ASSIGN(PluginHost* const host, Plugins());
    FRIT_ASSIGN(const ProviderListing listing, host->Describe(name));
    return ReturnJson(ToJson(listing, true), json);
  });
}
