#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tools/frit/commands.h"
#include "tools/frit/elements.h"
#include "tools/frit/json.h"
#include "tools/frit/progress.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

namespace fs = std::filesystem;

Tolerance ReadTolerance(const fs::path& folder) {
  const Tolerance standard;
  std::ifstream file(folder / "data.json");
  if (!file) return standard;
  try {
    const Json data = Json::parse(file);
    return {data.value("rtol", standard.relative), data.value("atol", standard.absolute)};
  } catch (const Json::exception& error) {
    const std::string cause = error.what();
    throw std::runtime_error("data.json does not hold a JSON object of tolerances:" + cause.substr(cause.find(' ')));
  }
}

std::vector<fs::path> DataSets(const fs::path& folder) {
  std::vector<fs::path> sets;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("test_data_set_")) sets.push_back(entry.path());
  }
  if (sets.empty()) throw std::runtime_error("there is no test_data_set_N folder");
  std::ranges::sort(sets);
  return sets;
}

struct Binding {
  size_t port;
  Value value;
};

// A file belongs to the port that it names, or else to the one at its position.
std::vector<Binding> LoadValues(const fs::path& set, const std::string& prefix, const std::vector<Port>& ports) {
  std::vector<Binding> bindings;
  for (size_t position = 0;; ++position) {
    const fs::path file = set / (prefix + std::to_string(position) + ".pb");
    if (!fs::exists(file)) return bindings;
    if (position >= ports.size()) throw std::runtime_error("the model has no place for " + file.filename().string());
    std::string name;
    Value value = Value::Load(file.string(), ports[position], &name);
    const auto named = std::ranges::find(ports, name, &Port::name);
    if (named == ports.end() || name == ports[position].name()) {
      bindings.push_back({position, value});
    } else {
      bindings.push_back({static_cast<size_t>(named - ports.begin()), Value::Load(file.string(), *named)});
    }
  }
}

// Throws unless the outputs are as expected.
void CheckDataSet(const Session& session, const fs::path& set, Tolerance tolerance) {
  std::vector<Port> input_ports = session.inputs();
  std::ranges::stable_partition(input_ports, [](const Port& port) { return !port.has_default(); });
  Inputs inputs;
  for (const auto& [port, value] : LoadValues(set, "input_", input_ports))
    inputs.emplace(input_ports[port].name(), value);

  const std::vector<Port> output_ports = session.outputs();
  const std::vector<Binding> expected = LoadValues(set, "output_", output_ports);
  if (expected.empty()) throw std::runtime_error("there is no output_0.pb");
  const std::vector<Value> outputs = session.Run(inputs);
  for (const auto& [port, value] : expected) {
    if (const auto mismatch = FindMismatch(outputs[port], value, tolerance)) {
      throw std::runtime_error("output '" + output_ports[port].name() + "': " + *mismatch);
    }
  }
}

std::optional<std::string> FindFailure(const fs::path& folder, const Options& options) {
  std::string stage;
  try {
    const Session session((folder / "model.onnx").string(), options);
    const Tolerance tolerance = ReadTolerance(folder);
    for (const fs::path& set : DataSets(folder)) {
      stage = set.filename().string() + ": ";
      CheckDataSet(session, set, tolerance);
    }
    return std::nullopt;
  } catch (const std::exception& error) {
    std::string message = stage + error.what();
    std::ranges::replace(message, '\n', ' ');
    return message;
  }
}

}  // namespace

bool Test(const Arguments& arguments) {
  const Options options = MakeOptions(arguments);
  Json failures = Json::array();
  std::optional<Progress> progress(std::in_place, "Testing", arguments.folders.size());
  for (const std::string& folder : arguments.folders) {
    const std::optional<std::string> failure = FindFailure(folder, options);
    progress->Advance();
    if (!failure) continue;
    failures.push_back({{"folder", folder}, {"reason", *failure}});
    if (!arguments.json) std::cout << Printable("FAIL " + folder + ": " + *failure) << '\n' << std::flush;
  }
  progress.reset();
  const size_t passed = arguments.folders.size() - failures.size();
  if (arguments.json) {
    PrintJson({{"passed", passed}, {"failed", failures.size()}, {"failures", failures}});
  } else {
    std::cout << passed << " passed, " << failures.size() << " failed\n";
  }
  return failures.empty();
}

}  // namespace frit::cli
