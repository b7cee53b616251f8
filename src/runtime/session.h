#pragma once

#include <memory>
#include <vector>

#include "src/base/memory_account.h"
#include "src/onnx/model_source.h"
#include "src/passes/pass.h"
#include "src/runtime/assumptions.h"
#include "src/runtime/providers.h"
#include "src/runtime/run_options.h"

namespace frit {

class Program;
class Variants;

struct SessionOptions {
  Providers providers;
  int threads = 0;  // Zero takes all available processors.
  PassOptions passes;
  RewriteOptions rewrites;
  bool strict = false;                     // As in CompileContext.
  std::shared_ptr<MemoryAccount> account;  // If null, the session gets one without limits.
  std::shared_ptr<ThreadPool> pool;        // If null, the session gets one of `threads`.
  std::string weight_cache;                // A folder, or empty for none.
  bool flush_denormals = false;            // In runs.
};

struct MemoryUse {
  size_t weight_bytes = 0;
  size_t mapped_bytes = 0;  // Those of the weights that lie in the cache.
  size_t arena_bytes = 0;   // The largest that a run has needed so far, over all memories.
};

// Runs the portable passes alone: the graph is then still independent of any provider.
Status Optimize(Graph& graph, const SessionOptions& options, RewriteLog& log);

// A model, ready to run. It never changes, and any number of threads may run it at once.
class Session {
 public:
  // The session takes inputs that break its Assumptions or overflow float16 too. If any might, it keeps the source.
  static StatusOr<std::unique_ptr<Session>> Load(ModelSource source, const SessionOptions& options);
  // The session refuses such inputs. Afterwards nothing is borrowed from the model's file or bytes.
  static StatusOr<std::unique_ptr<Session>> Create(Model model, SessionOptions options);
  ~Session();

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Model::Metadata& metadata() const { return metadata_; }

  // Inputs are only read, but for one that is also an output's buffer. Returns every output, in the model's order; none
  // is borrowed but the caller's own buffers.
  StatusOr<std::vector<Datum>> Run(Span<const Feed> feeds, const RunOptions& options = {}) const;
  // The session whose graph runs on these inputs: this one, or a variant of it.
  StatusOr<const Session*> Serving(Span<const Feed> feeds) const;
  // Waits for the asynchronous runs that have returned, and reports what went wrong in them.
  Status Synchronize() const;

  // The graph that runs, with each node's provider and the copies between memories.
  const Graph& graph() const { return *graph_; }
  const RewriteLog& log() const { return log_; }
  const SessionOptions& options() const { return options_; }
  MemoryUse memory_use() const;
  MemoryAccount& account() const { return *options_.account; }

 private:
  friend class Variants;

  Session();

  static StatusOr<std::unique_ptr<Session>> Create(Model model, SessionOptions options, WeightStore& weights);
  static StatusOr<std::unique_ptr<Session>> Compile(const ModelSource& source, Loosening& loosening,
                                                    const SessionOptions& options);
  StatusOr<const Session*> Serving(Span<const Datum> inputs) const;
  StatusOr<std::vector<Datum>> Execute(Span<const Datum> inputs, const RunOptions& options) const;
  // Adds the broken assumption to a variant's failure, of which it is the likely cause.
  Status Explain(const Status& failure, Span<const Datum> inputs) const;

  SessionOptions options_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Assumptions assumptions_;
  Model::Metadata metadata_;
  RewriteLog log_;
  std::unique_ptr<Graph> graph_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<Variants> variants_;
  MemoryUse memory_use_;  // Without the arena.
};

}  // namespace frit
