#include "src/api/json.h"
#include "src/api/node_timer.h"

using namespace frit;
using namespace frit::api;

namespace {

Json Trace(const NodeTimer& timer) {
  Json trace = Json::array();
  for (const auto& [node, begin, end] : timer.events()) {
    trace.push_back({{"name", node->def().short_name()},
                     {"cat", node->provider ? node->provider->name() : "cpu"},
                     {"ph", "X"},
                     {"ts", begin},
                     {"dur", end - begin},
                     {"pid", 1},
                     {"tid", 1},
                     {"args", {{"node", node->name}}}});
  }
  return {{"traceEvents", trace}};
}

}  // namespace

frit_status* frit_session_profile(const frit_session* session, const char* const* names,
                                  const frit_value* const* inputs, size_t count, char** json) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session, json}));
    FRIT_ASSIGN(const std::vector<Feed> feeds, MakeFeeds(names, inputs, count));
    NodeTimer timer;
    FRIT_TRY(session->session->Run(feeds, {.observer = &timer}).status());
    return ReturnJson(Trace(timer), json);
  });
}
