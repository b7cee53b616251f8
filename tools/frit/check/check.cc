#include <algorithm>
#include <cmath>

#include "tools/frit/check/trial.h"
#include "tools/frit/json.h"
#include "tools/frit/progress.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

// A few roundings each. That of fp32 is well below what TF32 would add.
constexpr Precision kPrecisions[] = {{"fp32", FRIT_FLOAT32, false, 2e-5},
                                     {"tf32", FRIT_FLOAT32, true, 4e-3},
                                     {"fp16", FRIT_FLOAT16, false, 4e-3},
                                     {"bf16", FRIT_BFLOAT16, false, 3e-2}};

// Any session tells of its provider's device, and of the counters that all sessions share.
Session OpenProbe(const Arguments& arguments) {
  Sketch model(FRIT_FLOAT32, FRIT_FLOAT32);
  model.Op("Identity", {model.Input({1})});
  return Session::FromBytes(model.Serialize(), MakeOptions(arguments));
}

Json Ask(const Session& probe, const std::string& member) { return Json::parse(probe.Explain())[member]; }

// A right result may still have come the slow way.
std::vector<std::string> Fallbacks(const Json& before, const Json& after) {
  std::vector<std::string> found;
  for (const auto& [name, count] : after.items()) {
    const int64_t added = count.get<int64_t>() - before.at(name).get<int64_t>();
    const bool is_failure = name.ends_with("refusals") || name.starts_with("failed");
    if (is_failure ? added > 0 : name == "graph_replays" && added == 0)
      found.push_back(std::to_string(added) + " " + name);
  }
  return found;
}

Json Try(const Family& family, const Precision& precision, const Arguments& arguments, const Session& probe) {
  Json result = {{"family", family.name}, {"precision", precision.name}, {"error", nullptr}};
  std::vector<std::string> faults;
  try {
    const Json before = Ask(probe, "counters");
    const double error = MeasureError(family, precision, arguments);
    faults = Fallbacks(before, Ask(probe, "counters"));
    if (std::isinf(error)) {
      faults.emplace_back("an output has a wrong shape, a wrong integer or a number that is not finite");
    } else {
      result["error"] = error;
      if (error > precision.tolerance) {
        faults.push_back("an error of " + Significant(error, 2) + ", over " + Significant(precision.tolerance));
      }
    }
  } catch (const std::exception& error) {
    faults.emplace_back(error.what());
  }
  result["passed"] = faults.empty();
  if (!faults.empty()) result["reason"] = Join(faults, "; ");
  return result;
}

std::vector<Family> Choose(const std::vector<std::string>& words) {
  const auto has = [](const Family& family, const std::string& word) { return family.name.find(word) != word.npos; };
  for (const std::string& word : words) {
    if (std::ranges::none_of(Families(), [&](const Family& family) { return has(family, word); })) {
      throw UsageError("no family of kernels has '" + word + "' in its name; `frit check` lists them");
    }
  }
  std::vector<Family> chosen;
  for (const Family& family : Families()) {
    const auto names_it = [&](const std::string& word) { return has(family, word); };
    if (words.empty() || std::ranges::any_of(words, names_it)) chosen.push_back(family);
  }
  return chosen;
}

// Line by line, so that a crash leaves what came before it.
void PrintRow(std::string_view name, const std::vector<std::string>& cells) {
  constexpr size_t kNameWidth = 34, kCellWidth = 10;
  std::string line = "  " + std::string(name);
  for (size_t i = 0; i < cells.size(); ++i) {
    line.resize(std::max(line.size(), kNameWidth + i * kCellWidth), ' ');
    line += cells[i];
  }
  std::cout << line << '\n' << std::flush;
}

}  // namespace

bool Check(const Arguments& arguments) {
  const std::vector<Family> families = Choose(arguments.families);
  const Session probe = OpenProbe(arguments);
  Json device = {{"frit", frit_version()}, {"provider", arguments.provider}};
  device.update(Ask(probe, "device"));
  if (!arguments.json) {
    PrintDevice(device);
    std::cout << "Relative errors against the plain fp32 CPU run\n";
    std::vector<std::string> heading;
    for (const Precision& precision : kPrecisions) heading.emplace_back(precision.name);
    PrintRow("", heading);
  }

  Json results = Json::array();
  std::vector<std::string> failures;
  for (const Family& family : families) {
    std::vector<std::string> cells;
    for (const Precision& precision : kPrecisions) {
      if (family.storage == Storage::kFloat32 && !cells.empty()) break;
      const Json result = WithProgress("Checking", [&] { return Try(family, precision, arguments, probe); });
      results.push_back(result);
      cells.push_back(result["passed"] ? Significant(result["error"], 2) : "FAIL");
      if (result["passed"]) continue;
      failures.push_back(std::string(family.name) + " in " + std::string(precision.name) + ": " +
                         result["reason"].get<std::string>());
    }
    if (!arguments.json) PrintRow(family.name, cells);
  }

  const size_t passed = results.size() - failures.size();
  if (arguments.json) {
    PrintJson({{"device", device},
               {"passed", passed},
               {"failed", failures.size()},
               {"results", results},
               {"counters", Ask(probe, "counters")}});
  } else {
    PrintCounters(Ask(probe, "counters"));
    for (const std::string& failure : failures) std::cout << Printable("FAIL " + failure) << '\n';
    std::cout << passed << " passed, " << failures.size() << " failed\n";
  }
  return failures.empty();
}

}  // namespace frit::cli
