#include "src/runtime/executor.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "src/ops/op_def.h"
#include "src/ops/shape_context.h"
#include "src/provider/overflow/check_overflow.h"
#include "src/runtime/runtime_kernels.h"
#include "src/runtime/stop_scope.h"

namespace frit {
namespace {

constexpr int kAbsent = Stage::kAbsent;

// Holds a self-sized node's operands against its shape rule, as planning does for other nodes.
Status CheckOperands(const Node& node, Span<const Datum> operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value* input = node.input(i);
    FRIT_REQUIRE(input == nullptr || input->fact.optional || operands[i].kind() == input->fact.kind, "input ", i,
                 " is ", Name(operands[i].kind()), ", expected a ", Name(input->fact.kind));
  }
  if (!node.def().shape_rule() || !Subgraphs(node).empty()) return OkStatus();
  std::vector<Fact> facts(operands.size());
  std::vector<const Fact*> inputs(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (node.input(i) == nullptr) continue;
    const Tensor& tensor = operands[i].tensor();
    if (operands[i].kind() != Kind::kTensor) {
      facts[i] = node.input(i)->fact;
    } else {
      facts[i] = node.def().input(i)->read_at_plan_time ? Fact::OfConstant(tensor)
                                                        : Fact::OfTensor(tensor.dtype(), ToDims(tensor.shape()));
    }
    inputs[i] = &facts[i];
  }
  std::vector<Fact> outputs(node.outputs().size());
  return Infer(node, inputs, absl::MakeSpan(outputs));
}

}  // namespace

Executor::Executor(const Graph& graph, const Schedule& schedule, std::deque<PlanCache>& caches)
    : graph_(graph),
      schedule_(schedule),
      caches_(caches),
      arenas_(1),
      recent_plans_(schedule.stages.size()),
      registers_(schedule.register_count) {
  for (const Provider* device : schedule.devices) arenas_.push_back({device});
  for (const Dim& symbol : graph.InputSymbols()) {
    for (size_t input = 0; bindings_.empty() || bindings_.back().first != symbol; ++input) {
      const Fact& fact = graph.inputs()[input]->fact;
      if (!fact.shape || fact.kind != Kind::kTensor || fact.optional) continue;
      const auto axis = static_cast<size_t>(std::ranges::find(*fact.shape, symbol) - fact.shape->begin());
      if (axis == fact.shape->size()) continue;
      bindings_.emplace_back(symbol, 0);
      symbol_sources_.push_back({input, axis});
    }
  }
}

size_t Executor::arena_bytes() const {
  size_t bytes = 0;
  for (const Arena& arena : arenas_) bytes += arena.bytes;
  return bytes;
}

StatusOr<std::vector<Datum>> Executor::Run(Span<const Datum> inputs, ThreadPool& pool, const RunOptions& options,
                                           Span<Datum> spent) {
  Borders borders(graph_, inputs, options.destinations, devices_);
  pool_ = &pool;
  observer_ = options.observer;
  borders_ = &borders;
  const absl::Cleanup release_data = [this] {
    allocations_.clear();
    for (Datum& datum : registers_) spares_.Recycle(datum);
    borders_ = nullptr;
  };
  devices_.Begin(options.stream);
  StatusOr<std::vector<Datum>> outputs = RunStages(inputs, spent);
  // After a failure too: the caller may now free what the devices are reading.
  Status status = outputs.status();
  const bool hands_over = status.ok() && options.stream && options.asynchronous && !schedule_.borrows_device_memory;
  status.Update(hands_over ? devices_.HandOver() : devices_.Synchronize());
  FRIT_TRY(status);
  return outputs;
}

Status Executor::Start(Span<const Datum> inputs) {
  FRIT_REQUIRE(inputs.size() == graph_.inputs().size(), "the graph takes ", graph_.inputs().size(),
               " inputs, but gets ", inputs.size());
  FRIT_TRY(CheckStop());  // A loop's body may have no nodes.
  for (Arena& arena : absl::MakeSpan(arenas_).subspan(1)) {
    FRIT_ASSIGN(arena.stream, devices_.StreamOf(*arena.device));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    FRIT_ASSIGN(registers_[i], borders_->Admit(i));
  }
  for (size_t i = 0; i < bindings_.size(); ++i) {
    const auto [input, axis] = symbol_sources_[i];
    FRIT_REQUIRE(axis < inputs[input].tensor().rank(), "input '", graph_.inputs()[input]->name, "' has too few axes");
    bindings_[i].second = inputs[input].tensor().shape()[axis];
  }
  return OkStatus();
}

