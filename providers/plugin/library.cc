#include "providers/plugin/library.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "ort_api/environment.h"
#include "ort_api/operators/foreign_table.h"
#include "ort_api/table.h"
#include "providers/plugin/device_entries.h"
#include "providers/plugin/entries.h"
#include "providers/plugin/errors.h"
#include "providers/plugin/hardware.h"

namespace frit::plugin {
namespace {

// The first in which the interface had its present form.
constexpr uint32_t kOldestVersion = 23;
constexpr size_t kMaxFactories = 16;
constexpr size_t kMaxDevices = 64;

// Plugins keep its address.
const OrtLogger* ProcessLogger() {
  static const OrtLogger* const logger = new OrtLogger;
  return logger;
}

CreateEpApiFactoriesFn OpenFile(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string reason = dlerror();
    const bool needs_another = absl::StrContains(reason, "cannot open shared object");
    ort::Refuse(
        StrCat(needs_another ? "a library that it needs is missing; install it or add its folder to LD_LIBRARY_PATH"
                             : "it is not a library that this machine can load",
               " (", reason, ")"),
        ORT_NOT_IMPLEMENTED);
  }
  void* entry = dlsym(handle, "CreateEpFactories");
  if (entry == nullptr)
    ort::Refuse("it has no function CreateEpFactories, so it is no execution provider's plugin", ORT_FAIL);
  if (ort::HoldsForeignTable(handle)) {
    ort::Refuse(
        "it is already in use by ONNX Runtime in this process, and can serve only one runtime; give Frit a copy of "
        "the file under another name, or use another process",
        ORT_FAIL);
  }
  return reinterpret_cast<CreateEpApiFactoriesFn>(entry);
}

std::vector<OrtEpFactory*> CreateFactories(CreateEpApiFactoriesFn create, const std::string& name) {
  std::array<OrtEpFactory*, kMaxFactories> factories = {};
  size_t count = 0;
  TakeRefusedVersion();
  OrtStatus* status = create(name.c_str(), &ApiBase(), ProcessLogger(), factories.data(), factories.size(), &count);
  // One that is refused a table has none to make a status with.
  if (const uint32_t version = TakeRefusedVersion(); version > 0 && (status != nullptr || count == 0)) {
    ort::Api().ReleaseStatus(status);
    ort::Refuse(
        StrCat("it is too new: it asks for version ", version, " of ONNX Runtime's API, and this Frit serves up to ",
               ort::kNewestVersion, ". Upgrade Frit, or install an older release of the plugin"),
        ORT_NOT_IMPLEMENTED);
  }
  Within("it did not start", [&] { ort::Check(status); });
  if (count == 0 || count > factories.size() ||
      std::ranges::count(factories.data(), factories.data() + count, nullptr) > 0)
    ort::Refuse("it gave no provider", ORT_FAIL);
  return {factories.begin(), factories.begin() + count};
}

}  // namespace

Library& Library::Load(const std::string& path, const std::string& name) {
  static std::mutex mutex;
  static auto* const loaded = new std::map<std::string, std::unique_ptr<Library>>;
  return *Within("the plugin " + path, [&] {
    std::error_code failure;
    const std::string real = std::filesystem::canonical(path, failure);
    if (failure) ort::Refuse(failure.message(), ORT_NO_SUCHFILE);
    const std::scoped_lock lock(mutex);
    std::unique_ptr<Library>& library = (*loaded)[real];
    if (library == nullptr) library.reset(new Library(real, name));
    return library.get();
  });
}

Library::Library(std::string path, const std::string& name)
    : path_(std::move(path)), factories_(CreateFactories(OpenFile(path_), name)) {
  for (OrtEpFactory* factory : factories_) {
    if (factory->ort_version_supported < kOldestVersion) {
      ort::Refuse(StrCat("it is too old: it was made for version ", factory->ort_version_supported,
                         " of ONNX Runtime's API, and Frit needs ", kOldestVersion, " or later"),
                  ORT_NOT_IMPLEMENTED);
    }
    providers_.emplace_back(ort::Required(factory->GetName(factory)));
    Within(providers_.back() + " did not list its devices", [&] { AddDevices(*factory); });
  }
}

void Library::AddDevices(OrtEpFactory& factory) {
  std::array<OrtEpDevice*, kMaxDevices> devices = {};
  size_t count = 0;
  ort::Check(factory.GetSupportedDevices(&factory, Hardware().data(), Hardware().size(), devices.data(), devices.size(),
                                         &count));
  for (OrtEpDevice* device : std::span(devices).first(std::min(count, devices.size()))) {
    if (device == nullptr) continue;
    devices_.emplace_back(device);
    device->metadata.entries["library_path"] = path_;
    if (factory.GetVersion != nullptr)
      device->metadata.entries["version"] = ort::Required(factory.GetVersion(&factory));
    device->metadata.Reindex();
  }
}

std::string Library::ExplainNoDevice() const {
  constexpr uint32_t kWithReasons = 24;
  OrtEpFactory* factory = factories_[0];
  const auto ask =
      factory->ort_version_supported >= kWithReasons ? factory->GetHardwareDeviceIncompatibilityDetails : nullptr;
  std::vector<std::string> present;
  for (const OrtHardwareDevice* hardware : Hardware()) {
    OrtDeviceEpIncompatibilityDetails details;
    if (ask != nullptr) ort::Api().ReleaseStatus(ask(factory, hardware, &details));
    present.push_back(StrCat(hardware->vendor, hardware->vendor.empty() ? "" : " ", TypeName(*hardware),
                             details.notes.empty() ? "" : StrCat(" (", details.notes, ")")));
  }
  return StrCat(providers_[0], " offers no device on this machine, which has: ", absl::StrJoin(present, ", "));
}

}  // namespace frit::plugin
