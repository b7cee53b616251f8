#include "tools/frit/commands.h"
#include "tools/frit/json.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

std::string Words(const std::string& a, const std::string& b) { return a.empty() || b.empty() ? a + b : a + " " + b; }

// What goes after --provider.
std::string ChoiceOf(const Json& provider, size_t ordinal) {
  const std::string name = provider[provider["origin"] == "path" ? "path" : "name"];
  return provider["devices"].size() > 1 ? name + ":" + std::to_string(ordinal) : name;
}

void PrintProvider(const Json& provider) {
  Table table;
  for (const Json& device : provider["devices"]) {
    table.push_back({ChoiceOf(provider, table.size()), Words(device["hardware_vendor"], device["type"]),
                     Words(device["provider"], device["metadata"].value("version", ""))});
  }
  if (table.empty()) table.push_back({"cannot be used: " + provider["error"].get<std::string>()});
  const std::string path = provider["path"];
  PrintSection(Printable(provider["name"].get<std::string>() + " (" + (path.empty() ? "built in" : path) + ")"), table);
}

}  // namespace

bool Providers(const Arguments& arguments) {
  std::vector<std::string> names = arguments.listed_providers;
  if (names.empty()) {
    for (const Json& provider : Json::parse(DescribeProviders())) names.push_back(provider["name"]);
  }
  Json report = Json::array();
  bool are_usable = true;
  for (const std::string& name : names) {
    report.push_back(Json::parse(DescribeProvider(name)));
    are_usable &= !report.back()["devices"].empty();
    if (!arguments.json) PrintProvider(report.back());
  }
  if (arguments.json) PrintJson(report);
  return are_usable || arguments.listed_providers.empty();
}

}  // namespace frit::cli
