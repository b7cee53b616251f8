#include "providers/plugin/entries.h"

#include <utility>

#include "ort_api/table.h"

namespace frit::plugin {
namespace {

// Plugins take from this which entries they may call, and which of their own the host will. In later releases they
// expect it to know of more, such as default devices and a stream for each run.
constexpr const char* kRelease = "1.26.0";

thread_local uint32_t refused_version = 0;

struct Tables {
  Tables();

  ort::Table<OrtApi> main = ort::Table<OrtApi>::Around(ort::Api());
  ort::Table<OrtEpApi> ep = ort::Table<OrtEpApi>::Around(*ort::Api().GetEpApi());
  ort::Table<OrtModelEditorApi> editor = ort::Table<OrtModelEditorApi>::Around(*ort::Api().GetModelEditorApi());
};

const Tables& TheTables() {
  static const Tables tables;
  return tables;
}

Tables::Tables() {
  main.api.GetEpApi = []() noexcept { return &TheTables().ep.api; };
  main.api.GetModelEditorApi = []() noexcept { return &TheTables().editor.api; };
  AddDeviceEntries(main.api, ep.api);
  AddGraphEntries(main.api, editor.api);
  AddKernelEntries(ep.api);
  AddClaimEntries(ep.api);
}

const OrtApi* ApiOfVersion(uint32_t version) noexcept {
  if (version >= 1 && version <= ort::kNewestVersion) return &TheTables().main.api;
  refused_version = std::max(refused_version, version);
  return nullptr;
}

}  // namespace

const OrtApiBase& ApiBase() {
  static constexpr OrtApiBase kBase = {ApiOfVersion, []() noexcept { return kRelease; }};
  return kBase;
}

uint32_t TakeRefusedVersion() { return std::exchange(refused_version, 0); }

}  // namespace frit::plugin
