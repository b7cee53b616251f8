#include "providers/cpu/peak.h"
#include "src/api/json.h"
#include "src/api/node_profile.h"
#include "src/runtime/runtime_kernels.h"

using namespace frit;
using namespace frit::api;

namespace {

std::string_view ProviderOf(const Node& node) { return node.provider != nullptr ? node.provider->name() : "cpu"; }

Json Trace(const NodeProfile& profile) {
  Json trace = Json::array();
  for (const auto& [node, begin, end] : profile.events()) {
    trace.push_back({{"name", node->def().short_name()},
                     {"cat", ProviderOf(*node)},
                     {"ph", "X"},
                     {"ts", begin},
                     {"dur", end - begin},
                     {"pid", 1},
                     {"tid", 1},
                     {"args", {{"node", node->name}}}});
  }
  return trace;
}

// Null stands for one that is left out.
Json DescribeOperands(const Values& values, const std::vector<Shape>& shapes) {
  Json list = Json::array();
  for (size_t i = 0; i < shapes.size(); ++i) {
    Json& item = list.emplace_back();
    if (values[i] == nullptr) continue;
    const bool is_tensor = values[i]->fact.kind == Kind::kTensor;
    item["type"] = is_tensor ? StrCat(values[i]->dtype()) : values[i]->fact.ToString();
    if (is_tensor) item["shape"] = std::vector<int64_t>(shapes[i].begin(), shapes[i].end());
  }
  return list;
}

Json DescribeNodes(const NodeProfile& profile, double peak_flops) {
  double whole = 0;
  for (const NodeProfile::Total& total : profile.totals()) whole += total.microseconds;
  Json nodes = Json::array();
  for (const NodeProfile::Total& total : profile.totals()) {
    const Node& node = *total.node;
    Json row = {{"name", node.name},
                {"operator", node.def().short_name()},
                {"provider", ProviderOf(node)},
                {"inputs", DescribeOperands(node.inputs(), total.inputs)},
                {"outputs", DescribeOperands(node.outputs(), total.outputs)},
                {"calls", total.calls},
                {"ms", total.microseconds / 1e3},
                {"share", whole > 0 ? total.microseconds / whole : 0}};
    if (total.parent != nullptr) row["inside"] = total.parent->name;
    const double seconds = total.microseconds / 1e6;
    if (seconds > 0 && !HasBodies(node)) row["bytes_per_second"] = total.bytes / seconds;
    if (seconds > 0 && total.flops > 0) {
      row["flops_per_second"] = total.flops / seconds;
      if (node.provider == nullptr || node.provider->capabilities().is_host)
        row["share_of_peak"] = total.flops / seconds / peak_flops;
    }
    nodes.push_back(std::move(row));
  }
  return nodes;
}

}  // namespace

frit_status* frit_session_profile(const frit_session* session, const char* const* names,
                                  const frit_value* const* inputs, size_t count, char** json) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session, json}));
    FRIT_ASSIGN(const std::vector<Feed> feeds, MakeFeeds(names, inputs, count));
    NodeProfile profile;
    FRIT_TRY(session->session->Run(feeds, {.observer = &profile}).status());
    const double peak = cpu::MeasurePeakFlops(*session->session->options().pool);
    return ReturnJson(
        {{"traceEvents", Trace(profile)}, {"nodes", DescribeNodes(profile, peak)}, {"peak_flops_per_second", peak}},
        json);
  });
}
