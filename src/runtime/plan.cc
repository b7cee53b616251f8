#include "src/runtime/plan.h"

#include <algorithm>

#include "src/base/memory_account.h"
#include "src/ops/op_def.h"
#include "src/ops/shape_context.h"
#include "src/runtime/arena_layout.h"
#include "src/runtime/run_observer.h"
#include "src/runtime/runtime_kernels.h"

namespace frit {
namespace {

constexpr int kAbsent = Stage::kAbsent;

bool AreEmpty(Span<const TensorSpec> specs) {
  return std::ranges::all_of(specs,
                             [](const TensorSpec& spec) { return spec.dtype == kUndefined || spec.count() == 0; });
}

// A kernel's tables grow with its results, and must not be built for one that can never be allocated.
Status CheckFits(const Stage::Instruction& instruction, size_t bytes) {
  const size_t ceiling = MemoryAccount::Ceiling(instruction.memory == 0 ? Memory::kHost : Memory::kDevice);
  if (bytes <= ceiling || IsCopy(*instruction.node) || instruction.kernel == nullptr) return OkStatus();
  return absl::ResourceExhaustedError(StrCat("cannot allocate ", bytes, " bytes for a result; the limit is ", ceiling));
}

class Planner {
 public:
  Planner(const Stage& stage, int memory_count, const Bindings& bindings, ThreadPool& pool)
      : stage_(stage), bindings_(bindings), pool_(pool), slots_(stage.slots.size()), arenas_(memory_count) {
    plan_.bases.resize(memory_count + stage.inputs.size());
  }

  StatusOr<Plan> Run(Span<const Datum> registers) && {
    for (size_t i = 0; i < stage_.inputs.size(); ++i) FRIT_TRY(AddInput(i, registers[stage_.inputs[i].register_index]));
    for (size_t i = 0; i < stage_.instructions.size(); ++i) {
      if (const Status status = AddInstruction(static_cast<int>(i)); !status.ok()) {
        return Annotate(status, stage_.instructions[i].node->Describe());
      }
    }
    for (const Stage::Link& output : stage_.outputs) {
      const int storage = stage_.slots[output.slot].storage;
      plan_.results.push_back({slots_[storage].input_register, slots_[storage].allocation, FactOf(storage).contents,
                               Spec(output.slot).shape});
    }
    for (const ArenaLayout& arena : arenas_) {
      FRIT_ASSIGN(const size_t bytes, CheckedBlockSize(arena.size()));
      plan_.arena_bytes.push_back(bytes);
    }
    return std::move(plan_);
  }

 private:
  struct Slot {
    Fact fact;
    Plan::Address address;
    size_t arena_bytes = 0;  // What the slot holds of its arena at present.
    int input_register = kAbsent;
    int allocation = kAbsent;
  };

  const Fact& FactOf(int slot) const {
    return stage_.slots[slot].is_constant ? stage_.slots[slot].value->fact : slots_[slot].fact;
  }

  TensorSpec Spec(int slot) const {
    if (slot == kAbsent) return {};
    const Fact& fact = FactOf(slot);
    return {fact.dtype, *ToShape(*fact.shape), fact.contents};
  }

  std::vector<TensorSpec> Specs(const std::vector<int>& slots) const {
    std::vector<TensorSpec> specs;
    specs.reserve(slots.size());
    for (const int slot : slots) specs.push_back(Spec(slot));
    return specs;
  }

  Plan::Address AddBase(const void* data) {
    plan_.bases.push_back(const_cast<void*>(data));
    return {static_cast<int>(plan_.bases.size()) - 1};
  }

  Status AddInput(size_t index, const Datum& datum) {
    const Stage::Link& link = stage_.inputs[index];
    FRIT_REQUIRE(datum.kind() == Kind::kTensor, "value '", stage_.slots[link.slot].value->name, "' is ",
                 Name(datum.kind()), ", expected a tensor");
    Slot& slot = slots_[link.slot];
    slot.address = {static_cast<int>(arenas_.size() + index)};
    slot.input_register = link.register_index;
    slot.fact = Fact::OfTensor(datum.tensor().dtype(), ToDims(datum.tensor().shape()));
    if (link.contents_are_planned) {
      FRIT_ASSIGN(Tensor copy, datum.tensor().Clone());
      slot.fact = Fact::OfConstant(std::move(copy));
    }
    return OkStatus();
  }

