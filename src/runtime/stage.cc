#include "src/runtime/stage.h"

#include <algorithm>
#include <ranges>

#include "src/ops/op_def.h"
#include "src/runtime/plan_time.h"

namespace frit {
namespace {

constexpr int kAbsent = Stage::kAbsent;

void AddSizes(const Node& dims, Stage& stage) {
  for (const Dim& size : dims.attributes.GetDims("dims")) {
    if (!size.is_constant() && std::ranges::count(stage.sizes, size) == 0) stage.sizes.push_back(size);
  }
}

void FindUpdates(Stage& stage) {
  for (size_t index = 0; index < stage.instructions.size(); ++index) {
    const Stage::Instruction& update = stage.instructions[index];
    if (!update.node->def().is(Trait::kUpdate) || update.at_plan_time) continue;
    const int storage = stage.slots[update.inputs[0]].storage;
    Stage::Slot& old = stage.slots[storage];
    const auto reads_old = [&](int slot) { return slot != kAbsent && stage.slots[slot].storage == storage; };
    const auto outlives_stage = [&](const Stage::Link& input) {
      return input.slot == storage && std::ranges::count(stage.dead_registers, input.register_index) == 0;
    };
    if (old.last_use == index && !old.escapes && std::ranges::count_if(update.inputs, reads_old) == 1 &&
        std::ranges::none_of(stage.inputs, outlives_stage)) {
      old.updated_as = update.outputs[0];
    }
  }
}

class Scheduler {
 public:
  Scheduler(const Graph& graph, const CompiledKernels& kernels, Schedule& schedule)
      : kernels_(kernels), schedule_(schedule), plan_time_(graph), homes_(graph.value_count()) {
    for (const Value* input : graph.inputs()) homes_[input->id()].register_index = schedule.register_count++;
    last_readers_.resize(schedule.register_count, kAbsent);
  }

  void Add(const Node& node) {
    if (NeedsNewStage(node)) schedule_.stages.push_back({.self_sized = node.def().is(Trait::kSelfSized)});
    Stage& stage = schedule_.stages.back();
    if (node.is("frit.Dims")) AddSizes(node, stage);
    Stage::Instruction instruction{&node, kernels_.Find(node), MemoryOf(node.provider), plan_time_.contains(node)};
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* input = node.input(i);
      const int slot =
          instruction.inputs.emplace_back(input == nullptr ? kAbsent : Read(*input, plan_time_.ReadsContents(node, i)));
      const bool is_constant = slot != kAbsent && stage.slots[slot].is_constant;
      instruction.constant_data.push_back(is_constant ? kernels_.ConstantData(node, i) : nullptr);
      if (slot != kAbsent && !node.def().is(Trait::kShapeOnly))
        stage.slots[stage.slots[slot].storage].last_use = static_cast<int>(stage.instructions.size());
    }
    for (const Value* output : node.outputs()) {
      const int slot = instruction.outputs.emplace_back(output == nullptr ? kAbsent : NewSlot(*output));
      if (slot == kAbsent) continue;
      homes_[output->id()].producer = {current(), slot};
      schedule_.borrows_device_memory |= stage.self_sized && output->device != nullptr;
      if (node.def().is(Trait::kView)) stage.slots[slot].storage = stage.slots[instruction.inputs[0]].storage;
    }
    stage.instructions.push_back(std::move(instruction));
  }

  // An output that is not wanted is null.
  void Finish(const Values& outputs) {
    for (const Value* output : outputs) {
      const int index = output == nullptr ? Schedule::kUnwanted : IsConstant(*output) ? kAbsent : RegisterOf(*output);
      schedule_.output_registers.push_back(index);
      if (index >= 0) last_readers_[index] = kAbsent;
    }
    for (int index = 0; index < schedule_.register_count; ++index) {
      if (last_readers_[index] != kAbsent) schedule_.stages[last_readers_[index]].dead_registers.push_back(index);
    }
    for (Stage& stage : schedule_.stages) FindUpdates(stage);
  }

 private:
  struct Place {
    int stage = kAbsent;
    int slot = kAbsent;
  };
  struct Home {
    Place producer;
    Place latest;
    int link = kAbsent;  // Among the inputs of the latest stage.
    int register_index = kAbsent;
  };

  int current() const { return static_cast<int>(schedule_.stages.size()) - 1; }

