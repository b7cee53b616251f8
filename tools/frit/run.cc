#include <filesystem>

#include "tools/frit/elements.h"
#include "tools/frit/inputs.h"
#include "tools/frit/json.h"
#include "tools/frit/progress.h"
#include "tools/frit/stopwatch.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

// Files are numbered, because an output's name may be anything. What NumPy cannot hold goes in a .pb file.
std::string Save(const Value& value, const std::filesystem::path& folder, size_t index) {
  const std::string stem = (folder / ("output_" + std::to_string(index))).string();
  try {
    value.Save(stem + ".npy");
    return stem + ".npy";
  } catch (const Error& error) {
    if (error.code() != FRIT_UNSUPPORTED) throw;
  }
  value.Save(stem + ".pb");
  return stem + ".pb";
}

}  // namespace

bool Run(const Arguments& arguments) {
  const Options options = MakeOptions(arguments);
  const Stopwatch loading;
  const Session session = LoadSession(arguments.model, options);
  const double load_ms = loading.Milliseconds();
  const BoundInputs inputs = BindInputs(session, arguments);
  const Stopwatch running;
  const std::vector<Value> outputs = WithProgress("Running", [&] { return session.Run(inputs.values); });
  const double run_ms = running.Milliseconds();

  if (std::error_code error; !arguments.output.empty()) {
    std::filesystem::create_directories(arguments.output, error);
    if (error) throw std::runtime_error("cannot create the folder " + arguments.output + ": " + error.message());
  }
  const std::vector<Port> ports = session.outputs();
  Json described = Json::array();
  Table table;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& output = outputs[i];
    described.push_back({{"name", ports[i].name()}, {"type", TypeText(output)}, {"shape", output.shape()}});
    table.push_back({ports[i].name(), TypeText(output), Preview(output)});
    if (arguments.output.empty()) continue;
    const std::string file = Save(output, arguments.output, i);
    described.back()["file"] = file;
    table.back().push_back(file);
  }
  if (arguments.json) {
    PrintJson(
        {{"outputs", described}, {"generated_inputs", inputs.generated}, {"load_ms", load_ms}, {"run_ms", run_ms}});
  } else {
    PrintGenerated(inputs);
    PrintSection("Outputs", table);
    std::cout << "Loaded in " << Duration(load_ms) << ", ran in " << Duration(run_ms) << '\n';
  }
  return true;
}

}  // namespace frit::cli
