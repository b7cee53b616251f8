#include "src/runtime/session.h"

#include "src/base/block_cache.h"
#include "src/base/denormals.h"
#include "src/base/processors.h"
#include "src/provider/overflow/check_overflow.h"
#include "src/provider/weight_store.h"
#include "src/runtime/borders.h"
#include "src/runtime/claims/claims.h"
#include "src/runtime/evaluator.h"
#include "src/runtime/feeds.h"
#include "src/runtime/program.h"
#include "src/runtime/runtime_kernels.h"
#include "src/runtime/variants.h"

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

// Declared shapes have the names that users know, but only inferred types can be trusted, and a number says more.
Fact DescribeOutput(const Fact& inferred, const Fact& declared) {
  const bool agrees =
      declared.kind == inferred.kind && (declared.dtype == inferred.dtype || inferred.dtype == kUndefined);
  Fact fact = agrees ? declared : Fact{.kind = inferred.kind, .optional = inferred.optional, .dtype = inferred.dtype};
  if (!fact.shape) fact.shape = inferred.shape;
  if (!inferred.shape || fact.shape->size() != inferred.shape->size()) return fact;
  for (size_t axis = 0; axis < fact.shape->size(); ++axis) {
    Dim& extent = (*fact.shape)[axis];
    const Dim& known = (*inferred.shape)[axis];
    if (!extent.is_constant() && (known.is_constant() || extent.ToString() == "?")) extent = known;
  }
  return fact;
}

int ThreadCount(const SessionOptions& options) { return options.threads > 0 ? options.threads : DefaultThreads(); }

// Whether the session, and not its file, brought in the float16 that may overflow.
bool RoundsToFloat16(const Session& session) {
  return session.options().passes.precision == kFloat16 && session.graph().rounded_to_float16;
}

}  // namespace

Status Optimize(Graph& graph, const SessionOptions& options, RewriteLog& log) {
  ThreadPool pool(ThreadCount(options));
  return Optimize(graph, options, log, pool);
}

Session::Session() = default;

Session::~Session() = default;

StatusOr<std::unique_ptr<Session>> Session::Load(ModelSource source, const SessionOptions& options) {
  Loosening loosening;
  StatusOr<std::unique_ptr<Session>> session = Compile(source, loosening, options);
  if (!session.ok() || ((*session)->assumptions_.empty() && !RoundsToFloat16(**session))) return session;
  FRIT_TRY(source.Retain());
  (*session)->variants_ = std::make_unique<Variants>(**session, std::move(source), loosening);
  return session;
}

StatusOr<std::unique_ptr<Session>> Session::Compile(const ModelSource& source, Loosening& loosening,
                                                    const SessionOptions& options) {
  const MemoryAccount::Scope scope(options.account.get());
  std::unique_ptr<Session> session;
  WeightStore weights(options.weight_cache, ThreadCount(options));
  FRIT_TRY(source.Import(loosening, [&](Model model) -> Status {
    FRIT_ASSIGN(session, Create(std::move(model), options, weights));
    return OkStatus();
  }));
  weights.Publish();
  return session;
}

StatusOr<std::unique_ptr<Session>> Session::Create(Model model, SessionOptions options) {
  WeightStore weights;
  return Create(std::move(model), std::move(options), weights);
}