  // Its tensor may be gone by now, so a constant is known by having no other source.
  bool IsConstant(const Value& value) const {
    return value.producer() == nullptr && homes_[value.id()].register_index == kAbsent;
  }

  bool NeedsNewStage(const Node& node) const {
    if (schedule_.stages.empty() || schedule_.stages.back().self_sized || node.def().is(Trait::kSelfSized)) return true;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Value* input = node.input(i);
      if (input != nullptr && plan_time_.ReadsContents(node, i) && homes_[input->id()].producer.stage == current() &&
          !plan_time_.contains(*input->producer())) {
        return true;
      }
    }
    return false;
  }

  int MemoryOf(const Provider* provider) {
    if (provider == nullptr || !provider->has_own_memory()) return 0;
    std::vector<const Provider*>& devices = schedule_.devices;
    if (std::ranges::count(devices, provider) == 0) devices.push_back(provider);
    return static_cast<int>(std::ranges::find(devices, provider) - devices.begin()) + 1;
  }

  int NewSlot(const Value& value) {
    std::vector<Stage::Slot>& slots = schedule_.stages.back().slots;
    const int slot = static_cast<int>(slots.size());
    slots.push_back(
        {.value = &value, .memory = MemoryOf(value.device), .storage = slot, .is_constant = IsConstant(value)});
    homes_[value.id()].latest = {current(), slot};
    return slot;
  }

  int Read(const Value& value, bool needs_contents) {
    Home& home = homes_[value.id()];
    std::vector<Stage::Link>& inputs = schedule_.stages.back().inputs;
    if (home.latest.stage != current()) {
      const int slot = NewSlot(value);
      if (!IsConstant(value)) {
        home.link = static_cast<int>(inputs.size());
        inputs.push_back({slot, RegisterOf(value)});
        last_readers_[home.register_index] = current();
      }
    }
    if (home.link != kAbsent) inputs[home.link].contents_are_planned |= needs_contents;
    return home.latest.slot;
  }

  // The first reader outside its stage makes a value an output of that stage.
  int RegisterOf(const Value& value) {
    Home& home = homes_[value.id()];
    if (home.register_index == kAbsent) {
      home.register_index = schedule_.register_count++;
      last_readers_.push_back(kAbsent);
      Stage& stage = schedule_.stages[home.producer.stage];
      stage.outputs.push_back({home.producer.slot, home.register_index});
      stage.slots[stage.slots[home.producer.slot].storage].escapes = true;
    }
    return home.register_index;
  }

  const CompiledKernels& kernels_;
  Schedule& schedule_;
  PlanTimeNodes plan_time_;
  std::vector<Home> homes_;        // By value.
  std::vector<int> last_readers_;  // The stage, by register.
};

// The nodes that lead to these values, in order. One whose results nothing ever reads is a check, and stays too.
std::vector<Node*> AncestorsOf(const Graph& graph, const Values& values) {
  std::vector<bool> needed(graph.value_count());
  const auto need = [&](const Values& more) {
    for (const Value* value : more) {
      if (value != nullptr) needed[value->id()] = true;
    }
  };
  need(values);
  std::vector<Node*> nodes = graph.nodes();
  for (Node*& node : std::views::reverse(nodes)) {
    const auto is_needed = [&](const Value* result) { return result != nullptr && needed[result->id()]; };
    const auto is_read = [](const Value* result) { return result != nullptr && !result->uses().empty(); };
    if (std::ranges::any_of(node->outputs(), is_needed) || std::ranges::none_of(node->outputs(), is_read)) {
      need(node->inputs());
    } else {
      node = nullptr;
    }
  }
  std::erase(nodes, nullptr);
  return nodes;
}

}  // namespace

Schedule::Schedule(const Graph& graph, const CompiledKernels& kernels, const std::vector<bool>& wanted) {
  Values outputs = graph.outputs();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) outputs[i] = nullptr;
  }
  const std::vector<Node*> nodes = wanted.empty() ? graph.nodes() : AncestorsOf(graph, outputs);
  skips_nodes = !wanted.empty() && nodes.size() < graph.nodes().size();
  Scheduler scheduler(graph, kernels, *this);
  for (const Node* node : nodes) scheduler.Add(*node);
  scheduler.Finish(outputs);
}

}  // namespace frit
