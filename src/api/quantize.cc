#include <algorithm>
#include <functional>

#include "absl/strings/str_join.h"
#include "src/api/json.h"
#include "src/api/python_json.h"
#include "src/quantize/quantizer.h"

using namespace frit;
using namespace frit::api;
using namespace frit::quantize;

namespace {

using Given = nlohmann::json;

Status Read(const Given& given, bool& flag) {
  FRIT_REQUIRE(given.is_boolean(), "expected true or false");
  flag = given;
  return OkStatus();
}

Status Read(const Given& given, Names& names) {
  FRIT_REQUIRE(given.is_array() && std::all_of(given.begin(), given.end(), std::mem_fn(&Given::is_string)),
               "expected a list of names");
  for (const Given& name : given) names.insert(name.get<std::string>());
  return OkStatus();
}

Status Read(const Given& given, double low, double high, double& number) {
  FRIT_REQUIRE(given.is_number() && given >= low && given <= high, "expected a number from ", low, " to ", high);
  number = given;
  return OkStatus();
}

Status Read(const Given& given, const Shape& allowed, int64_t& number) {
  FRIT_REQUIRE(given.is_number_integer() && std::ranges::count(allowed, given.get<int64_t>()) > 0, "expected one of ",
               absl::StrJoin(allowed, ", "));
  number = given;
  return OkStatus();
}

// `names` are in the enumeration's order.
template <class Enum>
Status ReadChoice(const Given& given, const std::vector<std::string>& names, Enum& choice) {
  const auto found = given.is_string() ? std::ranges::find(names, given.get<std::string>()) : names.end();
  FRIT_REQUIRE(found != names.end(), "expected one of ", absl::StrJoin(names, ", "));
  choice = static_cast<Enum>(found - names.begin());
  return OkStatus();
}

Status ReadSetting(std::string_view key, const Given& given, Settings& settings) {
  if (key == "method") return ReadChoice(given, {"dynamic", "static", "blocks"}, settings.method);
  if (key == "calibration")
    return ReadChoice(given, {"minmax", "percentile", "entropy"}, settings.calibration.emplace());
  if (key == "tolerance") return Read(given, 0, 1e30, settings.tolerance.emplace());
  if (key == "percentile") return Read(given, 50, 100, settings.percentile);
  if (key == "bits") return Read(given, {4, 8}, settings.bits);
  if (key == "block_size") return Read(given, {16, 32, 64, 128, 256}, settings.block_size);
  if (key == "accuracy_level") return Read(given, {0, 1, 2, 3, 4}, settings.accuracy_level);
  for (const auto& [name, member] :
       {std::pair{"operators", &Settings::operators}, {"nodes", &Settings::nodes}, {"exclude", &Settings::exclude}}) {
    if (key == name) return Read(given, settings.*member);
  }
  for (const auto& [name, member] : {std::pair{"measure", &Settings::measure},
                                     {"external_data", &Settings::external_data},
                                     {"per_channel", &Settings::per_channel},
                                     {"reduce_range", &Settings::reduce_range},
                                     {"signed_weights", &Settings::signed_weights},
                                     {"signed_activations", &Settings::signed_activations},
                                     {"symmetric_activations", &Settings::symmetric_activations},
                                     {"symmetric_blocks", &Settings::symmetric_blocks}}) {
    if (key == name) return Read(given, settings.*member);
  }
  return Invalid("the quantiser has no such setting");
}

StatusOr<Settings> ReadSettings(const char* text) {
  const StatusOr<Given> object = ParseJsonObject(text != nullptr ? text : "{}");
  FRIT_TRY(Annotate(object.status(), "the settings"));
  Settings settings;
  for (const auto& [key, given] : object->items()) {
    if (!given.is_null()) FRIT_TRY(Annotate(ReadSetting(key, given, settings), StrCat("'", key, "'")));
  }
  return settings;
}

Json Describe(const Report& report, size_t sample_count) {
  Json kept = Json::array(), measured;
  for (const auto& [name, op, error] : report.kept)
    kept.push_back({{"name", name}, {"operator", op}, {"relative_error", error}});
  if (report.accuracy) {
    Json outputs = Json::array();
    for (const auto& [name, error, sums] : report.accuracy->outputs) {
      outputs.push_back({{"name", name},
                         {"relative_error", error},
                         {"cosine", sums.cosine()},
                         {"top1_agreement", sums.top1_agreement()}});
    }
    measured = {{"samples", sample_count},
                {"relative_error", report.accuracy->error()},
                {"outputs", outputs},
                {"original_milliseconds", report.original_milliseconds},
                {"milliseconds", report.milliseconds}};
  }
  return {{"original_bytes", report.original_bytes}, {"bytes", report.bytes},
          {"quantized", report.quantized},           {"kept", kept},
          {"unmatched", report.unmatched},           {"measured", measured}};
}

}  // namespace

frit_status* frit_quantize(const char* path, const frit_options* options, const char* settings,
                           const frit_sample* samples, size_t sample_count, frit_progress_callback on_progress,
                           void* user, const char* output, char** report) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({path, output}));
    if (sample_count > 0) FRIT_TRY(RequirePointers({samples}));
    FRIT_ASSIGN(const Settings chosen, ReadSettings(settings));
    std::vector<Sample> feeds(sample_count);
    for (size_t i = 0; i < sample_count; ++i) {
      FRIT_ASSIGN(feeds[i], MakeFeeds(samples[i].names, samples[i].values, samples[i].count));
    }
    const Progress progress = [&](const char* stage, size_t done, size_t total) {
      const bool goes_on = on_progress == nullptr || on_progress(user, stage, done, total) != 0;
      return goes_on ? OkStatus() : absl::CancelledError("the quantisation was stopped");
    };
    // The file is for any provider, and is held to the original at its own precision.
    frit_options portable = OrDefaults(options);
    portable.session.providers.clear();
    portable.session.passes.precision = kFloat32;
    FRIT_ASSIGN(const Report made, Quantize(ModelSource::OfFile(path, portable.ForImport()), portable.ForSession(),
                                            chosen, feeds, progress, output));
    return report != nullptr ? ReturnJson(Describe(made, sample_count), report) : OkStatus();
  });
}
