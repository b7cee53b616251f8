#include "src/onnx/node_order.h"

#include <utility>

namespace frit {
namespace {

std::vector<std::string_view> NamesRead(const onnx_NodeProto* node) {
  std::vector<std::string_view> names = CapturedNames(node);
  for (const upb_StringView input : Repeated(onnx_NodeProto_input, node)) names.push_back(View(input));
  return names;
}

}  // namespace

HashSet<std::string_view> NamesDefined(const onnx_GraphProto* graph) {
  HashSet<std::string_view> names = {""};
  for (const auto* input : Repeated(onnx_GraphProto_input, graph)) names.insert(View(onnx_ValueInfoProto_name(input)));
  for (const auto* tensor : Repeated(onnx_GraphProto_initializer, graph))
    names.insert(View(onnx_TensorProto_name(tensor)));
  for (const auto* sparse : Repeated(onnx_GraphProto_sparse_initializer, graph)) {
    if (const auto* values = onnx_SparseTensorProto_values(sparse)) names.insert(View(onnx_TensorProto_name(values)));
  }
  for (const auto* node : Repeated(onnx_GraphProto_node, graph)) {
    for (const upb_StringView output : Repeated(onnx_NodeProto_output, node)) names.insert(View(output));
  }
  return names;
}

// The parser's depth limit bounds the recursion through bodies.
std::vector<std::string_view> CapturedNames(const onnx_NodeProto* node) {
  std::vector<std::string_view> captured;
  HashSet<std::string_view> seen;
  for (const auto* attribute : Repeated(onnx_NodeProto_attribute, node)) {
    const onnx_GraphProto* body = onnx_AttributeProto_g(attribute);
    if (body == nullptr) continue;
    const HashSet<std::string_view> defined = NamesDefined(body);
    const auto read = [&](std::string_view name) {
      if (!defined.contains(name) && seen.insert(name).second) captured.push_back(name);
    };
    for (const auto* inner : Repeated(onnx_GraphProto_node, body)) {
      for (const std::string_view name : NamesRead(inner)) read(name);
    }
    for (const auto* output : Repeated(onnx_GraphProto_output, body)) read(View(onnx_ValueInfoProto_name(output)));
  }
  return captured;
}

bool IsConstant(const onnx_NodeProto* node) {
  const std::string_view domain = View(onnx_NodeProto_domain(node));
  return View(onnx_NodeProto_op_type(node)) == "Constant" && (domain.empty() || domain == "ai.onnx");
}

StatusOr<std::vector<const onnx_NodeProto*>> SortNodes(NodeProtos nodes) {
  enum class State : uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(nodes.size(), State::kNew);
  HashMap<std::string_view, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const upb_StringView output : Repeated(onnx_NodeProto_output, nodes[i])) {
      if (output.size == 0) continue;
      size_t& producer = producers.emplace(View(output), i).first->second;
      if (producer != i && IsConstant(nodes[producer]) && IsConstant(nodes[i]))
        states[std::exchange(producer, i)] = State::kDone;
    }
  }

  // Depth first, on a stack of our own: a chain may be as long as the graph.
  struct Visit {
    size_t node;
    std::vector<std::string_view> unvisited;
  };
  std::vector<Visit> stack;
  std::vector<const onnx_NodeProto*> order;
  const auto open = [&](size_t node) {
    states[node] = State::kOpen;
    stack.push_back({node, NamesRead(nodes[node])});
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    if (states[root] == State::kNew) open(root);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.unvisited.empty()) {
        states[visit.node] = State::kDone;
        order.push_back(nodes[visit.node]);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.unvisited.back());
      visit.unvisited.pop_back();
      if (producer == producers.end()) continue;
      FRIT_REQUIRE(states[producer->second] != State::kOpen, "the graph has a cycle: value '", producer->first,
                   "' depends on itself");
      if (states[producer->second] == State::kNew) open(producer->second);
    }
  }
  return order;
}

}  // namespace frit
