#include <map>

#include "src/api/json.h"
#include "src/provider/region.h"

using namespace frit;
using namespace frit::api;

namespace {

using Counts = std::map<std::string, int64_t>;

// The graph that runs, bodies included.
struct Census {
  void Add(const Graph& graph, std::string_view outer_provider) {
    for (const Node* node : graph.nodes()) {
      const std::string_view provider = node->provider ? node->provider->name() : outer_provider;
      if (const RegionBody* body = BodyOfRegion(*node)) {
        AddRegion(*node, *body);
        continue;
      }
      ++nodes;
      ++operators[std::string(node->def().short_name())];
      for (const std::string_view op : node->absorbed) ++operators[std::string(op.substr(op.rfind('.') + 1))];
      if (node->is("frit.CopyToDevice") || node->is("frit.CopyToHost")) {
        copies.push_back({{"value", node->input(0)->name}, {"to", node->is("frit.CopyToHost") ? "host" : "device"}});
      } else {
        ++placement[std::string(provider)];
        assignments.push_back({{"node", node->name}, {"operator", node->def().short_name()}, {"provider", provider}});
      }
      if (node->is("frit.Elementwise")) continue;  // Its body is what it absorbed.
      for (const Graph* body : Subgraphs(*node)) Add(*body, provider);
    }
  }

  // A region counts as the nodes that its provider has claimed.
  void AddRegion(const Node& node, const RegionBody& body) {
    const size_t first = assignments.size();
    Add(body, body.provider.name());
    for (size_t i = first; i < assignments.size(); ++i) assignments[i]["region"] = node.name;
    regions.push_back({{"name", node.name}, {"provider", body.provider.name()}, {"nodes", assignments.size() - first}});
    for (const auto& [value, to_device] : body.compiled.copies)
      copies.push_back({{"value", value}, {"to", to_device ? "device" : "host"}});
  }

  int64_t nodes = 0;
  Counts operators;
  Counts placement;
  Json assignments = Json::array();
  Json regions = Json::array();
  Json copies = Json::array();
};

Json DescribePorts(const std::vector<frit_port>& ports) {
  Json list = Json::array();
  for (const frit_port& port : ports) {
    list.push_back({{"name", port.port.name}, {"type", port.type}});
    if (port.port.default_value.defined()) list.back()["has_default"] = true;
  }
  return list;
}

Json Explain(const frit_session& handle) {
  const Session& session = *handle.session;
  Census census;
  census.Add(session.graph(), session.options().providers.back()->name());
  Counts rewrites;
  for (const RewriteLog::Entry& entry : session.log().applied()) ++rewrites[std::string(entry.rule)];
  Json near_misses = Json::array();
  for (const RewriteLog::Entry& entry : session.log().refused()) {
    near_misses.push_back({{"rule", entry.rule}, {"node", entry.node}, {"reason", entry.reason}});
  }
  Json device = Json::object(), counters = Json::object();
  for (const auto& provider : session.options().providers) {
    for (const auto& [name, fact] : provider->facts()) device[name] = fact;
    for (const auto& [name, count] : provider->counts()) counters[std::string(name)] = count;
  }
  const MemoryUse memory = session.memory_use();
  return {{"inputs", DescribePorts(handle.inputs)},
          {"outputs", DescribePorts(handle.outputs)},
          {"nodes", census.nodes},
          {"operators", census.operators},
          {"rewrites", rewrites},
          {"near_misses", near_misses},
          {"placement", census.placement},
          {"assignments", census.assignments},
          {"regions", census.regions},
          {"copies", census.copies},
          {"device", device},
          {"counters", counters},
          {"weight_bytes", memory.weight_bytes},
          {"mapped_weight_bytes", memory.mapped_bytes},
          {"arena_bytes", memory.arena_bytes}};
}

}  // namespace

frit_status* frit_session_explain(const frit_session* session, char** json) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session, json}));
    return ReturnJson(Explain(*session), json);
  });
}
