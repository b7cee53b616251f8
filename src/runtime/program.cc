#include "src/runtime/program.h"

#include <algorithm>

#include "src/base/memory_account.h"
#include "src/runtime/executor.h"
#include "src/runtime/partition.h"

namespace frit {

struct Program::State final : MemoryAccount::Cache {
  State(const Graph& graph, CompiledKernels compiled)
      : graph(graph), kernels(std::move(compiled)), schedule(graph, kernels), caches(schedule.stages.size()) {
    if (MemoryAccount::Current() == nullptr) return;
    account = MemoryAccount::Current()->shared_from_this();
    account->AddCache(*this);
  }

  ~State() {
    if (account != nullptr) account->RemoveCache(*this);
  }

  void Trim() override {
    for (PlanCache& cache : caches) cache.Clear();
    const std::scoped_lock lock(mutex);
    std::erase_if(idle, [](const auto& executor) { return !executor->devices().has_unreported_work(); });
  }

  std::unique_ptr<Executor> TakeExecutor() {
    {
      const std::scoped_lock lock(mutex);
      if (!idle.empty()) {
        std::unique_ptr<Executor> executor = std::move(idle.back());
        idle.pop_back();
        return executor;
      }
    }
    return std::make_unique<Executor>(graph, schedule, caches);
  }

  void ReturnExecutor(std::unique_ptr<Executor> executor) {
    const std::scoped_lock lock(mutex);
    arena_bytes = std::max(arena_bytes, executor->arena_bytes());
    idle.push_back(std::move(executor));
  }

  const Graph& graph;
  const CompiledKernels kernels;
  const Schedule schedule;
  std::deque<PlanCache> caches;
  std::shared_ptr<MemoryAccount> account;

  std::mutex mutex;
  std::vector<std::unique_ptr<Executor>> idle;
  size_t arena_bytes = 0;
};

Program::Program(std::unique_ptr<State> state) : state_(std::move(state)) {}

Program::~Program() = default;

StatusOr<std::unique_ptr<Program>> Program::Compile(Graph& graph, const CompileContext& context) {
  FRIT_TRY(Partition(graph, context));
  return CompileBody(graph, context);
}

StatusOr<std::unique_ptr<Program>> Program::CompileBody(Graph& body, const CompileContext& context) {
  FRIT_ASSIGN(CompiledKernels kernels, CompiledKernels::Compile(body, context));
  return std::unique_ptr<Program>(new Program(std::make_unique<State>(body, std::move(kernels))));
}

StatusOr<std::vector<Datum>> Program::Run(Span<const Datum> inputs, ThreadPool& pool, const RunOptions& options) const {
  std::unique_ptr<Executor> executor = state_->TakeExecutor();
  StatusOr<std::vector<Datum>> outputs = executor->Run(inputs, pool, options);
  state_->ReturnExecutor(std::move(executor));
  return outputs;
}

StatusOr<std::vector<Datum>> Program::Consume(Span<Datum> inputs, size_t count, ThreadPool& pool,
                                              const RunOptions& options) const {
  std::unique_ptr<Executor> executor = state_->TakeExecutor();
  StatusOr<std::vector<Datum>> outputs = executor->Run(inputs, pool, options, inputs.first(count));
  state_->ReturnExecutor(std::move(executor));
  return outputs;
}

Status Program::Synchronize() const {
  const std::scoped_lock lock(state_->mutex);
  Status status;
  for (const auto& executor : state_->idle) status.Update(executor->devices().Synchronize());
  return status;
}

Status Program::WithDevices(absl::FunctionRef<Status(DeviceSet&)> work) const {
  std::unique_ptr<Executor> executor = state_->TakeExecutor();
  executor->devices().Begin(std::nullopt);
  Status status = work(executor->devices());
  status.Update(executor->devices().Synchronize());
  state_->ReturnExecutor(std::move(executor));
  return status;
}

size_t Program::weight_bytes() const { return state_->kernels.weight_bytes(); }

size_t Program::arena_bytes() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->arena_bytes;
}

}  // namespace frit
