#pragma once

#include "src/provider/kernel_table.h"
#include "src/runtime/providers.h"

namespace frit {

// A self-sized kernel that is handed its operands for good, so that it can change in place what nothing else holds.
class ConsumingKernel : public Kernel {
 public:
  virtual StatusOr<std::vector<Datum>> Consume(std::vector<Datum> operands, ThreadPool& pool) const = 0;
};

// Kernels that are written once for all providers: control flow, sequences and optionals. They run on the host.
// The table refers to `context`; the kernels that it compiles do not.
KernelTable RuntimeKernels(const CompileContext& context);
void AddControlFlowKernels(KernelTable& table, const CompileContext& context);
void AddContainerKernels(KernelTable& table);
void AddDeferredKernel(KernelTable& table, const CompileContext& context);

// Whether the runtime runs the node itself: one of those kernels, a view, a shape or a copy.
bool RunsInRuntime(const Node& node);

inline bool HasBodies(const Node& node) {
  return node.is("If") || node.is("Loop") || node.is("Scan") || node.is("SequenceMap");
}

inline bool IsCopy(const Node& node) { return node.is("frit.CopyToDevice") || node.is("frit.CopyToHost"); }

}  // namespace frit
