#include <algorithm>

#include "tools/frit/inputs.h"
#include "tools/frit/json.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

Table Ports(const Json& ports) {
  Table table;
  for (const Json& port : ports) {
    table.push_back({port["name"], port["type"], port.contains("has_default") ? "has a default" : ""});
  }
  return Shorten(table, 5);
}

// "12 Linear, 6 Attention, ...", the most frequent first, over as many lines as it takes.
Table Counts(const Json& counts) {
  constexpr size_t kWidth = 100;
  std::multimap<int64_t, std::string, std::greater<>> ranking;
  for (const auto& [name, count] : counts.items()) ranking.emplace(count, count.dump() + " " + name);
  Table lines;
  for (const auto& [count, text] : ranking) {
    if (!lines.empty()) lines.back()[0] += ", ";
    if (lines.empty() || lines.back()[0].size() + text.size() > kWidth) lines.push_back({""});
    lines.back()[0] += text;
  }
  return lines;
}

// Every layer of a model misses for the same reason, so one node stands for them all.
Table NearMisses(const Json& misses) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const Json& miss : misses) groups[{miss["rule"], miss["reason"]}].push_back(miss["node"]);
  Table table;
  for (const auto& [cause, nodes] : groups) {
    const std::string others = nodes.size() > 1 ? " and " + std::to_string(nodes.size() - 1) + " more" : "";
    table.push_back({cause.first, "at '" + nodes[0] + "'" + others + ": " + cause.second});
  }
  return Shorten(table, 8);
}

Table Copies(const Json& copies) {
  Table table;
  for (const Json& copy : copies) table.push_back({"to " + copy["to"].get<std::string>(), copy["value"]});
  return Shorten(table, 6);
}

// Nothing, if one provider has every node.
void PrintAssignments(const Json& report) {
  if (report["placement"].size() < 2) return;
  std::map<std::string, Json> operators;
  for (const Json& node : report["assignments"]) {
    Json& count = operators[node["provider"]][node["operator"].get<std::string>()];
    count = count.is_null() ? 1 : count.get<int64_t>() + 1;
  }
  for (const auto& [provider, counts] : operators) PrintSection(Printable("On " + provider), Counts(counts));
}

Table Regions(const Json& regions) {
  Table table;
  for (const Json& region : regions) table.push_back({region["name"], region["nodes"].dump() + " nodes"});
  return Shorten(table, 6);
}

Table OrNone(const Table& table) { return table.empty() ? Table{{"none"}} : table; }

// The arena is planned for a set of shapes, so it takes a run to know its size.
std::optional<BoundInputs> TryRun(const Session& session, const Arguments& arguments) {
  try {
    BoundInputs inputs = BindInputs(session, arguments);
    session.Run(inputs.values);
    return inputs;
  } catch (const std::runtime_error& error) {
    if (!arguments.inputs.empty()) throw;
    Notice(std::string("the arena's size is unknown, as generated inputs did not suit the model: ") + error.what());
    return std::nullopt;
  }
}

}  // namespace

void PrintDevice(const Json& device) {
  Table table;
  for (const auto& [name, fact] : device.items()) table.push_back({name, fact});
  PrintSection("Device", table);
}

void PrintCounters(const Json& counters) {
  Table table;
  for (const auto& [name, count] : counters.items()) table.push_back({name, count.dump()});
  PrintSection("Provider's counters", table);
}

bool Explain(const Arguments& arguments) {
  const Session session = LoadSession(arguments.model, MakeOptions(arguments));
  if (arguments.dot) {
    std::cout << Printable(session.Draw());
    return true;
  }
  const std::optional<BoundInputs> ran = TryRun(session, arguments);
  Json report = Json::parse(session.Explain());
  if (!ran) report["arena_bytes"] = nullptr;
  if (ran) report["generated_inputs"] = ran->generated;
  if (arguments.json) {
    PrintJson(report);
    return true;
  }
  PrintSection("Inputs", OrNone(Ports(report["inputs"])));
  PrintSection("Outputs", Ports(report["outputs"]));
  PrintSection("Operators, in " + report["nodes"].dump() + " nodes", Counts(report["operators"]));
  PrintSection("Fusions and other rewrites", OrNone(Counts(report["rewrites"])));
  PrintSection("Near misses", OrNone(NearMisses(report["near_misses"])));
  std::vector<std::string> places;
  for (const auto& [provider, nodes] : report["placement"].items()) places.push_back(nodes.dump() + " on " + provider);
  places.push_back(std::to_string(report["copies"].size()) + " copies");
  PrintSection("Placement", {{Join(places, ", ")}});
  PrintAssignments(report);
  PrintSection("Regions", Regions(report["regions"]));
  PrintSection("Copies", Copies(report["copies"]));
  PrintDevice(report["device"]);
  PrintCounters(report["counters"]);
  std::string arena = ran ? Bytes(report["arena_bytes"]) : "unknown";
  if (ran && !ran->generated.empty()) {
    arena += " for generated inputs such as " + ran->generated[0] + " " + TypeText(ran->values.at(ran->generated[0]));
  }
  std::string weights = Bytes(report["weight_bytes"]);
  if (!arguments.weight_cache.empty()) weights += " (" + Bytes(report["mapped_weight_bytes"]) + " in the cache)";
  PrintSection("Memory", {{"weights " + weights + ", arena " + arena}});
  return true;
}

}  // namespace frit::cli
