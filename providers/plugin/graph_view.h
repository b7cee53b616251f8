#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ort_api/operators/attribute.h"
#include "ort_api/type_info.h"
#include "src/graph/imported.h"

// An imported graph as a plugin reads it.

namespace frit::plugin {

// What all the views of one model have in common.
class ModelView {
 public:
  explicit ModelView(ImportedModel model) : model(std::move(model)) {}

  // Two extents have one name only if they are equal in every run.
  OrtTypeInfo TypeOf(const Fact& fact);
  // A constant, which is read when it is first asked for. It outlives the model's file or bytes.
  const OrtValue& ConstantOf(const ImportedValue& value);

  const ImportedModel model;

 private:
  HashMap<Dim, std::string> dim_names_;
  HashSet<std::string> used_names_;
  HashMap<const ImportedValue*, OrtValue> constants_;
};

}  // namespace frit::plugin

struct OrtValueInfo {
  struct Consumer {
    const OrtNode* node;
    int64_t index;  // -1 if a body reads it.
  };

  const frit::ImportedValue* source = nullptr;
  frit::plugin::ModelView* model = nullptr;
  OrtTypeInfo type;
  const OrtNode* producer = nullptr;
  size_t producer_index = 0;
  std::vector<Consumer> consumers;
  bool is_input = false, is_output = false, is_captured = false;
};

struct OrtNode {
  frit::ImportedNode source;
  const OrtGraph* graph = nullptr;
  std::vector<const OrtValueInfo*> inputs, outputs, captures;
  std::vector<OrtOpAttr> attributes;  // With ONNX's defaults.
  std::vector<std::unique_ptr<OrtGraph>> bodies;
  // A node that a plugin has created has these in place of values, and no graph.
  std::vector<std::string> input_names, output_names;
};

struct OrtGraph {
  OrtGraph(frit::ImportedGraph source, frit::plugin::ModelView& model, std::string name,
           const OrtNode* parent = nullptr);
  OrtGraph(const OrtGraph&) = delete;

  // Of each of these nodes, which are this graph's or those of a view of it. Fails for any other.
  std::vector<size_t> PositionsOf(std::span<const OrtNode* const> chosen) const;

  const frit::ImportedGraph source;
  frit::plugin::ModelView& model;
  const std::string name;
  const OrtNode* const parent;
  std::vector<const OrtNode*> nodes;
  std::vector<const OrtValueInfo*> inputs, outputs, constants;

 private:
  OrtValueInfo* Find(const frit::ImportedValue* value);
  void Add(const frit::ImportedNode& imported);

  std::deque<OrtNode> storage_;
  frit::HashMap<const frit::ImportedValue*, OrtValueInfo> values_;
  frit::HashMap<size_t, size_t> positions_;  // By the node's id.
};
