#include "src/runtime/session.h"

#include "src/runtime/borders.h"
#include "src/runtime/evaluator.h"
#include "src/runtime/feeds.h"
#include "src/runtime/program.h"
#include "src/runtime/runtime_kernels.h"

namespace frit {
namespace {

Status Optimize(Graph& graph, const SessionOptions& options, RewriteLog& log, ThreadPool& pool) {
  FRIT_REQUIRE(!options.providers.empty() && !options.providers.back()->has_own_memory(),
               "the last provider must compute in host memory");
  const Providers host = {options.providers.back()};
  return RunPasses(graph,
                   {.options = options.passes,
                    .log = log,
                    .has_kernel = [&](const Node& node) { return RunsInRuntime(node) || host[0]->Supports(node); },
                    .evaluate = Evaluator(graph, host, pool)});
}

// Declared shapes have the names that users know, but only inferred types can be trusted.
Fact DescribeOutput(const Fact& inferred, const Fact& declared) {
  const bool agrees =
      declared.kind == inferred.kind && (declared.dtype == inferred.dtype || inferred.dtype == kUndefined);
  Fact fact = agrees ? declared : Fact{.kind = inferred.kind, .optional = inferred.optional, .dtype = inferred.dtype};
  if (!fact.shape) fact.shape = inferred.shape;
  return fact;
}

int ThreadCount(const SessionOptions& options) { return options.threads > 0 ? options.threads : AvailableProcessors(); }

}  // namespace

Status Optimize(Graph& graph, const SessionOptions& options, RewriteLog& log) {
  ThreadPool pool(ThreadCount(options));
  return Optimize(graph, options, log, pool);
}

Session::~Session() = default;

StatusOr<std::unique_ptr<Session>> Session::Create(Model model, SessionOptions options) {
  std::unique_ptr<Session> session(new Session());
  options.threads = ThreadCount(options);
  if (options.account == nullptr) options.account = std::make_shared<MemoryAccount>(MemoryAccount::Limits());
  const MemoryAccount::Scope scope(options.account.get());
  session->options_ = std::move(options);
  session->metadata_ = std::move(model.metadata);
  session->pool_ = std::make_unique<ThreadPool>(session->options_.threads);
  session->graph_ = std::move(model.graph);
  Graph& graph = *session->graph_;

  for (const Value* input : graph.inputs())
    session->inputs_.push_back({input->name, input->fact, model.defaults[input->name]});
  FRIT_TRY(Optimize(graph, session->options_, session->log_, *session->pool_));
  model.declared_outputs.resize(graph.outputs().size());
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    session->outputs_.push_back(
        {graph.output_names()[i], DescribeOutput(graph.outputs()[i]->fact, model.declared_outputs[i])});
  }
  const SessionOptions& chosen = session->options_;
  FRIT_ASSIGN(session->program_, Program::Compile(graph, {chosen.providers, chosen.threads, session->log_,
                                                          chosen.strict, chosen.rewrites}));
  return session;
}

StatusOr<std::vector<Datum>> Session::Run(Span<const Feed> feeds, const RunOptions& options) const {
  const MemoryAccount::Scope scope(&account());
  FRIT_ASSIGN(const std::vector<Datum> inputs, BindFeeds(inputs_, feeds));
  FRIT_TRY(CheckDestinations(*graph_, options.destinations));
  FRIT_ASSIGN(std::vector<Datum> outputs, program_->Run(inputs, *pool_, options));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i < options.destinations.size() && options.destinations[i].buffer.defined()) continue;
    FRIT_ASSIGN(outputs[i], outputs[i].Owned());
  }
  return outputs;
}

Status Session::Synchronize() const { return program_->Synchronize(); }

MemoryUse Session::memory_use() const { return {program_->weight_bytes(), program_->arena_bytes()}; }

}  // namespace frit
