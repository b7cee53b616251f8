#pragma once

#include <set>
#include <string>
#include <string_view>

#include "src/base/hash_map.h"
#include "src/onnx/import.h"
#include "src/onnx/node_order.h"
#include "src/onnx/tensor_reader.h"
#include "src/ops/builder.h"

namespace frit {

// Turns the nodes of a model into graphs: upgrades operators, inlines functions and closes bodies.
class GraphReader {
 public:
  static constexpr int kMaxDepth = 48;

  // `transcript` may be null. With one, operators that Frit lacks are read too.
  GraphReader(const onnx_ModelProto* model, const OpRegistry& ops, TensorReader& tensors, Transcript* transcript);

  // Fails on an opset that is too new, with a list of all the operators that Frit lacks, or past a limit on size.
  Status CheckOperators() const;

  using Initializers = std::vector<std::pair<std::string_view, Tensor>>;
  StatusOr<Initializers> ReadInitializers(const onnx_GraphProto* proto,
                                          const std::map<std::string, Replacement, std::less<>>& replacements = {});

  // Adds the model's nodes and outputs to `graph`, which has its inputs.
  Status ReadMainGraph(const Initializers& constants, Graph& graph);

 private:
  using Opsets = HashMap<std::string_view, int64_t>;
  using AttributeProtos = HashMap<std::string_view, const onnx_AttributeProto*>;

  // A graph, or one call of a function.
  struct Scope {
    Graph& graph;
    const Opsets& opsets;
    const AttributeProtos& arguments;  // The attributes that the enclosing function was called with.
    std::string prefix;                // Keeps the names of one call apart from another's.
    int depth = 0;
    HashMap<std::string_view, Value*> values;
    const onnx_GraphProto* proto = nullptr;  // Null for a function.

    Status Define(std::string_view name, Value* value);
    StatusOr<Value*> Find(std::string_view name) const;
  };

  const onnx_FunctionProto* FindFunction(const onnx_NodeProto* node) const;
  // What the model's nodes name.
  struct Usage {
    std::set<std::string> missing;
    HashSet<const onnx_FunctionProto*> called;
    std::vector<const onnx_FunctionProto*> pending;  // Called, but not yet surveyed.
  };
  void Survey(NodeProtos nodes, Usage& usage) const;
  void Survey(Span<const onnx_AttributeProto* const> attributes, Usage& usage) const;
  using FunctionSizes = HashMap<const onnx_FunctionProto*, int64_t>;
  // With the functions inlined.
  StatusOr<int64_t> CountNodes(NodeProtos nodes, int depth, FunctionSizes& known) const;
  // Each call copies its function's names and attributes, so a limit on nodes alone does not bound the memory.
  Status CountInlined(const Scope& scope, size_t bytes);

  Status ReadGraph(const onnx_GraphProto* proto, const Initializers& constants, Scope& scope);
  Status ReadNodes(NodeProtos nodes, Scope& scope);
  Status ReadNode(const onnx_NodeProto* node, Scope& scope);
  StatusOr<Values> Call(const onnx_FunctionProto* function, const Values& inputs, AttributeProtos arguments,
                        const std::string& name, const Scope& caller);
  StatusOr<Values> BuildOperator(const onnx_NodeProto* node, NodeDraft draft, const AttributeProtos& attributes,
                                 const std::string& name, const Scope& scope);
  Status AttachBodies(const onnx_NodeProto* node, const AttributeProtos& attributes, int version, const Scope& outer,
                      NodeDraft& draft);
  // The attribute kDeclaredTypes.
  Shape DeclaredTypes(Span<const upb_StringView> outputs, const Scope& scope);
  StatusOr<Attribute> ReadAttribute(const onnx_AttributeProto* proto);

  const onnx_ModelProto* model_;
  const OpRegistry& ops_;
  TensorReader& tensors_;
  Transcript* transcript_;
  HashMap<std::string, const onnx_FunctionProto*> functions_;
  int64_t node_count_ = 0;
  size_t inlined_bytes_ = 0;
  // Read once, and shared by all the calls of a function.
  HashMap<const onnx_AttributeProto*, Tensor> attribute_tensors_;
  HashMap<const onnx_GraphProto*, Initializers> body_initializers_;
  HashMap<const onnx_GraphProto*, HashMap<std::string_view, DataType>> declared_types_;
};

}  // namespace frit
