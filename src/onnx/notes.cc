#include "src/onnx/notes.h"

#include <set>

namespace frit {
namespace {

constexpr const char* kRounded = "frit.rounded_to_float16";
constexpr const char* kInt8Activations = "frit.int8_activations";

void Mark(Graph& graph, bool Graph::* flag) {
  graph.*flag = true;
  for (const Node* node : graph.nodes()) {
    for (Graph* body : Subgraphs(*node)) Mark(*body, flag);
  }
}

void CollectInt8Activations(const Graph& graph, std::set<bool>& choices) {
  for (const Node* node : graph.nodes()) {
    if (node->is("frit.BlockQuantizedLinear")) choices.insert(node->attributes.GetBool("int8_activations"));
    for (const Graph* body : Subgraphs(*node)) CollectInt8Activations(*body, choices);
  }
}

}  // namespace

void WriteNotes(Model& model) {
  auto& properties = model.metadata.properties;
  if (model.graph->rounded_to_float16) properties[kRounded] = "1";
  // The note speaks for all products, so one that must be exact keeps them all so.
  std::set<bool> choices;
  CollectInt8Activations(*model.graph, choices);
  properties.erase(kInt8Activations);
  if (choices == std::set{true}) properties[kInt8Activations] = "1";
}

void ReadNotes(Model& model) {
  if (model.metadata.properties.contains(kRounded)) Mark(*model.graph, &Graph::rounded_to_float16);
  if (model.metadata.properties.contains(kInt8Activations)) Mark(*model.graph, &Graph::int8_activations);
}

}  // namespace frit
