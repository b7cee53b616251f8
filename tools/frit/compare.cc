#include "tools/frit/inputs.h"
#include "tools/frit/json.h"
#include "tools/frit/progress.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

// Well above what rounding adds up to over a deep model.
double DefaultTolerance(const Arguments& arguments) {
  if (arguments.precision == FRIT_BFLOAT16) return 1e-1;
  return arguments.precision == FRIT_FLOAT16 || arguments.tf32 ? 2e-2 : 1e-3;
}

// JSON has no infinity, and holds null instead.
std::string Number(const Json& number, int digits = 3) {
  return number.is_null() ? "inf" : Significant(number, digits);
}

std::string Verdict(const Json& difference) {
  if (difference["agrees"]) return "agrees";
  if (difference["overflows"] > 0) return "overflows in " + difference["overflows"].dump() + " elements";
  return difference["comparable"] ? "diverges" : "differs";
}

void PrintReport(const Json& report) {
  Table table = {{"output", "absolute", "relative", "cosine", "top-1", ""}};
  for (const Json& output : report["outputs"]) {
    table.push_back({output["name"], Number(output["max_absolute_error"]), Number(output["relative_error"]),
                     Number(output["cosine"], 7), Significant(100 * output["top1_agreement"].get<double>(), 4) + "%",
                     Verdict(output)});
  }
  PrintSection("Errors against the plain fp32 CPU run", table);
  const Json& first = report["first_divergence"];
  if (first.is_null()) {
    std::cout << "All " << report["values_compared"]
              << " values that the two runs share are within a relative error of " << report["tolerance"] << '\n';
    return;
  }
  const std::string rewrite = first["rewrite"];
  PrintSection("First value to diverge",
               {{"value", first["value"]},
                {"error", Verdict(first) + ", relative error " + Number(first["relative_error"])},
                {"node", first["operator"].get<std::string>() + " '" + first["node"].get<std::string>() + "'"},
                {"made by", rewrite.empty() ? "the model file" : "the rewrite " + rewrite}});
}

}  // namespace

bool Compare(const Arguments& arguments) {
  const Session session = LoadSession(arguments.model, MakeOptions(arguments));
  const Session reference = LoadSession(arguments.model, PlainOptions(arguments));
  const BoundInputs inputs = BindInputs(session, arguments);
  const double tolerance = arguments.tolerance.value_or(DefaultTolerance(arguments));
  Json report =
      Json::parse(WithProgress("Comparing", [&] { return session.Compare(reference, inputs.values, tolerance); }));
  report["generated_inputs"] = inputs.generated;
  if (arguments.json) {
    PrintJson(report);
  } else {
    PrintGenerated(inputs);
    PrintReport(report);
  }
  return report["agrees"];
}

}  // namespace frit::cli
