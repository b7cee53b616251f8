#pragma once

#include <map>
#include <string>
#include <vector>

#include "src/base/hash_map.h"
#include "src/graph/attributes.h"
#include "src/graph/fact.h"

// A graph in its file's own words, as providers are offered it: functions are inlined and constants folded, but no
// operator is upgraded, lowered or fused. Nothing here needs graph.h, whose names clash with those of frit.hpp.
namespace frit {

struct ImportedValue {
  bool is_constant() const { return fact.contents.defined(); }
  bool is_tensor() const { return fact.kind == Kind::kTensor && !fact.optional; }

  std::string name;
  Fact fact;
};

// Null stands for an optional one that is left out.
using ImportedValues = std::vector<ImportedValue*>;

struct ImportedGraph;

struct ImportedNode {
  // The inputs that are there, and the captures.
  ImportedValues operands() const;
  // With its domain, unless that is ONNX's own.
  std::string qualified_op() const { return domain.empty() ? op : StrCat(domain, ".", op); }

  size_t id = 0;  // Unique in the model.
  std::string name, domain, op;
  int version = 1;  // Of the domain.
  ImportedValues inputs, outputs;
  ImportedValues captures;  // The values that its bodies read from outside.
  Attributes attributes;    // Those that the file gives, without the bodies.
  Attributes defaults;      // Frit's, for the others.
  std::vector<std::pair<std::string, ImportedGraph*>> bodies;
  std::string taken_by;  // Unless it is empty, the node cannot be claimed.
};

struct ImportedGraph {
  ImportedValues inputs, outputs;
  ImportedValues captures;          // A body's own values for those of its node.
  std::vector<ImportedNode> nodes;  // In an order that can run.
};

struct ImportedModel {
  std::string path;  // Empty for a model in memory.
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;
  std::string graph_name, producer_name;
  std::map<std::string, std::string> properties;
  // Where the model is to be saved with its regions compiled. Empty if it is to run.
  std::string compiled_path;
};

// Cuts parts out of a graph, each in a time that follows its own size.
class Excerpts {
 public:
  explicit Excerpts(const ImportedGraph& whole);

  // `nodes` are ascending positions. The inputs are what those read from elsewhere, but for constants, and the outputs
  // are their results that something else reads.
  ImportedGraph Of(Span<const size_t> nodes) const;

 private:
  const ImportedGraph& whole_;
  HashMap<const ImportedValue*, size_t> reads_;
};

}  // namespace frit