StatusOr<std::vector<Datum>> Executor::RunStages(Span<const Datum> inputs, Span<Datum> spent) {
  FRIT_TRY(Start(inputs));
  std::ranges::fill(spent, Datum());
  for (size_t index = 0; index < schedule_.stages.size(); ++index) {
    const Stage& stage = schedule_.stages[index];
    if (const Status status = stage.self_sized ? RunSelfSized(stage) : RunPlanned(index); !status.ok()) {
      return stage.self_sized ? Annotate(status, stage.instructions[0].node->Describe()) : status;
    }
    // A device may still have to read what is freed here.
    if (index + 1 == schedule_.stages.size()) break;
    FRIT_TRY(devices_.Synchronize());
    for (const int dead : stage.dead_registers) spares_.Recycle(registers_[dead]);
  }
  std::vector<Datum> outputs;
  outputs.reserve(graph_.outputs().size());
  for (const int index : schedule_.output_registers) {
    const Value* output = graph_.outputs()[outputs.size()];
    outputs.push_back(index >= 0 ? registers_[index] : index == kAbsent ? Datum(*output->constant()) : Datum());
  }
  FRIT_TRY(borders_->Deliver(outputs));
  return outputs;
}

Status Executor::RunSelfSized(const Stage& stage) {
  const Stage::Instruction& instruction = stage.instructions[0];
  const Node& node = *instruction.node;
  std::vector<Datum> slots(stage.slots.size());
  for (const Stage::Link& input : stage.inputs) slots[input.slot] = registers_[input.register_index];
  std::vector<Datum> operands;
  operands.reserve(instruction.inputs.size());
  for (const int slot : instruction.inputs) {
    const bool is_constant = slot != kAbsent && stage.slots[slot].is_constant;
    operands.push_back(slot == kAbsent ? Datum() : is_constant ? stage.slots[slot].value->fact.contents : slots[slot]);
  }
  // Now the operands alone hold what no later stage reads.
  std::ranges::fill(slots, Datum());
  for (const int dead : stage.dead_registers) registers_[dead] = Datum();
  FRIT_TRY(CheckOperands(node, operands));
  FRIT_TRY(CheckStop());

  const BodyObserver in_bodies(observer_);
  const std::vector<Shape> operand_shapes = observer_ != nullptr ? ShapesOf(operands) : std::vector<Shape>();
  if (observer_ != nullptr) observer_->BeforeNode(node);
  const auto* consumer = dynamic_cast<const ConsumingKernel*>(instruction.kernel);
  FRIT_ASSIGN(std::vector<Datum> results, consumer != nullptr ? consumer->Consume(std::move(operands), *pool_)
                                                              : instruction.kernel->Compute(operands, *pool_));
  results.resize(instruction.outputs.size());
  if (observer_ != nullptr) {
    FRIT_TRY(observer_->AfterNode(node, [&](size_t output) -> StatusOr<Tensor> {
      const Tensor& result = results[output].tensor();
      return result.device() == nullptr ? result : devices_.CopyTo(nullptr, result);
    }));
    observer_->NoteShapes(node, operand_shapes, ShapesOf(results));
  }

  for (size_t i = 0; i < results.size(); ++i) {
    if (instruction.outputs[i] != kAbsent) slots[instruction.outputs[i]] = std::move(results[i]);
  }
  for (const Stage::Link& output : stage.outputs) registers_[output.register_index] = std::move(slots[output.slot]);
  return OkStatus();
}

Status Executor::RunPlanned(size_t stage_index) {
  const Stage& stage = schedule_.stages[stage_index];
  FRIT_ASSIGN(const Plan* plan, FindPlan(stage_index));
  FRIT_TRY(BindMemory(stage, *plan));
  for (const Plan::PlannedStep& step : plan->steps) {
    FRIT_TRY(CheckStop());
    if (const Status status = observer_ == nullptr ? RunStep(step) : Observe(step); !status.ok()) {
      // An overflow names its value, and a device reports it at whichever step next waits.
      return IsOverflow(status) ? status : Annotate(status, step.instruction->node->Describe());
    }
  }
  for (size_t i = 0; i < plan->results.size(); ++i) {
    const Plan::Result& result = plan->results[i];
    const Tensor& source = result.allocation != kAbsent       ? allocations_[result.allocation]
                           : result.input_register != kAbsent ? registers_[result.input_register].tensor()
                                                              : result.constant;
    registers_[stage.outputs[i].register_index] = source.Reshaped(result.shape);
  }
  allocations_.clear();
  return OkStatus();
}

StatusOr<const Plan*> Executor::FindPlan(size_t stage_index) {
  const Stage& stage = schedule_.stages[stage_index];
  RecentPlan& recent = recent_plans_[stage_index];
  MakePlanKey(stage, registers_, bindings_, key_);
  if (recent.plan != nullptr && recent.key == key_) return recent.plan.get();

  std::shared_ptr<const Plan> plan = caches_[stage_index].Find(key_);
  if (plan == nullptr) {
    FRIT_ASSIGN(Plan made, MakePlan(stage, static_cast<int>(arenas_.size()), registers_, bindings_, *pool_));
    plan = std::make_shared<const Plan>(std::move(made));
    caches_[stage_index].Add(key_, plan);
  }
  recent = {key_, std::move(plan)};
  return recent.plan.get();
}

Status Executor::Grow(Arena& arena, size_t bytes) {
  if (arena.stream != nullptr) FRIT_TRY(arena.stream->Synchronize());
  devices_.Trim();
  const BlockCache::Scope not_a_result(nullptr);
  arena.memory = nullptr;
  arena.bytes = 0;
  FRIT_ASSIGN(arena.memory, arena.device == nullptr ? AllocateHost(bytes) : arena.device->Allocate(bytes));
  arena.bytes = bytes;
  return OkStatus();
}

