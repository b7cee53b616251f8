#include <map>

#include "src/api/json.h"
#include "src/runtime/difference.h"

using namespace frit;
using namespace frit::api;

namespace {

// A rewrite hands a value's name to whatever replaces it, so equal names in two graphs mean equal values.
std::map<std::string_view, const Value*> UniquelyNamedResults(const Graph& graph) {
  std::map<std::string_view, const Value*> values;
  for (const Node* node : graph.nodes()) {
    for (const Value* value : node->outputs()) {
      if (!value || value->name.empty()) continue;
      const auto [entry, added] = values.emplace(value->name, value);
      if (!added) entry->second = nullptr;
    }
  }
  std::erase_if(values, [](const auto& entry) { return !entry.second; });
  return values;
}

Json Describe(const Difference& difference, double tolerance) {
  return {{"agrees", !difference.Exceeds(tolerance)},
          {"comparable", !difference.incomparable},
          {"max_absolute_error", difference.absolute},
          {"relative_error", difference.relative()},
          {"cosine", difference.cosine()},
          {"top1_agreement", difference.top1_agreement()},
          {"overflows", difference.overflows}};
}

// Watches the reference's run, keeping the values that both graphs have, and then the other run.
class Tracer final : public RunObserver {
 public:
  Tracer(const Graph& graph, const Graph& reference, double tolerance) : tolerance_(tolerance) {
    const auto values = UniquelyNamedResults(graph);
    for (const auto& [name, value] : UniquelyNamedResults(reference)) {
      if (const auto twin = values.find(name); twin != values.end()) twins_[value] = twin->second;
    }
  }

  bool follows_overflow() const override { return true; }
  void BeforeNode(const Node& /*node*/) override {}

  Status AfterNode(const Node& node, Fetch fetch) override {
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (const auto twin = twins_.find(node.output(i)); twin != twins_.end()) {
        FRIT_ASSIGN(const Tensor tensor, fetch(i));
        if (tensor.defined()) {
          FRIT_ASSIGN(expected_[twin->second], tensor.Clone());
        }
        twins_.erase(twin);
      } else if (const auto entry = expected_.extract(node.output(i)); entry && first_divergence_.is_null()) {
        FRIT_ASSIGN(const Tensor tensor, fetch(i));
        FRIT_TRY(Check(node, *node.output(i), tensor, entry.mapped()));
      }
    }
    return OkStatus();
  }

  const Json& first_divergence() const { return first_divergence_; }
  int64_t compared() const { return compared_; }

 private:
  Status Check(const Node& node, const Value& value, const Tensor& tensor, const Tensor& expected) {
    ++compared_;
    FRIT_ASSIGN(const Difference difference, Measure(tensor, expected));
    if (!difference.Exceeds(tolerance_)) return OkStatus();
    first_divergence_ = {
        {"value", value.name}, {"node", node.name}, {"operator", node.def().short_name()}, {"rewrite", node.origin}};
    first_divergence_.update(Describe(difference, tolerance_));
    return OkStatus();
  }

  double tolerance_;
  std::map<const Value*, const Value*> twins_;
  std::map<const Value*, Tensor> expected_;
  int64_t compared_ = 0;
  Json first_divergence_;
};

StatusOr<Json> Compare(const Session& session, const Session& reference, Span<const Feed> feeds, double tolerance) {
  FRIT_REQUIRE(tolerance >= 0, "the tolerance is ", tolerance, "; expected zero or more");
  FRIT_REQUIRE(session.outputs().size() == reference.outputs().size(), "the two sessions are of different models");
  Tracer tracer(session.graph(), reference.graph(), tolerance);
  FRIT_ASSIGN(const std::vector<Datum> expected, reference.Run(feeds, {.observer = &tracer}));
  FRIT_ASSIGN(const std::vector<Datum> results, session.Run(feeds, {.observer = &tracer}));
  Json outputs = Json::array();
  bool agrees = true;
  for (size_t i = 0; i < results.size(); ++i) {
    FRIT_ASSIGN(const Difference difference, Measure(results[i], expected[i]));
    agrees &= !difference.Exceeds(tolerance);
    outputs.push_back({{"name", session.outputs()[i].name}});
    outputs.back().update(Describe(difference, tolerance));
  }
  return Json{{"agrees", agrees},
              {"tolerance", tolerance},
              {"outputs", outputs},
              {"values_compared", tracer.compared()},
              {"first_divergence", tracer.first_divergence()}};
}

}  // namespace

frit_status* frit_session_compare(const frit_session* session, const frit_session* reference, const char* const* names,
                                  const frit_value* const* inputs, size_t count, double tolerance, char** json) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session, reference, json}));
    FRIT_ASSIGN(const std::vector<Feed> feeds, MakeFeeds(names, inputs, count));
    FRIT_ASSIGN(const Session* tested, session->session->Serving(feeds));
    FRIT_ASSIGN(const Session* trusted, reference->session->Serving(feeds));
    FRIT_ASSIGN(const Json report, Compare(*tested, *trusted, feeds, tolerance));
    return ReturnJson(report, json);
  });
}
