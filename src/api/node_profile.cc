#include "src/api/node_profile.h"

#include "src/api/node_work.h"

namespace frit::api {
namespace {

constexpr size_t kMaxEventsForBodies = 20'000;

}  // namespace

void NodeProfile::BeforeNode(const Node& node) {
  const auto [position, is_new] = positions_.try_emplace(&node, totals_.size());
  if (is_new) totals_.push_back({&node, open_.empty() ? nullptr : totals_[open_.back().total].node});
  const bool is_event = open_.empty() || events().size() < kMaxEventsForBodies;
  if (is_event) timer_.BeforeNode(node);
  open_.push_back({position->second, is_event, timer_.Microseconds()});
}

Status NodeProfile::AfterNode(const Node& node, Fetch fetch) {
  const Call call = open_.back();
  const double taken = timer_.Microseconds() - call.begin;
  open_.pop_back();
  ++totals_[call.total].calls;
  totals_[call.total].microseconds += taken;
  if (!open_.empty()) totals_[open_.back().total].microseconds -= taken;
  return call.is_event ? timer_.AfterNode(node, fetch) : OkStatus();
}

void NodeProfile::NoteShapes(const Node& node, Span<const Shape> inputs, Span<const Shape> outputs) {
  Total& total = totals_[positions_.at(&node)];
  total.flops += FlopsOf(node, inputs, outputs);
  total.bytes += BytesOf(node, inputs, outputs);
  total.inputs.assign(inputs.begin(), inputs.end());
  total.outputs.assign(outputs.begin(), outputs.end());
}

}  // namespace frit::api
