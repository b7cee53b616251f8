#pragma once

#include <deque>
#include <vector>

#include "src/runtime/borders.h"
#include "src/runtime/plan_cache.h"
#include "src/runtime/spare_tensors.h"

namespace frit {

// All that one run changes: registers, arenas and streams. It serves one run at a time and is kept for the next,
// so a warm run allocates only its results.
class Executor {
 public:
  // `caches` has one entry per stage, and is shared with other executors.
  Executor(const Graph& graph, const Schedule& schedule, std::deque<PlanCache>& caches);

  // `spent` are those of the inputs that the caller gives up. They are emptied once the run holds them.
  StatusOr<std::vector<Datum>> Run(Span<const Datum> inputs, ThreadPool& pool, const RunOptions& options,
                                   Span<Datum> spent = {});

  DeviceSet& devices() { return devices_; }
  SpareTensors& spares() { return spares_; }
  size_t arena_bytes() const;

 private:
  struct Arena {
    const Provider* device = nullptr;
    Stream* stream = nullptr;
    Buffer memory;
    size_t bytes = 0;
  };

  // Spares the shared cache's lock while shapes repeat.
  struct RecentPlan {
    std::string key;
    std::shared_ptr<const Plan> plan;
  };

  // Where a symbol takes its value from.
  struct SymbolSource {
    size_t input;
    size_t axis;
  };

  Status Start(Span<const Datum> inputs);
  StatusOr<std::vector<Datum>> RunStages(Span<const Datum> inputs, Span<Datum> spent);
  Status RunSelfSized(const Stage& stage);
  Status RunPlanned(size_t stage_index);
  StatusOr<const Plan*> FindPlan(size_t stage_index);
  Status Grow(Arena& arena, size_t bytes);
  Status PlaceOutputs(const Stage& stage, const Plan& plan);
  Tensor Reclaim(const Plan::Allocation& allocation) const;
  Status BindMemory(const Stage& stage, const Plan& plan);
  Status RunStep(const Plan::PlannedStep& step);
  Status Observe(const Plan::PlannedStep& step);

  const Graph& graph_;
  const Schedule& schedule_;
  std::deque<PlanCache>& caches_;
  std::vector<SymbolSource> symbol_sources_;
  std::vector<Arena> arenas_;  // By memory.
  std::vector<RecentPlan> recent_plans_;
  DeviceSet devices_;  // After what its work reads, so that it is waited for first.

  ThreadPool* pool_ = nullptr;
  RunObserver* observer_ = nullptr;
  Borders* borders_ = nullptr;
  Bindings bindings_;
  std::vector<Datum> registers_;
  std::string key_;
  std::vector<void*> bases_;
  std::vector<void*> operands_;
  std::vector<Tensor> allocations_;
  SpareTensors spares_;
};

}  // namespace frit
