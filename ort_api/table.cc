#include "ort_api/table.h"

#include <cstring>
#include <string_view>

#include "frit/frit.h"
#include "ort_api/entry.h"
#include "ort_api/environment.h"
#include "ort_api/later_api.h"
#include "ort_entries.inc"

// A table starts with every entry refusing under its own name. Then each file replaces those that it serves.
namespace frit::ort {
namespace {

OrtStatus* NotImplemented(const char* name) noexcept {
  try {
    Refuse(std::string(name) + " is not implemented by Frit, which stands in for ONNX Runtime here",
           ORT_NOT_IMPLEMENTED);
  } catch (...) {
    return StatusOfException();
  }
}

// For an entry that has no status to give. No object that needs releasing can exist, so a release has nothing to say.
void Complain(const char* name) noexcept {
  if (std::string_view(name).starts_with("Release")) return;
  OrtStatus* status = NotImplemented(name);
  DefaultLogger().Log(ORT_LOGGING_LEVEL_ERROR, status->message);
  Api().ReleaseStatus(status);
}

template <class Name, class Result, class... Arguments, bool is_noexcept>
void Stub(Result (*&entry)(Arguments...) noexcept(is_noexcept), Name /*name*/) {
  entry = [](Arguments... /*arguments*/) noexcept -> Result {
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      return NotImplemented(Name()());
    } else {
      Complain(Name()());
      return Result();
    }
  };
}

template <class Name>
SpareEntries Spare(Name name) {
  SpareEntries spare;
  Stub(spare[0], name);
  spare.fill(spare[0]);
  return spare;
}

#define FRIT_COUNT(name) +1  // NOLINT(bugprone-macro-parentheses)
#define FRIT_STUB(name) Stub(table.api.name, [] { return #name; });
#define FRIT_REFUSING_TABLE(Known)                                                           \
  [] {                                                                                       \
    static_assert(sizeof(Known) / sizeof(Entry) == FRIT_ENTRIES_OF_##Known(FRIT_COUNT));     \
    Table<Known> table = {.spare = Spare([] { return "an entry that is new in " #Known; })}; \
    FRIT_ENTRIES_OF_##Known(FRIT_STUB);                                                      \
    return table;                                                                            \
  }()

// Bindings read these tables as they start, whether or not the program uses them.
void AddOtherTables(OrtApi& api, LaterApi& later) {
  static const auto compiling = FRIT_REFUSING_TABLE(OrtCompileApi);
  static const auto editing = FRIT_REFUSING_TABLE(OrtModelEditorApi);
  static const auto providers = FRIT_REFUSING_TABLE(OrtEpApi);
  static const auto interop = FRIT_REFUSING_TABLE(OrtInteropApi);
  static const SpareEntries packages = Spare([] { return "OrtModelPackageApi"; });
  api.GetCompileApi = []() noexcept { return &compiling.api; };
  api.GetModelEditorApi = []() noexcept { return &editing.api; };
  api.GetEpApi = []() noexcept { return &providers.api; };
  api.GetInteropApi = []() noexcept { return &interop.api; };
  later.GetModelPackageApi = []() noexcept -> const void* { return &packages; };
  // Null is how a build without training answers.
  api.GetTrainingApi = [](uint32_t /*version*/) noexcept -> const OrtTrainingApi* { return nullptr; };
}

const char* BuildInfo() {
  static const std::string info =
      std::string("Frit ") + frit_version() + ", in place of ONNX Runtime " FRIT_ORT_VERSION;
  return info.c_str();
}

Table<OrtApi> MakeTable() {
  Table<OrtApi> whole = FRIT_REFUSING_TABLE(OrtApi);
  OrtApi& api = whole.api;
  for (const auto add : {AddAllocators, AddContainers, AddDevices, AddEnvironment, AddIoBinding, AddKeyValuePairs,
                         AddLoraAdapters, AddMemoryInfo, AddMetadata, AddPlugins, AddProviders, AddRuns,
                         AddSessionOptions, AddSessions, AddStatus, AddStrings, AddTensors, AddTypeInfo}) {
    add(api);
  }
  AddOperators(api);
  api.GetBuildInfoString = BuildInfo;

  LaterApi later = FRIT_REFUSING_TABLE(LaterApi).api;
  AddLaterEntries(later);
  AddOtherTables(api, later);
  std::memcpy(reinterpret_cast<Entry*>(&whole) + kFirstLaterEntry, &later, sizeof(later));
  return whole;
}

const OrtApi* ApiOfVersion(uint32_t version) noexcept {
  if (version >= 1 && version <= kNewestVersion) return &Api();
  DefaultLogger().Log(ORT_LOGGING_LEVEL_ERROR, "version " + std::to_string(version) +
                                                   " of ONNX Runtime's API was asked for, but this Frit serves 1 to " +
                                                   std::to_string(kNewestVersion));
  return nullptr;
}

}  // namespace

const OrtApi& Api() {
  static const Table<OrtApi> table = MakeTable();
  return table.api;
}

const OrtApiBase& ApiBase() {
  static constexpr OrtApiBase kBase = {ApiOfVersion, []() noexcept -> const char* { return FRIT_ORT_VERSION; }};
  return kBase;
}

}  // namespace frit::ort