StatusOr<std::unique_ptr<Session>> Session::Create(Model model, SessionOptions options, WeightStore& weights) {
  std::unique_ptr<Session> session(new Session());
  options.threads = ThreadCount(options);
  if (options.account == nullptr) options.account = std::make_shared<MemoryAccount>(MemoryAccount::Limits());
  if (options.pool == nullptr) options.pool = std::make_shared<ThreadPool>(options.threads);
  const MemoryAccount::Scope scope(options.account.get());
  session->options_ = std::move(options);
  if (model.transcript != nullptr) FRIT_TRY(ClaimRegions(model, session->options_.providers, *session->options_.pool));
  session->metadata_ = std::move(model.metadata);
  session->graph_ = std::move(model.graph);
  Graph& graph = *session->graph_;

  for (const Value* input : graph.inputs())
    session->inputs_.push_back({input->name, input->fact, model.defaults[input->name]});
  session->assumptions_ = Assumptions(session->inputs_);
  FRIT_TRY(Optimize(graph, session->options_, session->log_, *session->options_.pool));
  model.declared_outputs.resize(graph.outputs().size());
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    session->outputs_.push_back(
        {graph.output_names()[i], DescribeOutput(graph.outputs()[i]->fact, model.declared_outputs[i])});
  }
  const SessionOptions& chosen = session->options_;
  FRIT_ASSIGN(session->program_, Program::Compile(graph, {chosen.providers, chosen.threads, session->log_,
                                                          chosen.strict, chosen.rewrites, &weights}));
  // Every kernel that reads a weight may count it.
  const WeightStore::Counts stored = weights.counts();
  const size_t counted = std::max(session->program_->weight_bytes(), stored.distinct + stored.repeated);
  session->memory_use_ = {counted - stored.repeated, stored.mapped};
  return session;
}

StatusOr<std::vector<Datum>> Session::Run(Span<const Feed> feeds, const RunOptions& options) const {
  const MemoryAccount::Scope scope(&account());
  FRIT_ASSIGN(const std::vector<Datum> inputs, BindFeeds(inputs_, feeds));
  FRIT_ASSIGN(const Session* serving, Serving(inputs));
  if (variants_ != nullptr && options.asynchronous) variants_->NoteAsynchronousRun();
  StatusOr<std::vector<Datum>> outputs = serving->Execute(inputs, options);
  if (outputs.ok()) return outputs;
  if (!IsOverflow(outputs.status())) return serving == this ? outputs.status() : Explain(outputs.status(), inputs);

  // Each run tries float16 first, so that its result does not depend on the runs before it.
  const bool can_rerun = variants_ != nullptr && RoundsToFloat16(*this) && !variants_->has_run_asynchronously() &&
                         !WritesOverInputs(options.destinations, inputs);
  if (!can_rerun) return outputs;
  const StatusOr<const Session*> wide = variants_->Find(assumptions_.LooseningFor(inputs), kFloat32);
  if (!wide.ok()) return Annotate(wide.status(), "loading the model again in fp32, as a run overflowed fp16");
  return (*wide)->Execute(inputs, options);
}

StatusOr<const Session*> Session::Serving(Span<const Feed> feeds) const {
  FRIT_ASSIGN(const std::vector<Datum> inputs, BindFeeds(inputs_, feeds));
  return Serving(inputs);
}

StatusOr<const Session*> Session::Serving(Span<const Datum> inputs) const {
  Loosening loosening = assumptions_.LooseningFor(inputs);
  if (loosening == Loosening()) return this;
  if (variants_ == nullptr) return assumptions_.Check(inputs);
  const StatusOr<const Session*> variant = variants_->Find(std::move(loosening), options_.passes.precision);
  return variant.ok() ? variant : Explain(variant.status(), inputs);
}

Status Session::Explain(const Status& failure, Span<const Datum> inputs) const {
  return {failure.code(), StrCat(failure.message(), " (", assumptions_.Check(inputs).message(), ")")};
}

StatusOr<std::vector<Datum>> Session::Execute(Span<const Datum> inputs, const RunOptions& options) const {
  const FlushDenormals flushing(options_.flush_denormals);
  FRIT_TRY(CheckDestinations(*graph_, options.destinations));
  const BlockCache::Scope scope(&program_->host_blocks());
  FRIT_ASSIGN(std::vector<Datum> outputs, program_->Run(inputs, *options_.pool, options));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i < options.wanted.size() && !options.wanted[i]) outputs[i] = Datum();
    if (i < options.destinations.size() && options.destinations[i].buffer.defined()) continue;
    FRIT_ASSIGN(outputs[i], outputs[i].Owned());
  }
  return outputs;
}

Status Session::Synchronize() const {
  Status status = program_->Synchronize();
  if (variants_ != nullptr) status.Update(variants_->Synchronize());
  return status;
}

MemoryUse Session::memory_use() const {
  return {memory_use_.weight_bytes, memory_use_.mapped_bytes, program_->arena_bytes()};
}

}  // namespace frit
