#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>

#include "src/base/hash_map.h"
#include "src/onnx/model.h"
#include "src/onnx/opsets.h"
#include "src/onnx/outline.h"
#include "src/onnx/proto_writer.h"

namespace frit {

// Turns a model's graph, the bodies in it and its fused nodes' functions into messages.
class GraphWriter : public ProtoWriter {
 public:
  // An initializer whose elements are still to be placed, in the message or in a file.
  struct Weight {
    onnx_TensorProto* proto;
    Tensor tensor;
  };

  GraphWriter(Model& model, bool keeps_contrib_ops)
      : model_(model), keeps_contrib_ops_(keeps_contrib_ops), opsets_(model.source.opsets) {}

  // The graph, the functions and the opsets. Rewrites the graph's shape expressions in place.
  StatusOr<onnx_ModelProto*> Write(bool guards_inputs);
  const std::vector<Weight>& weights() const { return weights_; }

 private:
  // ONNX wants each name once in a graph and all its bodies.
  class Names {
   public:
    std::string Claim(const std::string& wanted);

   private:
    HashMap<std::string, int> claims_;
  };

  // The main graph, or one function, with the bodies in it.
  struct Namespace {
    bool is_function = false;
    Names values, nodes;
  };

  // One list of nodes: a graph's or a function's.
  struct Scope {
    Namespace& space;
    onnx_GraphProto* graph = nullptr;
    onnx_FunctionProto* function = nullptr;
    HashMap<const Value*, std::string> names;
  };

  Status WriteMainGraph(bool guards_inputs);
  Status WriteBody(Graph& body, Span<const std::string> captures, Namespace& space, onnx_GraphProto* proto);
  // Gives the function's name.
  StatusOr<std::string> WriteFunction(std::string_view wanted_name, Graph& body);
  // Afterwards each of the graph's outputs goes by its entry in `output_names`.
  Status WriteNodes(Graph& graph, Span<const std::string> output_names, Scope& scope);
  Status WriteNode(const Node& node, Scope& scope);
  void DeclareCustomResults(const Node& node, std::vector<std::string>& names, Scope& scope);
  Status WriteGuardedNodes(Graph& graph, Scope& scope);
  Status WriteGuard(const Values& inputs, const Values& carriers, Span<const std::string> operands,
                    Span<const std::string> results, Scope& scope);
  Status WriteCall(const Node& node, const Outline& outline, Scope& scope);
  Status WriteAttribute(const Attributes::Entry& attribute, onnx_AttributeProto* proto);
  onnx_NodeProto* AddNode(std::string_view domain, std::string_view op, Span<const std::string> inputs,
                          Span<const std::string> outputs, Scope& scope);
  void AddWeight(const std::string& name, const Tensor& tensor);
  void WritePort(const std::string& name, const Fact& fact, onnx_ValueInfoProto* proto);
  void WriteType(const Fact& fact, bool with_dim_names, onnx_TypeProto* proto);

  // Names the values that have no name yet, and writes those that are constants.
  std::vector<std::string> NamesOf(Span<Value* const> values, Scope& scope);
  std::string WriteConstant(const Value& value, Scope& scope);

  Model& model_;
  bool keeps_contrib_ops_;
  Opsets opsets_;
  onnx_ModelProto* proto_ = nullptr;
  std::vector<Weight> weights_;
  std::map<std::tuple<const void*, DataType, Shape>, std::string> weight_names_;
  std::deque<Tensor> embedded_;  // Messages point into these.
  HashMap<std::string, std::string> functions_by_text_;
  std::vector<onnx_FunctionProto*> functions_;
  Names function_names_;
};

}  // namespace frit
