#pragma once

#include <deque>
#include <memory>
#include <set>

#include "src/graph/imported.h"
#include "src/ops/op_def.h"

struct onnx_GraphProto;
struct onnx_NodeProto;

namespace frit {

// Stands in the graph for a node of an operator that Frit does not know, until a provider claims it.
const OpDef& UnknownOp();

// Why a model does not load that has nodes of these operators.
Status RefuseOperators(const std::set<std::string>& operators, std::string_view offered_to = {});

// A model's nodes as its file spells them, taken down while the importer builds Frit's. Each value here has a twin in
// those graphs, which has its name and its fact.
class Transcript {
 public:
  // What the importer has made of one node.
  struct Entry {
    const onnx_GraphProto* scope;  // Null in a function.
    const onnx_NodeProto* proto;
    std::string name;
    int version;
    NodeDraft draft;  // Before any upgrade.
    Values results;
    int first_new_value;
  };

  Status Add(Graph& graph, Entry entry);
  // Takes down the inputs, of which the last are captures, and the outputs.
  ImportedGraph& Close(Graph& graph, size_t captures = 0);

  ImportedGraph& Of(const Graph& graph) { return graphs_[&graph]; }
  Graph& TwinOf(const ImportedGraph& graph) const { return *graph_twins_.at(&graph); }
  Value*& TwinOf(const ImportedValue* value) { return twins_.at(value); }

  ImportedModel model;

 private:
  ImportedValues Of(Span<Value* const> values);
  Status DeclareResults(const Entry& entry, const ImportedNode& node);

  size_t node_count_ = 0;
  std::deque<ImportedValue> values_;
  HashMap<const Value*, ImportedValue*> by_twin_;
  HashMap<const ImportedValue*, Value*> twins_;
  HashMap<const Graph*, ImportedGraph> graphs_;
  HashMap<const ImportedGraph*, Graph*> graph_twins_;
  std::vector<std::shared_ptr<Graph>> bodies_;  // Which so outlive their nodes.
  HashMap<const onnx_GraphProto*, HashMap<std::string, Fact>> declared_;
};

}  // namespace frit
