#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "src/base/memory_account.h"
#include "src/onnx/model.h"
#include "src/passes/pass.h"
#include "src/runtime/providers.h"
#include "src/runtime/run_options.h"

namespace frit {

class Program;

struct SessionOptions {
  Providers providers;
  int threads = 0;  // Zero takes all available processors.
  PassOptions passes;
  RewriteOptions rewrites;
  bool strict = false;                     // As in CompileContext.
  std::shared_ptr<MemoryAccount> account;  // If null, the session gets one without limits.
};

// An input or an output of the model.
struct Port {
  std::string name;
  Fact fact;
  Tensor default_value;  // Defined for an input that may be left out.
};

struct Feed {
  std::string_view name;
  const Datum* datum;
};

struct MemoryUse {
  size_t weight_bytes = 0;
  size_t arena_bytes = 0;  // The largest that a run has needed so far, over all memories.
};

// Runs the portable passes alone: the graph is then still independent of any provider.
Status Optimize(Graph& graph, const SessionOptions& options, RewriteLog& log);

// A model, ready to run. It never changes, and any number of threads may run it at once.
class Session {
 public:
  // Afterwards nothing is borrowed from the model's file or bytes.
  static StatusOr<std::unique_ptr<Session>> Create(Model model, SessionOptions options);
  ~Session();

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Model::Metadata& metadata() const { return metadata_; }

  // Inputs are only read. Returns every output, in the model's order; none is borrowed but the caller's own buffers.
  StatusOr<std::vector<Datum>> Run(Span<const Feed> feeds, const RunOptions& options = {}) const;
  // Waits for the asynchronous runs that have returned, and reports what went wrong in them.
  Status Synchronize() const;

  // The graph that runs, with each node's provider and the copies between memories.
  const Graph& graph() const { return *graph_; }
  const RewriteLog& log() const { return log_; }
  const SessionOptions& options() const { return options_; }
  MemoryUse memory_use() const;
  MemoryAccount& account() const { return *options_.account; }

 private:
  Session() = default;

  SessionOptions options_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Model::Metadata metadata_;
  RewriteLog log_;
  std::unique_ptr<ThreadPool> pool_;
  std::unique_ptr<Graph> graph_;
  std::unique_ptr<Program> program_;
};

}  // namespace frit
