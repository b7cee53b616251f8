#include "src/onnx/rounding_note.h"

namespace frit {
namespace {

constexpr const char* kKey = "frit.rounded_to_float16";

void MarkAsRounded(Graph& graph) {
  graph.rounded_to_float16 = true;
  for (const Node* node : graph.nodes()) {
    for (Graph* body : Subgraphs(*node)) MarkAsRounded(*body);
  }
}

}  // namespace

void WriteRoundingNote(Model& model) {
  if (model.graph->rounded_to_float16) model.metadata.properties[kKey] = "1";
}

void ReadRoundingNote(Model& model) {
  if (model.metadata.properties.contains(kKey)) MarkAsRounded(*model.graph);
}

}  // namespace frit
