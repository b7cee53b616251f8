#include "tools/frit/profile.h"

#include <cmath>
#include <filesystem>
#include <fstream>

#include "tools/frit/text.h"

namespace frit::cli {
namespace {

Json SlowestFirst(const Json& rows) {
  std::multimap<double, const Json*, std::greater<>> ranking;
  for (const Json& row : rows) ranking.emplace(row["ms"], &row);
  Json sorted = Json::array();
  for (const auto& [milliseconds, row] : ranking) sorted.push_back(*row);
  return sorted;
}

Json ByOperator(const Json& nodes) {
  std::map<std::string, std::pair<int, double>> totals;
  for (const Json& node : nodes) {
    auto& [count, milliseconds] = totals[node["operator"]];
    ++count;
    milliseconds += node["ms"].get<double>();
  }
  Json rows = Json::array();
  for (const auto& [name, total] : totals)
    rows.push_back({{"operator", name}, {"nodes", total.first}, {"ms", total.second}});
  return rows;
}

std::string Percent(double share) { return Significant(std::round(1000 * share) / 10) + "%"; }

// The end of an exporter's long name tells the most.
std::string Abridged(const std::string& name) {
  constexpr size_t kMostBytes = 36;
  if (name.size() <= kMostBytes) return name;
  size_t start = name.size() - kMostBytes + 3;
  while (start < name.size() && (name[start] & 0xC0) == 0x80) ++start;  // Not inside a character.
  return "..." + name.substr(start);
}

// The first `most` that are more than scalars, without their types: "[1, 128, 768] [768, 3072]".
std::string MainShapes(const Json& operands, size_t most) {
  std::vector<std::string> shapes;
  for (const Json& operand : operands) {
    if (shapes.size() < most && operand.contains("shape") && !operand["shape"].empty())
      shapes.push_back(ShapeText(operand["shape"]));
  }
  return shapes.empty() ? "[]" : Join(shapes, " ");
}

std::string Rate(const Json& node) {
  if (node.contains("flops_per_second")) {
    const std::string rate = Significant(node["flops_per_second"].get<double>() / 1e9) + " GFLOP/s";
    return node.contains("share_of_peak") ? rate + ", " + Percent(node["share_of_peak"]) + " of peak" : rate;
  }
  return node.contains("bytes_per_second") ? Bytes(node["bytes_per_second"]) + "/s" : "";
}

void PrintOperators(const Json& rows) {
  double total = 0;
  for (const Json& row : rows) total += row["ms"].get<double>();
  Table table = {{"operator", "nodes", "time", "share"}};
  for (const Json& row : rows) {
    const double milliseconds = row["ms"];
    table.push_back({row["operator"], row["nodes"].dump(), Duration(milliseconds), Percent(milliseconds / total)});
  }
  PrintSection("Time by operator", table);
}

void PrintNodes(const Json& nodes, double peak_flops) {
  constexpr size_t kRows = 12;
  Table table = {{"node", "operator", "shapes", "time", "share", "rate"}};
  for (const Json& node : nodes) {
    const std::string calls = node["calls"] == 1 ? "" : " x" + node["calls"].dump();
    table.push_back({Abridged(node["name"]), node["operator"].get<std::string>() + calls,
                     MainShapes(node["inputs"], 2) + " -> " + MainShapes(node["outputs"], 1), Duration(node["ms"]),
                     Percent(node["share"]), Rate(node)});
  }
  PrintSection("Slowest nodes, against a peak of " + Significant(peak_flops / 1e9) + " GFLOP/s in float32",
               Shorten(table, 1 + kRows));
}

}  // namespace

void AddProfile(const Session& session, const Inputs& inputs, const std::string& path, Json& report) {
  const std::string text = session.Profile(inputs);
  if (!(std::ofstream(std::filesystem::path(path), std::ios::binary) << text << std::flush))
    throw std::runtime_error("cannot write " + path);
  const Json trace = Json::parse(text);
  report["profile"] = SlowestFirst(ByOperator(trace["nodes"]));
  report["nodes"] = SlowestFirst(trace["nodes"]);
  report["peak_flops_per_second"] = trace["peak_flops_per_second"];
}

void PrintProfile(const Json& report) {
  PrintOperators(report["profile"]);
  PrintNodes(report["nodes"], report["peak_flops_per_second"]);
}

}  // namespace frit::cli
