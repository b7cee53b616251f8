#pragma once

#include <map>
#include <memory>
#include <string>

#include "src/runtime/program.h"
#include "src/runtime/session.h"

namespace frit::generate {

using Tensors = std::map<std::string, Tensor, std::less<>>;

// An optimised graph, compiled to run on tensors by name.
class Network {
 public:
  static StatusOr<Network> Compile(std::shared_ptr<Graph> graph, const CompileContext& context);

  // Takes the inputs that it has from `tensors`, converted to their types. One that no node reads may be missing.
  // Gives the outputs that are not cut: on the host, or where `reader` takes its inputs of those names.
  StatusOr<Tensors> Run(const Tensors& tensors, ThreadPool& pool, const Network* reader = nullptr) const;
  // Those of `tensors` that it takes on a device, moved there for any number of runs.
  StatusOr<Tensors> Upload(const Tensors& tensors) const;

  const Graph& graph() const { return *graph_; }
  const Program& program() const { return *program_; }
  size_t weight_bytes() const { return program_->weight_bytes(); }

 private:
  std::shared_ptr<Graph> graph_;
  std::vector<Port> inputs_;
  Assumptions assumptions_;
  std::vector<size_t> outputs_;
  std::unique_ptr<Program> program_;
};

// Fails if the model gave no such output.
StatusOr<Tensor> Find(const Tensors& outputs, std::string_view name);

// Both are null if there is none of that name.
Value* FindInput(const Graph& graph, std::string_view name);
Value* FindOutput(const Graph& graph, std::string_view name);

// Stops computing the outputs whose names `is_unwanted` accepts.
void CutOutputs(Graph& graph, absl::FunctionRef<bool(const std::string&)> is_unwanted);

// For an input of the loop's own.
Fact OfUnknownExtents(DataType dtype, size_t rank);

// A graph without nodes, whose precision is that of `graph`.
std::shared_ptr<Graph> EmptyLike(const Graph& graph);
void EraseDeadNodes(Graph& graph);

// The given rows along an axis, in their order.
StatusOr<Tensor> TakeRows(const Tensor& tensor, size_t axis, Span<const int64_t> rows);

}  // namespace frit::generate
