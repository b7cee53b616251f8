// The entries through which a plugin reads a graph, and makes an EPContext node.

#include "ort_api/entry.h"
#include "ort_api/metadata.h"
#include "providers/plugin/entries.h"
#include "providers/plugin/graph_view.h"
#include "providers/plugin/schemas.h"

namespace frit::plugin {
namespace {

using ort::Serve;

// The caller's array, of which `count` elements are to be written.
template <class T>
std::span<T> Room(T* first, size_t room, size_t count) {
  ort::Require(room >= count, "the array is too small");
  return ort::Items(first, count);
}

template <class Owner, class Item, std::vector<const Item*> Owner::* list>
void ServeList(auto& get_count, auto& get_items) {
  Serve(get_count, [](const Owner& owner, size_t& out) { out = (owner.*list).size(); });
  Serve(get_items, [](const Owner& owner, const Item** items, size_t room) {
    std::ranges::copy(owner.*list, Room(items, room, (owner.*list).size()).begin());
  });
}

void AddValues(OrtApi& api) {
  using Info = const OrtValueInfo&;
  Serve(api.GetValueInfoName, [](Info info, const char*& out) { out = info.source->name.c_str(); });
  Serve(api.GetValueInfoTypeInfo, [](Info info, const OrtTypeInfo*& out) { out = &info.type; });
  Serve(api.ValueInfo_GetValueProducer, [](Info info, const OrtNode*& node, size_t* index) {
    node = info.producer;
    if (index != nullptr) *index = info.producer_index;
  });
  Serve(api.ValueInfo_GetValueNumConsumers, [](Info info, size_t& out) { out = info.consumers.size(); });
  Serve(api.ValueInfo_GetValueConsumers, [](Info info, const OrtNode** nodes, int64_t* indices, size_t room) {
    const size_t count = info.consumers.size();
    std::ranges::transform(info.consumers, Room(nodes, room, count).begin(), &OrtValueInfo::Consumer::node);
    std::ranges::transform(info.consumers, Room(indices, room, count).begin(), &OrtValueInfo::Consumer::index);
  });
  Serve(api.ValueInfo_GetInitializerValue, [](Info info, const OrtValue*& out) {
    out = info.source->is_constant() ? &info.model->ConstantOf(*info.source) : nullptr;
  });
  // Frit reads external data itself, so that the rules for where it may lie hold for every provider.
  Serve(api.ValueInfo_GetExternalInitializerInfo, [](Info, OrtExternalInitializerInfo*& out) { out = nullptr; });
  Serve(api.ValueInfo_IsRequiredGraphInput,
        [](Info info, bool& out) { out = info.is_input && !info.source->is_constant(); });
  // Frit feeds an input's default, so to a plugin every input is required.
  Serve(api.ValueInfo_IsOptionalGraphInput, [](Info, bool& out) { out = false; });
  Serve(api.ValueInfo_IsGraphOutput, [](Info info, bool& out) { out = info.is_output; });
  Serve(api.ValueInfo_IsConstantInitializer, [](Info info, bool& out) { out = info.source->is_constant(); });
  Serve(api.ValueInfo_IsFromOuterScope, [](Info info, bool& out) { out = info.is_captured; });
}

void AddNodes(OrtApi& api) {
  using In = const OrtNode&;
  Serve(api.Node_GetId, [](In node, size_t& out) { out = node.source.id; });
  Serve(api.Node_GetName, [](In node, const char*& out) { out = node.source.name.c_str(); });
  Serve(api.Node_GetOperatorType, [](In node, const char*& out) { out = node.source.op.c_str(); });
  Serve(api.Node_GetDomain, [](In node, const char*& out) { out = node.source.domain.c_str(); });
  Serve(api.Node_GetSinceVersion, [](In node, int& out) { out = SinceVersion(node.source); });
  Serve(api.Node_GetEpName, [](In node, const char*& out) { out = node.source.taken_by.c_str(); });
  Serve(api.Node_GetGraph, [](In node, const OrtGraph*& out) { out = node.graph; });
  ServeList<OrtNode, OrtValueInfo, &OrtNode::inputs>(api.Node_GetNumInputs, api.Node_GetInputs);
  ServeList<OrtNode, OrtValueInfo, &OrtNode::outputs>(api.Node_GetNumOutputs, api.Node_GetOutputs);
  ServeList<OrtNode, OrtValueInfo, &OrtNode::captures>(api.Node_GetNumImplicitInputs, api.Node_GetImplicitInputs);

  Serve(api.Node_GetNumAttributes, [](In node, size_t& out) { out = node.attributes.size(); });
  Serve(api.Node_GetAttributes, [](In node, const OrtOpAttr** attributes, size_t room) {
    std::ranges::transform(node.attributes, Room(attributes, room, node.attributes.size()).begin(),
                           [](const OrtOpAttr& attribute) { return &attribute; });
  });
  // Null with no error is how ONNX Runtime answers for an optional attribute that is not set.
  Serve(api.Node_GetAttributeByName, [](In node, const std::string& name, const OrtOpAttr*& out) {
    const auto found = std::ranges::find(node.attributes, name, &OrtOpAttr::name);
    out = found != node.attributes.end() ? &*found : nullptr;
  });
  Serve(api.Node_GetNumSubgraphs, [](In node, size_t& out) { out = node.bodies.size(); });
  Serve(api.Node_GetSubgraphs, [](In node, const OrtGraph** graphs, size_t room, const char** names) {
    for (size_t i = 0; i < node.bodies.size(); ++i) {
      Room(graphs, room, node.bodies.size())[i] = node.bodies[i].get();
      if (names != nullptr) names[i] = node.bodies[i]->name.c_str();
    }
  });
}

OrtGraph* NewView(const OrtGraph& graph, std::span<const OrtNode* const> nodes) {
  std::vector<size_t> positions = graph.PositionsOf(nodes);
  std::ranges::sort(positions);
  positions.erase(std::ranges::unique(positions).begin(), positions.end());
  return new OrtGraph(Excerpts(graph.source).Of(positions), graph.model, graph.name, graph.parent);
}

void AddGraphs(OrtApi& api) {
  using In = const OrtGraph&;
  Serve(api.Graph_GetName, [](In graph, const char*& out) { out = graph.name.c_str(); });
  Serve(api.Graph_GetModelPath, [](In graph, const char*& out) { out = graph.model.model.path.c_str(); });
  Serve(api.Graph_GetOnnxIRVersion, [](In graph, int64_t& out) { out = graph.model.model.ir_version; });
  Serve(api.Graph_GetModelMetadata, [](In graph, OrtModelMetadata*& out) {
    out = new OrtModelMetadata{.properties = graph.model.model.properties};
    out->fields[FRIT_PRODUCER_NAME] = graph.model.model.producer_name;
    out->fields[FRIT_GRAPH_NAME] = graph.model.model.graph_name;
  });
  Serve(api.Graph_GetNumOperatorSets, [](In graph, size_t& out) { out = graph.model.model.opsets.size(); });
  Serve(api.Graph_GetOperatorSets, [](In graph, const char** domains, int64_t* versions, size_t room) {
    const auto& opsets = graph.model.model.opsets;
    std::ranges::transform(opsets, Room(domains, room, opsets.size()).begin(),
                           [](const auto& opset) { return opset.first.c_str(); });
    std::ranges::transform(opsets, Room(versions, room, opsets.size()).begin(),
                           [](const auto& opset) { return opset.second; });
  });
  ServeList<OrtGraph, OrtValueInfo, &OrtGraph::inputs>(api.Graph_GetNumInputs, api.Graph_GetInputs);
  ServeList<OrtGraph, OrtValueInfo, &OrtGraph::outputs>(api.Graph_GetNumOutputs, api.Graph_GetOutputs);
  ServeList<OrtGraph, OrtValueInfo, &OrtGraph::constants>(api.Graph_GetNumInitializers, api.Graph_GetInitializers);
  ServeList<OrtGraph, OrtNode, &OrtGraph::nodes>(api.Graph_GetNumNodes, api.Graph_GetNodes);
  Serve(api.Graph_GetParentNode, [](In graph, const OrtNode*& out) { out = graph.parent; });
  Serve(api.Graph_GetGraphView, [](In graph, const OrtNode** nodes, size_t count, OrtGraph*& out) {
    out = NewView(graph, ort::Items(nodes, count));
  });
  ort::ServeRelease(api.ReleaseGraph);
}

std::vector<std::string> Names(const char* const* names, size_t count) {
  std::vector<std::string> copies;
  for (const char* name : ort::Items(names, count)) copies.emplace_back(ort::Required(name));
  return copies;
}

}  // namespace

void AddGraphEntries(OrtApi& api, OrtModelEditorApi& editor) {
  AddValues(api);
  AddNodes(api);
  AddGraphs(api);
  using Text = const std::string&;
  Serve(editor.CreateNode,
        [](Text op, Text domain, Text name, const char* const* inputs, size_t input_count, const char* const* outputs,
           size_t output_count, OrtOpAttr** attributes, size_t attribute_count, OrtNode*& out) {
          auto node = std::make_unique<OrtNode>(OrtNode{.source = {.name = name, .domain = domain, .op = op},
                                                        .input_names = Names(inputs, input_count),
                                                        .output_names = Names(outputs, output_count)});
          // The node takes them over.
          for (OrtOpAttr*& attribute : ort::Items(attributes, attribute_count)) {
            node->attributes.push_back(*ort::Required(attribute));
            delete std::exchange(attribute, nullptr);
          }
          out = node.release();
        });
  ort::ServeRelease(api.ReleaseNode);
}

}  // namespace frit::plugin
