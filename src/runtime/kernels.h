#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "src/runtime/providers.h"

namespace frit {

// The kernels of a partitioned graph, and its constants in the memories where those kernels read them.
class CompiledKernels {
 public:
  // Leaves each constant in the graph either independent of the model's source or, if nothing reads it on the host,
  // released.
  static StatusOr<CompiledKernels> Compile(Graph& graph, const CompileContext& context);

  // Null for a view or a node that reads only shapes.
  const Kernel* Find(const Node& node) const;
  // Where the node reads its constant input; null if its kernel has packed it.
  const void* ConstantData(const Node& node, size_t input) const;

  size_t weight_bytes() const { return weight_bytes_; }

 private:
  // Returns whether the node needs the constant on the host.
  StatusOr<bool> Deliver(const Node& node, size_t input, std::map<const Provider*, std::unique_ptr<Stream>>& streams);

  std::unordered_map<const Node*, std::unique_ptr<Kernel>> kernels_;
  std::map<std::pair<const Value*, const Provider*>, Buffer> device_constants_;
  size_t weight_bytes_ = 0;
};

}  // namespace frit
