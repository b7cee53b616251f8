#include "src/graph/imported.h"

namespace frit {

ImportedValues ImportedNode::operands() const {
  ImportedValues values = inputs;
  std::erase(values, nullptr);
  values.insert(values.end(), captures.begin(), captures.end());
  return values;
}

Excerpts::Excerpts(const ImportedGraph& whole) : whole_(whole) {
  for (const ImportedValue* output : whole.outputs) ++reads_[output];
  for (const ImportedNode& node : whole.nodes) {
    for (const ImportedValue* operand : node.operands()) ++reads_[operand];
  }
}

ImportedGraph Excerpts::Of(Span<const size_t> nodes) const {
  ImportedGraph part;
  HashMap<const ImportedValue*, size_t> reads_inside;
  for (const size_t position : nodes) {
    const ImportedNode& node = part.nodes.emplace_back(whole_.nodes[position]);
    for (ImportedValue* operand : node.operands()) {
      if (!reads_inside.contains(operand) && !operand->is_constant()) part.inputs.push_back(operand);
      ++reads_inside[operand];
    }
    for (const ImportedValue* output : node.outputs) reads_inside[output] = 0;
  }
  for (const ImportedNode& node : part.nodes) {
    for (ImportedValue* output : node.outputs) {
      const auto reads = reads_.find(output);
      if (reads != reads_.end() && reads->second > reads_inside[output]) part.outputs.push_back(output);
    }
  }
  return part;
}

}  // namespace frit