// Puts the allocations that hold the graph's outputs where the caller wants those.
Status Executor::PlaceOutputs(const Stage& stage, const Plan& plan) {
  const std::vector<int>& registers = schedule_.output_registers;
  for (size_t i = 0; i < plan.results.size(); ++i) {
    const size_t output = std::ranges::find(registers, stage.outputs[i].register_index) - registers.begin();
    const int allocation = plan.results[i].allocation;
    if (output == registers.size() || allocation == kAbsent || allocations_[allocation].defined()) continue;
    if (const int updated = plan.allocations[allocation].updated_register; updated != kAbsent) {
      allocations_[allocation] =
          borders_->PlaceOver(output, registers_[updated].tensor(), plan.results[i].shape, registers_);
      if (allocations_[allocation].defined()) continue;
    }
    FRIT_ASSIGN(allocations_[allocation],
                borders_->Place(output, plan.allocations[allocation].dtype, plan.results[i].shape));
  }
  return OkStatus();
}

// The input that the allocation is an update of, if nothing else holds it; else undefined.
Tensor Executor::Reclaim(const Plan::Allocation& allocation) const {
  if (allocation.updated_register == kAbsent) return {};
  const Tensor& old = registers_[allocation.updated_register].tensor();
  return !old.shared() && old.device() == arenas_[allocation.memory].device ? old : Tensor();
}

Status Executor::BindMemory(const Stage& stage, const Plan& plan) {
  bases_ = plan.bases;
  for (size_t i = 0; i < arenas_.size(); ++i) {
    Arena& arena = arenas_[i];
    if (arena.memory == nullptr || arena.bytes < plan.arena_bytes[i]) FRIT_TRY(Grow(arena, plan.arena_bytes[i]));
    bases_[i] = arena.memory.get();
  }
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    bases_[arenas_.size() + i] = const_cast<void*>(registers_[stage.inputs[i].register_index].tensor().data());
  }
  allocations_.resize(plan.allocations.size());
  if (borders_->has_destinations()) FRIT_TRY(PlaceOutputs(stage, plan));
  for (size_t i = 0; i < allocations_.size(); ++i) {
    const auto& [base, memory, dtype, shape, updated_register] = plan.allocations[i];
    if (!allocations_[i].defined()) allocations_[i] = Reclaim(plan.allocations[i]);
    if (!allocations_[i].defined() && memory == 0) allocations_[i] = spares_.Take(dtype, shape);
    if (!allocations_[i].defined()) {
      FRIT_ASSIGN(allocations_[i], devices_.Allocate(arenas_[memory].device, dtype, shape));
    }
    bases_[base] = allocations_[i].mutable_data();
  }
  operands_.resize(plan.operands.size());
  std::ranges::transform(plan.operands, operands_.begin(), [&](const Plan::Address& address) -> void* {
    return address.base == kAbsent ? nullptr : static_cast<std::byte*>(bases_[address.base]) + address.offset;
  });
  return OkStatus();
}

Status Executor::RunStep(const Plan::PlannedStep& step) {
  const Span<void* const> inputs(&operands_[step.first_operand], step.instruction->inputs.size());
  const Span<void* const> outputs(inputs.end(), step.outputs.size());
  Stream* stream = arenas_[step.instruction->memory].stream;
  if (stream != nullptr && IsCopy(*step.instruction->node) &&
      (borders_->IsOnDevice(inputs[0]) || borders_->IsOnDevice(outputs[0]))) {
    return stream->Copy(inputs[0], outputs[0], step.outputs[0].count() * ElementSize(step.outputs[0].dtype));
  }
  return step.run(RunContext(inputs, outputs, *outputs.end(), *pool_, stream));
}

Status Executor::Observe(const Plan::PlannedStep& step) {
  const Node& node = *step.instruction->node;
  Stream* stream = arenas_[step.instruction->memory].stream;
  observer_->BeforeNode(node);
  Status status = RunStep(step);
  if (status.ok() && stream != nullptr) status = stream->Synchronize();
  // The observer sees a node that overflows to its end, as it may go on to watch a rerun.
  if (!IsOverflow(status)) FRIT_TRY(status);
  FRIT_TRY(observer_->AfterNode(node, [&](size_t output) -> StatusOr<Tensor> {
    const TensorSpec& spec = step.outputs[output];
    const void* data = operands_[step.first_operand + step.instruction->inputs.size() + output];
    if (spec.dtype == kUndefined) return Tensor();
    if (node.output(output)->device == nullptr) return Tensor::Borrow(spec.dtype, spec.shape, data);
    FRIT_ASSIGN(Tensor copy, Tensor::Allocate(spec.dtype, spec.shape));
    FRIT_TRY(stream->Download(data, copy.mutable_data(), copy.bytes()));
    return copy;
  }));
  observer_->NoteShapes(node, step.input_shapes, ShapesOf(step.outputs));
  return observer_->follows_overflow() ? OkStatus() : status;
}

}  // namespace frit
