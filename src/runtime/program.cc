#include "src/runtime/program.h"

#include <algorithm>
#include <list>

#include "src/base/memory_account.h"
#include "src/runtime/executor.h"
#include "src/runtime/partition.h"

namespace frit {

namespace {

constexpr size_t kMostIdleHostBytes = size_t{256} << 20;

// The way to one choice of outputs. All routes share the kernels, and so the weights.
struct Route {
  explicit Route(Schedule chosen) : schedule(std::move(chosen)), caches(schedule.stages.size()) {}

  const Schedule schedule;
  std::deque<PlanCache> caches;
  std::vector<std::unique_ptr<Executor>> idle;
};

}  // namespace

struct Program::State final : MemoryAccount::Cache {
  State(const Graph& graph, CompiledKernels compiled) : graph(graph), kernels(std::move(compiled)) {
    routes.emplace_back(Schedule(graph, kernels, {}));
    if (MemoryAccount::Current() == nullptr) return;
    account = MemoryAccount::Current()->shared_from_this();
    account->AddCache(*this);
  }

  ~State() {
    if (account != nullptr) account->RemoveCache(*this);
  }

  void Trim() override {
    const std::scoped_lock lock(mutex);
    for (Route& route : routes) {
      for (PlanCache& cache : route.caches) cache.Clear();
      std::erase_if(route.idle, [](const auto& executor) { return !executor->devices().has_unreported_work(); });
    }
    host_blocks->Clear();
  }

  // Lends `use` an executor that no other run has.
  template <class Use>
  auto WithExecutor(const std::vector<bool>& wanted, const Use& use) {
    std::unique_lock lock(mutex);
    Route& route = RouteTo(wanted);
    std::unique_ptr<Executor> executor;
    if (!route.idle.empty()) {
      executor = std::move(route.idle.back());
      route.idle.pop_back();
    }
    lock.unlock();
    if (executor == nullptr) executor = std::make_unique<Executor>(graph, route.schedule, route.caches);
    auto result = use(*executor);
    lock.lock();
    arena_bytes = std::max(arena_bytes, executor->arena_bytes());
    route.idle.push_back(std::move(executor));
    return result;
  }

  Route& RouteTo(const std::vector<bool>& wanted) {
    // Each may have arenas of its own. Any further choice runs the whole graph.
    constexpr size_t kMaxChoices = 16;
    if (wanted.empty()) return routes.front();
    if (const auto known = choices.find(wanted); known != choices.end()) return *known->second;
    if (choices.size() == kMaxChoices) return routes.front();
    Schedule schedule(graph, kernels, wanted);
    Route& route = schedule.skips_nodes ? routes.emplace_back(std::move(schedule)) : routes.front();
    choices.emplace(wanted, &route);
    return route;
  }

  const Graph& graph;
  const CompiledKernels kernels;
  std::shared_ptr<MemoryAccount> account;
  const std::shared_ptr<BlockCache> host_blocks = std::make_shared<BlockCache>(AllocateHost, kMostIdleHostBytes);

  std::mutex mutex;
  std::list<Route> routes;  // The first gives every output.
  std::map<std::vector<bool>, Route*> choices;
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
  return state_->WithExecutor(options.wanted, [&](Executor& executor) { return executor.Run(inputs, pool, options); });
}

StatusOr<std::vector<Datum>> Program::Consume(Span<Datum> inputs, size_t count, ThreadPool& pool,
                                              const RunOptions& options) const {
  return state_->WithExecutor(
      options.wanted, [&](Executor& executor) { return executor.Run(inputs, pool, options, inputs.first(count)); });
}

Status Program::Synchronize() const {
  const std::scoped_lock lock(state_->mutex);
  Status status;
  for (const Route& route : state_->routes) {
    for (const auto& executor : route.idle) status.Update(executor->devices().Synchronize());
  }
  return status;
}

Status Program::WithDevices(absl::FunctionRef<Status(DeviceSet&)> work) const {
  return state_->WithExecutor({}, [&](Executor& executor) {
    executor.devices().Begin(std::nullopt);
    Status status = work(executor.devices());
    status.Update(executor.devices().Synchronize());
    return status;
  });
}

BlockCache& Program::host_blocks() const { return *state_->host_blocks; }

size_t Program::weight_bytes() const { return state_->kernels.weight_bytes(); }

size_t Program::arena_bytes() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->arena_bytes;
}

}  // namespace frit