  Status AddInstruction(int index) {
    const Stage::Instruction& instruction = stage_.instructions[index];
    FRIT_TRY(InferOutputs(instruction));
    if (instruction.at_plan_time) {
      FRIT_TRY(Evaluate(instruction));
    } else if (instruction.node->def().is(Trait::kView)) {
      slots_[instruction.outputs[0]].address = InputAddress(instruction, 0);
    } else {
      FRIT_TRY(AddStep(index));
    }
    for (const std::vector<int>* slots : {&instruction.inputs, &instruction.outputs}) {
      for (const int slot : *slots) ReleaseIfDead(slot, index);
    }
    return OkStatus();
  }

  Status InferOutputs(const Stage::Instruction& instruction) {
    absl::InlinedVector<const Fact*, 8> inputs;
    for (const int slot : instruction.inputs) inputs.push_back(slot == kAbsent ? nullptr : &FactOf(slot));
    absl::InlinedVector<Fact, 2> outputs(instruction.outputs.size());
    FRIT_TRY(Infer(*instruction.node, inputs, absl::MakeSpan(outputs)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (instruction.outputs[i] == kAbsent) continue;
      const std::optional<Shape> shape = outputs[i].shape ? ToShape(*outputs[i].shape) : std::nullopt;
      FRIT_REQUIRE(shape, "the size of output ", i, " overflows or is undefined");
      FRIT_ASSIGN(const size_t bytes, CheckedByteSize(*shape, ElementSize(outputs[i].dtype)));
      FRIT_TRY(CheckFits(instruction, bytes));
      slots_[instruction.outputs[i]].fact = std::move(outputs[i]);
    }
    return OkStatus();
  }

  // Runs a plan-time node. Its results become constants of the plan.
  Status Evaluate(const Stage::Instruction& instruction) {
    const std::vector<TensorSpec> inputs = Specs(instruction.inputs);
    const std::vector<TensorSpec> outputs = Specs(instruction.outputs);
    std::vector<Tensor> results(outputs.size());
    if (instruction.node->def().is(Trait::kShapeOnly)) {
      FRIT_ASSIGN(results[0], EvaluateElements(instruction.outputs[0]));
    } else if (instruction.node->def().is(Trait::kView)) {
      results[0] = inputs[0].contents.Reshaped(outputs[0].shape);
    } else {
      FRIT_TRY(RunKernel(instruction, inputs, outputs, results));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (instruction.outputs[i] == kAbsent) continue;
      Slot& slot = slots_[instruction.outputs[i]];
      slot.address = AddBase(plan_.tensors.emplace_back(results[i]).data());
      slot.fact = Fact::OfConstant(std::move(results[i]));
    }
    return OkStatus();
  }

  StatusOr<Tensor> EvaluateElements(int slot) const {
    if (!FactOf(slot).elements) return Unsupported("a tensor has over ", kMaxTrackedElements, " axes");
    Shape values;
    for (const Dim& element : *FactOf(slot).elements) {
      const std::optional<int64_t> value = element.Evaluate(bindings_);
      FRIT_REQUIRE(value, "the size ", element, " overflows or divides by zero");
      values.push_back(*value);
    }
    return Tensor::Of<int64_t>(Spec(slot).shape, values);
  }

  Status RunKernel(const Stage::Instruction& instruction, Span<const TensorSpec> inputs, Span<const TensorSpec> outputs,
                   std::vector<Tensor>& results) {
    std::vector<void*> sources;
    std::vector<void*> targets(outputs.size());
    for (const TensorSpec& input : inputs) sources.push_back(const_cast<void*>(input.contents.data()));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].dtype == kUndefined) continue;
      FRIT_ASSIGN(results[i], Tensor::Allocate(outputs[i].dtype, outputs[i].shape));
      targets[i] = results[i].mutable_data();
    }
    if (AreEmpty(outputs)) return OkStatus();
    PrepareContext context(*instruction.node, inputs, outputs, pool_.threads());
    FRIT_ASSIGN(const Step step, instruction.kernel->Prepare(context));
    FRIT_ASSIGN(const size_t scratch_bytes, CheckedBlockSize(context.scratch_bytes()));
    FRIT_ASSIGN(const Buffer scratch, AllocateHost(scratch_bytes));
    return step(RunContext(sources, targets, scratch.get(), pool_, nullptr));
  }

