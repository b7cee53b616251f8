#pragma once

#include <unordered_map>
#include <vector>

#include "src/api/node_timer.h"

namespace frit::api {

// The time and the work of each node in one run, those in bodies too.
class NodeProfile final : public RunObserver {
 public:
  struct Total {
    const Node* node;
    const Node* parent;  // The node whose body holds it; null in the main graph.
    int64_t calls = 0;
    double microseconds = 0;  // Without those of the nodes in its bodies.
    double flops = 0, bytes = 0;
    std::vector<Shape> inputs, outputs;  // In the last call.
  };

  bool enters_bodies() const override { return true; }
  void BeforeNode(const Node& node) override;
  Status AfterNode(const Node& node, Fetch fetch) override;
  void NoteShapes(const Node& node, Span<const Shape> inputs, Span<const Shape> outputs) override;

  // In the order of their first calls.
  const std::vector<Total>& totals() const { return totals_; }
  // A long loop's later calls are left out.
  const std::vector<NodeTimer::Event>& events() const { return timer_.events(); }

 private:
  struct Call {
    size_t total;
    bool is_event;
    double begin;
  };

  NodeTimer timer_;
  std::vector<Total> totals_;
  std::unordered_map<const Node*, size_t> positions_;
  std::vector<Call> open_;
};

}  // namespace frit::api
