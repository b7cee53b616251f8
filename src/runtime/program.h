#pragma once

#include <memory>
#include <vector>

#include "src/runtime/providers.h"
#include "src/runtime/run_options.h"

namespace frit {

class BlockCache;
class DeviceSet;

// A graph compiled for its providers: a model's main graph, or a body in it. Runs may be concurrent.
class Program {
 public:
  // Partitions `graph` in place. The graph and the providers must outlive the program. The current
  // MemoryAccount can trim its idle arenas and its plans. An input whose `device` is set is read there, in place.
  static StatusOr<std::unique_ptr<Program>> Compile(Graph& graph, const CompileContext& context);
  // The same for a body, which was partitioned with the graph around it.
  static StatusOr<std::unique_ptr<Program>> CompileBody(Graph& body, const CompileContext& context);
  ~Program();

  // Inputs must agree with the graph's facts. An output may share memory with an input.
  StatusOr<std::vector<Datum>> Run(Span<const Datum> inputs, ThreadPool& pool, const RunOptions& options = {}) const;
  // A run that takes the first `count` inputs out of `inputs`, and may update in place those that nothing else holds.
  StatusOr<std::vector<Datum>> Consume(Span<Datum> inputs, size_t count, ThreadPool& pool,
                                       const RunOptions& options = {}) const;
  // Waits for the asynchronous runs that have returned, and reports what went wrong in them.
  Status Synchronize() const;
  // Lends an idle run's streams and cached memory, to make tensors for later runs. Waits for the work that it adds.
  Status WithDevices(absl::FunctionRef<Status(DeviceSet&)> work) const;

  // For the results of runs, and for values that no arena holds. It is trimmed with the arenas.
  BlockCache& host_blocks() const;

  size_t weight_bytes() const;
  // The most that a run has needed so far.
  size_t arena_bytes() const;

 private:
  struct State;

  explicit Program(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace frit
