#include "src/api/model_files.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "src/api/genai_config.h"
#include "src/base/paths.h"
#include "src/base/system/system.h"

namespace frit::api {
namespace {

namespace fs = std::filesystem;
using generate::Files;

constexpr std::string_view kGenaiConfig = "genai_config.json";
constexpr std::string_view kMerged = "decoder_model_merged";
constexpr std::string_view kWithPast = "decoder_with_past_model";
constexpr std::string_view kWithoutPast = "decoder_model";
// Of the files that one variant may have, the first is its decoder.
constexpr std::string_view kDecoders[] = {kMerged, kWithPast, kWithoutPast};
// A file with one of these in its name is some other part of a model.
constexpr std::string_view kOtherParts[] = {"encoder", "embed", "vision", "audio", "speech"};
constexpr int kMaxDepth = 3;

std::string IfPresent(const fs::path& path) { return IsFile(path) ? path.string() : ""; }

// The files of one variant share what follows their role, as in decoder_model_int8.onnx.
struct DecoderName {
  explicit DecoderName(const fs::path& decoder) : folder(decoder.parent_path()) {
    const std::string name = decoder.filename().string();
    const auto* found = std::ranges::find_if(kDecoders, [&](std::string_view each) { return name.starts_with(each); });
    if (found == std::end(kDecoders)) return;
    role = *found;
    variant = name.substr(role.size());
  }

  std::string Sibling(std::string_view other) const {
    return role.empty() ? "" : IfPresent(folder / StrCat(other, variant));
  }

  fs::path folder;
  std::string_view role;  // Empty for a name that is not Optimum's.
  std::string variant;
};

// The folder's genai_config.json, or else a decoder under a usual name. Empty if it has neither.
std::string UsualEntry(const fs::path& folder) {
  if (std::string path = IfPresent(folder / kGenaiConfig); !path.empty()) return path;
  for (const fs::path& place : {folder, folder / "onnx"}) {
    for (const std::string_view name : {kMerged, kWithPast, kWithoutPast, std::string_view("model")}) {
      if (std::string path = IfPresent(place / StrCat(name, ".onnx")); !path.empty()) return path;
    }
  }
  return "";
}

bool StandsForVariant(const fs::path& file) {
  if (file.extension() != ".onnx" || IfPresent(file).empty()) return false;
  const DecoderName name(file);
  for (const std::string_view role : kDecoders) {
    if (!name.Sibling(role).empty()) return role == name.role;
  }
  const std::string stem = absl::AsciiStrToLower(file.stem().string());
  return std::ranges::none_of(kOtherParts, [&](std::string_view part) { return absl::StrContains(stem, part); });
}

// Adds the entry of each variant in the folder and below it.
void ListVariants(const fs::path& folder, int depth, std::vector<fs::path>& entries) {
  if (const std::string entry = UsualEntry(folder); !entry.empty()) {
    entries.emplace_back(entry);
    return;
  }
  for (const fs::path& each : os::ListFolder(folder)) {
    if (each.filename().string().starts_with('.')) continue;
    if (!IsFolder(each)) {
      if (StandsForVariant(each)) entries.push_back(each);
    } else if (depth < kMaxDepth) {
      ListVariants(each, depth + 1, entries);
    }
  }
}

StatusOr<fs::path> ChooseEntry(const fs::path& folder) {
  std::vector<fs::path> entries;
  ListVariants(folder, 0, entries);
  if (entries.empty()) {
    return absl::NotFoundError(StrCat("the folder ", folder.string(), " holds none of ", kGenaiConfig, ", ", kMerged,
                                      ".onnx, ", kWithPast, ".onnx, ", kWithoutPast,
                                      ".onnx and model.onnx, nor any other decoder; export the model to ONNX with "
                                      "onnxruntime-genai's builder or with Optimum, or give the decoder's file"));
  }
  if (entries.size() == 1) return entries[0];
  std::ranges::sort(entries);
  std::vector<std::string> names;
  std::vector<fs::path> for_cpu;
  for (const fs::path& entry : entries) {
    names.push_back(
        (entry.filename() == kGenaiConfig ? entry.parent_path() : entry).lexically_relative(folder).string());
    if (absl::StrContainsIgnoreCase(names.back(), "cpu")) for_cpu.push_back(entry);
  }
  FRIT_REQUIRE(for_cpu.size() == 1, "the folder ", folder.string(),
               " holds several models; add one of these to its path: ", absl::StrJoin(names, ", "));
  return for_cpu[0];
}

// An export's configuration lies beside its files, or above their folder "onnx".
std::string FindConfig(const fs::path& folder, std::string_view name) {
  std::error_code error;
  const std::string beside = IfPresent(folder / name);
  return !beside.empty() || fs::absolute(folder / "", error).parent_path().filename() != "onnx"
             ? beside
             : IfPresent(folder / ".." / name);
}

// A decoder's genai_config.json names it, from its own folder or the one above. One that lies beside it and names
// another serves it too, as for an optimised copy, unless the decoder has its own layout in Optimum's names.
std::string FindGenaiConfig(const fs::path& decoder, const fs::path& folder) {
  for (const fs::path& place : {folder, folder / ".."}) {
    Files files = {.genai_config = IfPresent(place / kGenaiConfig)};
    if (ReadGenaiLayout(files).ok() && AreSameFile(files.decoder, decoder)) return files.genai_config;
  }
  return DecoderName(decoder).role.empty() ? IfPresent(folder / kGenaiConfig) : "";
}

void FindSiblings(Files& files) {
  const DecoderName name(files.decoder);
  if (files.encoder.empty()) files.encoder = name.Sibling("encoder_model");
  if (files.embedding.empty()) files.embedding = name.Sibling("embed_tokens");
  if (name.role != kMerged && !name.Sibling(kWithPast).empty() && !name.Sibling(kWithoutPast).empty()) {
    files.first = name.Sibling(kWithoutPast);
    files.decoder = name.Sibling(kWithPast);
  }
}

}  // namespace

StatusOr<Files> FindModelFiles(const std::string& path) {
  std::error_code error;
  FRIT_ASSIGN(const fs::path entry, IsFolder(path) ? ChooseEntry(path) : fs::path(path));
  const fs::path folder = entry.has_parent_path() ? entry.parent_path() : fs::current_path(error);
  const bool is_decoder = entry.filename() != kGenaiConfig;
  Files files = {.genai_config = is_decoder ? FindGenaiConfig(entry, folder) : entry.string()};
  if (!files.genai_config.empty()) FRIT_TRY(ReadGenaiLayout(files));
  if (is_decoder) files.decoder = entry.string();
  FindSiblings(files);

  const auto find = [&](std::string_view name) {
    const std::string near = FindConfig(folder, name);
    return near.empty() && !files.genai_config.empty() ? IfPresent(fs::path(files.genai_config).replace_filename(name))
                                                       : near;
  };
  files.config = find("config.json");
  files.generation_config = find("generation_config.json");
  files.tokenizer = find("tokenizer.json");
  return files;
}

}  // namespace frit::api
