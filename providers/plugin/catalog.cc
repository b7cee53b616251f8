#include "providers/plugin/catalog.h"

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "providers/plugin/errors.h"
#include "providers/plugin/hardware.h"
#include "providers/plugin/installed.h"
#include "providers/plugin/library.h"

namespace frit::plugin {
namespace {

struct Registry {
  std::map<std::string, Library*> Snapshot() {
    const std::scoped_lock lock(mutex);
    return libraries;
  }

  std::mutex mutex;
  std::map<std::string, Library*> libraries;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

// Where a name leads. The library is null unless it has been loaded.
struct Found {
  ProviderListing listing;
  Library* library = nullptr;
  std::string provider;  // Empty for all those of the library.
};

// "webgpu:0,1" is a name and two ordinals. A path may have colons of its own.
std::pair<std::string, std::vector<size_t>> SplitOrdinals(std::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {std::string(name), {0}};
  std::vector<size_t> ordinals;
  for (const std::string_view text : absl::StrSplit(name.substr(colon + 1), ',')) {
    if (!absl::SimpleAtoi(text, &ordinals.emplace_back())) return {std::string(name), {0}};
  }
  return {std::string(name.substr(0, colon)), ordinals};
}

StatusOr<Found> Find(const std::string& name) {
  const std::map<std::string, Library*> registered = TheRegistry().Snapshot();
  if (const auto entry = registered.find(name); entry != registered.end())
    return Found{{name, entry->second->path(), "registered"}, entry->second};
  if (absl::StrContains(name, '/') || name.ends_with(".so") || absl::StrContains(name, ".so."))
    return Found{{NameOfFile(name), name, "path"}};
  for (const auto& [key, library] : registered) {
    for (const std::string& provider : library->providers()) {
      if (AreOneName(provider, name)) return Found{{key, library->path(), "registered"}, library, provider};
    }
  }
  for (const Installed& plugin : FindInstalled()) {
    if (AreOneName(plugin.name, name)) return Found{{plugin.name, plugin.path, "installed"}};
  }
  std::vector<std::string> known;
  for (const ProviderListing& listing : List()) known.push_back(listing.name);
  return Invalid("there is no provider '", name, "'; expected cpu, cuda, cuda:N, the path of a plugin, or the name of ",
                 "one that is registered or installed (", known.empty() ? "none is" : absl::StrJoin(known, ", "), ")");
}

StatusOr<Library*> Load(const std::string& path, const std::string& name) {
  return Catch(absl::StatusCode::kInternal, [&] { return &Library::Load(path, name); });
}

// By path, a device's name means the same in any process, and whatever is registered.
DeviceListing ListDevice(const Library& library, size_t ordinal) {
  const OrtEpDevice& device = *library.devices()[ordinal];
  const OrtHardwareDevice& hardware = *device.hardware;
  return {StrCat(library.path(), ":", ordinal),
          device.provider,
          device.vendor,
          device.metadata.entries,
          device.options.entries,
          TypeName(hardware),
          hardware.vendor,
          hardware.vendor_id,
          hardware.device_id,
          hardware.metadata.entries};
}

// Loads the library, and gives the ordinals of the devices that the name covers. Fails if there is none.
StatusOr<std::vector<size_t>> OpenDevices(Found& found) {
  if (found.library == nullptr) {
    FRIT_ASSIGN(found.library, Load(found.listing.path, found.listing.name));
  }
  std::vector<size_t> ordinals;
  for (size_t i = 0; i < found.library->devices().size(); ++i) {
    if (found.provider.empty() || found.library->devices()[i]->provider == found.provider) ordinals.push_back(i);
  }
  if (ordinals.empty()) return Unsupported("the plugin ", found.listing.path, ": ", found.library->ExplainNoDevice());
  return ordinals;
}

}  // namespace

Status Register(const std::string& name, const std::string& path) {
  FRIT_REQUIRE(!name.empty(), "the name for the plugin ", path, " is empty");
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  FRIT_REQUIRE(!registry.libraries.contains(name), "a plugin is already registered as '", name, "'");
  FRIT_ASSIGN(Library* const library, Load(path, name));
  registry.libraries[name] = library;
  return OkStatus();
}

Status Unregister(const std::string& name) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  FRIT_REQUIRE(registry.libraries.erase(name) > 0, "no plugin is registered as '", name, "'");
  return OkStatus();
}

std::vector<ProviderListing> List() {
  std::vector<ProviderListing> listings;
  for (const auto& [name, library] : TheRegistry().Snapshot())
    listings.push_back({name, library->path(), "registered"});
  for (const Installed& plugin : FindInstalled()) listings.push_back({plugin.name, plugin.path, "installed"});
  return listings;
}

StatusOr<ProviderListing> Describe(std::string_view name) {
  FRIT_ASSIGN(Found found, Find(SplitOrdinals(name).first));
  const StatusOr<std::vector<size_t>> ordinals = OpenDevices(found);
  found.listing.error = ordinals.status().message();
  for (const size_t ordinal : ordinals.value_or(std::vector<size_t>()))
    found.listing.devices.push_back(ListDevice(*found.library, ordinal));
  return found.listing;
}

StatusOr<Choice> Choose(std::string_view name, const ProviderOptions& options) {
  const auto [plugin, wanted] = SplitOrdinals(name);
  FRIT_ASSIGN(Found found, Find(plugin));
  FRIT_ASSIGN(const std::vector<size_t> ordinals, OpenDevices(found));
  Choice choice = {.library = found.library, .options = options};
  for (const size_t index : wanted) {
    if (index >= ordinals.size())
      return Unsupported("the plugin ", found.listing.path, " has no device ", index, "; it has ", ordinals.size());
    choice.devices.push_back(found.library->devices()[ordinals[index]].get());
    FRIT_REQUIRE(choice.devices.back()->factory == choice.devices[0]->factory, "the devices '", name,
                 "' are of different providers");
  }
  choice.first_device = ListDevice(*found.library, ordinals[wanted[0]]);
  return choice;
}

}  // namespace frit::plugin
