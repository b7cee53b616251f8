#include <algorithm>

#include "tools/frit/inputs.h"
#include "tools/frit/json.h"
#include "tools/frit/profile.h"
#include "tools/frit/progress.h"
#include "tools/frit/stopwatch.h"
#include "tools/frit/system/system.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

// Through the C interface, with its arrays made beforehand, so that a time is the library's alone.
class TimedRun {
 public:
  TimedRun(const Session& session, const Inputs& inputs)
      : session_(session.handle()), outputs_(session.outputs().size()) {
    for (const auto& [name, value] : inputs) {
      names_.push_back(name.c_str());
      inputs_.push_back(value.handle());
    }
  }

  double Milliseconds() {
    const Stopwatch stopwatch;
    detail::Check(
        frit_session_run(session_, names_.data(), inputs_.data(), inputs_.size(), outputs_.data(), outputs_.size()));
    for (frit_value* output : outputs_) frit_value_free(output);
    return stopwatch.Milliseconds();
  }

 private:
  const frit_session* session_;
  std::vector<const char*> names_;
  std::vector<const frit_value*> inputs_;
  std::vector<frit_value*> outputs_;
};

std::vector<double> SortedTimes(TimedRun& run, std::optional<int> runs) {
  constexpr size_t kLeastRuns = 10;
  constexpr double kBudgetMs = 1000;
  std::vector<double> times;
  Progress progress("Timing", runs.value_or(0));
  const Stopwatch total;
  while (times.size() < runs.value_or(kLeastRuns) || (!runs && total.Milliseconds() < kBudgetMs)) {
    times.push_back(run.Milliseconds());
    progress.Advance();
  }
  std::sort(times.data(), times.data() + times.size());
  return times;
}

}  // namespace

bool Bench(const Arguments& arguments) {
  const Options options = MakeOptions(arguments);
  const Stopwatch loading;
  const Session session = LoadSession(arguments.model, options);
  Json report = {{"load_ms", loading.Milliseconds()}};
  const BoundInputs inputs = BindInputs(session, arguments);
  report["generated_inputs"] = inputs.generated;
  TimedRun run(session, inputs.values);
  report["first_run_ms"] = run.Milliseconds();
  const std::vector<double> times = SortedTimes(run, arguments.runs);
  report["runs"] = times.size();
  report["min_ms"] = times.front();
  for (const int percent : {50, 90, 99}) {
    report["p" + std::to_string(percent) + "_ms"] = times[times.size() * percent / 100];
  }
  report["peak_memory_bytes"] = PeakBytes();
  report["counters"] = Json::parse(session.Explain())["counters"];
  if (!arguments.profile.empty()) AddProfile(session, inputs.values, arguments.profile, report);

  if (arguments.json) {
    PrintJson(report);
    return true;
  }
  PrintGenerated(inputs);
  Print({{"Load", Duration(report["load_ms"])},
         {"First run", Duration(report["first_run_ms"])},
         {report["runs"].dump() + " runs", "min " + Duration(report["min_ms"]), "p50 " + Duration(report["p50_ms"]),
          "p90 " + Duration(report["p90_ms"]), "p99 " + Duration(report["p99_ms"])},
         {"Peak memory", Bytes(report["peak_memory_bytes"])}});
  PrintCounters(report["counters"]);
  if (report.contains("profile")) PrintProfile(report);
  return true;
}

}  // namespace frit::cli
