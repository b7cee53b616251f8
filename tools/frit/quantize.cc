#include <algorithm>
#include <optional>
#include <utility>

#include "tools/frit/inputs.h"
#include "tools/frit/json.h"
#include "tools/frit/progress.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

constexpr size_t kMostRows = 12;

Json SettingsOf(const Arguments& arguments) {
  const Quantization& wanted = arguments.quantization;
  const bool in_blocks = wanted.weights == "int4", is_static = wanted.calibrates && !in_blocks;
  if (arguments.tolerance && wanted.samples.empty())
    throw UsageError("--tolerance needs samples to be measured on; give --samples or --calibrate");
  if (wanted.block_size && !in_blocks) throw UsageError("--block-size is for --weights int4");
  if (!wanted.ranges.empty() && !is_static) throw UsageError("--ranges is for --calibrate with int8 weights");
  if (wanted.percentile && wanted.ranges != "percentile") throw UsageError("--percentile is for --ranges percentile");
  Json settings = {{"method", in_blocks   ? "blocks"
                              : is_static ? "static"
                                          : "dynamic"},
                   {"exclude", arguments.kept_in_float32}};
  if (arguments.tolerance) settings["tolerance"] = *arguments.tolerance;
  if (wanted.block_size) settings["block_size"] = *wanted.block_size;
  if (!wanted.ranges.empty()) settings["calibration"] = wanted.ranges;
  if (wanted.percentile) settings["percentile"] = *wanted.percentile;
  return settings;
}

// JSON has no infinity, and holds null instead.
std::string Error(const Json& entry) {
  return entry["relative_error"].is_null() ? "inf" : Significant(entry["relative_error"]);
}

void PrintMeasured(const Json& measured) {
  std::vector<Json> outputs = measured["outputs"];
  if (outputs.size() > kMostRows) {
    const auto error = [](const Json& x) {
      return x["relative_error"].is_null() ? 1e300 : double{x["relative_error"]};
    };
    std::ranges::stable_sort(outputs, std::greater(), error);
  }
  Table table = {{"output", "relative", "cosine", "top-1"}};
  for (const Json& output : outputs) {
    table.push_back({output["name"], Error(output), Significant(output["cosine"], 6),
                     Significant(100 * output["top1_agreement"].get<double>(), 4) + "%"});
  }
  PrintSection("Errors against the original; samples: " + measured["samples"].dump(), Shorten(table, kMostRows));
  const double before = measured["original_milliseconds"], after = measured["milliseconds"];
  PrintSection("Speed on the first sample",
               {{Duration(after) + " against " + Duration(before) + ", " + Significant(before / after) + "x"}});
}

void PrintReport(const Json& report) {
  const double before = report["original_bytes"], after = report["bytes"];
  Print({{"Saved " + report["file"].get<std::string>() + ", " + Bytes(after) +
          (before > 0 ? ", " + Significant(after / before, 2) + " of the original's " + Bytes(before) : "")}});
  std::vector<std::string> counts;
  for (const auto& [op, count] : report["quantized"].items()) counts.push_back(count.dump() + " " + op);
  PrintSection("Quantised", {{Join(counts, ", ")}});
  Table kept;
  for (const Json& node : report["kept"]) kept.push_back({node["operator"], node["name"], Error(node)});
  PrintSection("Kept in float, with the error of quantising each alone", Shorten(kept, kMostRows));
  if (report["measured"].is_null()) {
    Print({{"Accuracy was not measured: give sample inputs with --samples DIR"}});
  } else {
    PrintMeasured(report["measured"]);
  }
}

}  // namespace

bool Quantize(const Arguments& arguments) {
  const std::string settings = SettingsOf(arguments).dump(-1, ' ', false, Json::error_handler_t::replace);
  const Options options = MakeOptions(arguments);
  std::vector<Inputs> samples;
  if (const std::string& folder = arguments.quantization.samples; !folder.empty())
    samples = LoadSamples(LoadSession(arguments.model, options), folder);

  std::optional<Progress> progress;
  std::string shown;
  const auto show = [&](const char* stage, size_t done, size_t total) {
    if (std::exchange(shown, stage) != stage) progress.emplace(stage, total > 1 ? total : 0);
    progress->Reach(done);
  };
  Json report = {{"file", arguments.output}};
  report.update(Json::parse(frit::Quantize(arguments.model, arguments.output, settings, samples, options, show)));
  progress.reset();
  for (const std::string name : report["unmatched"])
    Notice("--keep-fp32: no node or operator is called '" + name + "'");
  arguments.json ? PrintJson(report) : PrintReport(report);
  return true;
}

}  // namespace frit::cli
