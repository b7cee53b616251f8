#include "src/api/session_profile.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "src/api/json.h"
#include "src/base/atomic_file.h"

namespace frit::api {
namespace {

// As in ONNX Runtime. Runs past it are not timed.
constexpr size_t kMaxEvents = 1'000'000;

Json DescribeNode(const Node& node) {
  const std::string provider = absl::AsciiStrToUpper(node.provider->name());
  return {{"cat", "Node"},
          {"name", node.name + "_kernel_time"},
          {"args", {{"op_name", node.def().short_name()}, {"provider", provider + "ExecutionProvider"}}}};
}

}  // namespace

void SessionProfile::Loaded() { Record(NodeTimer(origin_), "session_initialization", 0); }

StatusOr<std::vector<Datum>> SessionProfile::Run(const Session& session, Span<const Feed> feeds, RunOptions options) {
  NodeTimer timer(origin_);
  if (const std::scoped_lock lock(mutex_); !ended_ && events_.size() < kMaxEvents) options.observer = &timer;
  const double begin = timer.Microseconds();
  StatusOr<std::vector<Datum>> outputs = session.Run(feeds, options);
  if (options.observer != nullptr) Record(timer, "model_run", begin);
  return outputs;
}

void SessionProfile::Record(const NodeTimer& timer, const char* phase, double begin) {
  const double end = timer.Microseconds();
  const std::scoped_lock lock(mutex_);
  const int thread = threads_.emplace(std::this_thread::get_id(), threads_.size() + 1).first->second;
  for (const NodeTimer::Event& event : timer.events()) events_.push_back({event, nullptr, thread});
  events_.push_back({{nullptr, begin, end}, phase, thread});
}

StatusOr<std::string> SessionProfile::End() {
  const std::scoped_lock lock(mutex_);
  if (ended_) return "";
  // Microseconds keep apart the files of sessions that are made together.
  const absl::Time start = absl::FromChrono(started_);
  std::string path =
      StrCat(prefix_, absl::FormatTime("_%Y-%m-%d_%H-%M-%S_%E6f", start, absl::LocalTimeZone()), ".json");
  std::string text;
  for (const auto& [time, phase, thread] : events_) {
    Json event = time.node != nullptr ? DescribeNode(*time.node)
                                      : Json{{"cat", "Session"}, {"name", phase}, {"args", Json::object()}};
    event.update({{"ph", "X"},
                  {"ts", std::llround(time.begin)},
                  {"dur", std::llround(time.end - time.begin)},
                  {"pid", 1},
                  {"tid", thread}});
    absl::StrAppend(&text, text.empty() ? "[\n" : ",\n", ToText(event));
  }
  FRIT_TRY(WriteFile(path, text + "\n]\n"));
  ended_ = true;
  events_ = {};
  return path;
}

}  // namespace frit::api