  Status AddStep(int index) {
    const Stage::Instruction& instruction = stage_.instructions[index];
    const std::vector<TensorSpec> inputs = Specs(instruction.inputs);
    std::vector<TensorSpec> outputs = Specs(instruction.outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (instruction.outputs[i] != kAbsent) PlaceOutput(index, instruction.outputs[i], outputs[i], inputs);
    }
    if (AreEmpty(outputs)) return OkStatus();

    PrepareContext context(*instruction.node, inputs, outputs, pool_.threads());
    FRIT_ASSIGN(Step step, instruction.kernel->Prepare(context));
    const size_t first_operand = plan_.operands.size();
    for (size_t i = 0; i < inputs.size(); ++i) plan_.operands.push_back(InputAddress(instruction, i));
    for (const int slot : instruction.outputs)
      plan_.operands.push_back(slot == kAbsent ? Plan::Address() : slots_[slot].address);
    ArenaLayout& arena = arenas_[instruction.memory];
    const uint64_t scratch = arena.Allocate(context.scratch_bytes());
    arena.Free(scratch, context.scratch_bytes());
    plan_.operands.push_back({instruction.memory, scratch});
    plan_.steps.push_back({std::move(step), &instruction, first_operand, std::move(outputs), ShapesOf(inputs)});
    return OkStatus();
  }

  Plan::Address InputAddress(const Stage::Instruction& instruction, size_t input) {
    const int slot = instruction.inputs[input];
    if (slot == kAbsent) return {};
    return stage_.slots[slot].is_constant ? AddBase(instruction.constant_data[input]) : slots_[slot].address;
  }

  void PlaceOutput(int index, int output, const TensorSpec& spec, Span<const TensorSpec> inputs) {
    Slot& slot = slots_[output];
    const int memory = stage_.slots[output].memory;
    Slot* updated = FindUpdated(index, output, spec);
    if (updated != nullptr && updated->allocation != kAbsent) {
      slot.address = updated->address;
      slot.allocation = updated->allocation;
      return;
    }
    // An input that leaves the stage again, updated, does not pass through the arena. So a loop need not copy it.
    const int updated_register = updated != nullptr && EscapesOnceUpdated(output) ? updated->input_register : kAbsent;
    if (stage_.slots[output].escapes || spec.dtype == kString || updated_register != kAbsent) {
      slot.address = AddBase(nullptr);
      slot.allocation = static_cast<int>(plan_.allocations.size());
      plan_.allocations.push_back({slot.address.base, memory, spec.dtype, spec.shape, updated_register});
      return;
    }
    if (Slot* donor =
            updated != nullptr && updated->arena_bytes > 0 ? updated : FindOverwritable(index, spec, inputs)) {
      slot.address = donor->address;
      slot.arena_bytes = std::exchange(donor->arena_bytes, 0);
      return;
    }
    slot.arena_bytes = spec.count() * ElementSize(spec.dtype);
    slot.address = {memory, arenas_[memory].Allocate(slot.arena_bytes)};
  }

  // The operand that `output` is an update of, if the step may write over it. A cache that grows needs new memory.
  Slot* FindUpdated(int index, int output, const TensorSpec& spec) {
    const Stage::Instruction& instruction = stage_.instructions[index];
    if (!instruction.node->def().is(Trait::kUpdate) || Spec(instruction.inputs[0]).shape != spec.shape) return nullptr;
    const int storage = stage_.slots[instruction.inputs[0]].storage;
    return stage_.slots[storage].updated_as == output ? &slots_[storage] : nullptr;
  }

  bool EscapesOnceUpdated(int slot) const {
    while (stage_.slots[slot].updated_as != kAbsent) slot = stage_.slots[slot].updated_as;
    return stage_.slots[slot].escapes;
  }

  // An operand that an elementwise step may write its result over, since nothing reads it afterwards.
  Slot* FindOverwritable(int index, const TensorSpec& result, Span<const TensorSpec> inputs) {
    const Stage::Instruction& instruction = stage_.instructions[index];
    if (!instruction.node->def().is(Trait::kElementwise) || instruction.outputs.size() != 1) return nullptr;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype != result.dtype || inputs[i].count() != result.count()) continue;
      const int storage = stage_.slots[instruction.inputs[i]].storage;
      if (slots_[storage].arena_bytes > 0 && stage_.slots[storage].last_use == index) return &slots_[storage];
    }
    return nullptr;
  }

  void ReleaseIfDead(int slot, int index) {
    if (slot == kAbsent) return;
    const int storage = stage_.slots[slot].storage;
    if (stage_.slots[storage].last_use > index) return;
    arenas_[stage_.slots[storage].memory].Free(slots_[storage].address.offset,
                                               std::exchange(slots_[storage].arena_bytes, 0));
  }

  const Stage& stage_;
  const Bindings& bindings_;
  ThreadPool& pool_;
  std::vector<Slot> slots_;
  std::vector<ArenaLayout> arenas_;
  Plan plan_;
};

}  // namespace

StatusOr<Plan> MakePlan(const Stage& stage, int memory_count, Span<const Datum> registers, const Bindings& bindings,
                        ThreadPool& pool) {
  return Planner(stage, memory_count, bindings, pool).Run(registers);
}

}  // namespace frit
