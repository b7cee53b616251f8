#include "ort_api/table.h"

#include <array>
#include <string_view>

#include "frit/frit.h"
#include "ort_api/entry.h"
#include "ort_api/environment.h"

namespace frit::ort {
namespace {

// The table only grows, so one serves every version. What is newer than the header follows it, as entries that refuse.
constexpr uint32_t kNewestVersion = 32;
constexpr size_t kLaterEntries = 128;

using LaterEntry = OrtStatus* (*)() noexcept;

struct Table {
  OrtApi api;
  std::array<LaterEntry, kLaterEntries> later;
};

constexpr size_t kKnownEntries = sizeof(OrtApi) / sizeof(LaterEntry);

constexpr std::array<const char*, kKnownEntries> kNames = {
#define FRIT_ORT_ENTRY(name) #name,
#include "ort_entries.inc"
#undef FRIT_ORT_ENTRY
};
static_assert(kNames.back() != nullptr, "list_entries.py missed a member");

OrtStatus* NotImplemented(size_t index) noexcept {
  try {
    const std::string name = index < kKnownEntries ? kNames[index] : "entry " + std::to_string(index) + " of OrtApi";
    Refuse(name + " is not implemented by Frit, which stands in for ONNX Runtime here", ORT_NOT_IMPLEMENTED);
  } catch (...) {
    return StatusOfException();
  }
}

// For an entry that has no status to give. No object that needs releasing can exist, so a release has nothing to say.
void Complain(size_t index) noexcept {
  if (std::string_view(kNames[index]).starts_with("Release")) return;
  OrtStatus* status = NotImplemented(index);
  DefaultLogger().Log(ORT_LOGGING_LEVEL_ERROR, status->message);
  Api().ReleaseStatus(status);
}

template <size_t index, class Result, class... Arguments, bool is_noexcept>
void Stub(Result (*&entry)(Arguments...) noexcept(is_noexcept)) {
  entry = [](Arguments... /*arguments*/) noexcept -> Result {
    if constexpr (std::is_same_v<Result, OrtStatus*>) {
      return NotImplemented(index);
    } else {
      Complain(index);
      return Result();
    }
  };
}

template <size_t... offsets>
constexpr std::array<LaterEntry, kLaterEntries> LaterEntries(std::index_sequence<offsets...> /*offsets*/) {
  return {[]() noexcept { return NotImplemented(kKnownEntries + offsets); }...};
}

const char* BuildInfo() {
  static const std::string info =
      std::string("Frit ") + frit_version() + ", in place of ONNX Runtime " FRIT_ORT_VERSION;
  return info.c_str();
}

Table MakeTable() {
  Table table = {.later = LaterEntries(std::make_index_sequence<kLaterEntries>())};
  OrtApi& api = table.api;
#define FRIT_ORT_ENTRY(name) Stub<offsetof(OrtApi, name) / sizeof(LaterEntry)>(api.name);
#include "ort_entries.inc"
#undef FRIT_ORT_ENTRY
  for (const auto add :
       {AddAllocators, AddContainers, AddEnvironment, AddIoBinding, AddKeyValuePairs, AddMemoryInfo, AddMetadata,
        AddProviders, AddRuns, AddSessionOptions, AddSessions, AddStatus, AddStrings, AddTensors, AddTypeInfo}) {
    add(api);
  }
  AddOperators(api);
  api.GetBuildInfoString = BuildInfo;
  // Bindings ask for it as they start, and null is how a build without training answers.
  api.GetTrainingApi = [](uint32_t /*version*/) noexcept -> const OrtTrainingApi* { return nullptr; };
  return table;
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
  static const Table table = MakeTable();
  return table.api;
}

const OrtApiBase& ApiBase() {
  static constexpr OrtApiBase kBase = {ApiOfVersion, []() noexcept -> const char* { return FRIT_ORT_VERSION; }};
  return kBase;
}

}  // namespace frit::ort
