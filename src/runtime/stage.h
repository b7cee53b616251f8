#pragma once

#include <vector>

#include "src/runtime/kernels.h"

namespace frit {

// A run of nodes that can be planned at once, because the shapes inside follow from the stage's inputs. A size
// that depends on data starts a new stage, and a self-sized node is a stage by itself. Most models have one.
struct Stage {
  static constexpr int kAbsent = -1;

  // A value, as this stage sees it.
  struct Slot {
    const Value* value;
    int memory = 0;          // Zero for the host, else one more than the index in Schedule::devices.
    int storage = kAbsent;   // The slot that owns the bytes: another one for a view.
    int last_use = kAbsent;  // The last instruction that reads the bytes. Kept on the owning slot, as is `escapes`.
    bool escapes = false;    // A later stage or the caller reads the bytes, so they cannot be in the arena.
    bool is_constant = false;
    // The result of the update that may write over the bytes, as nothing needs them afterwards.
    int updated_as = kAbsent;
  };

  struct Instruction {
    const Node* node;
    const Kernel* kernel;
    int memory = 0;
    bool at_plan_time = false;
    std::vector<int> inputs, outputs;        // Slots.
    std::vector<const void*> constant_data;  // By input, for those that are constants.
  };

  // Values pass between stages in registers.
  struct Link {
    int slot;
    int register_index;
    bool contents_are_planned = false;
  };

  bool self_sized = false;
  std::vector<Dim> sizes;  // The expressions over the graph's input symbols that a plan evaluates.
  std::vector<Slot> slots;
  std::vector<Instruction> instructions;
  std::vector<Link> inputs, outputs;
  std::vector<int> dead_registers;  // Those that no later stage reads.
};

// A graph, cut into stages. The graph's inputs take the first registers.
struct Schedule {
  static constexpr int kUnwanted = -2;

  // `wanted` is by output, or empty for all.
  Schedule(const Graph& graph, const CompiledKernels& kernels, const std::vector<bool>& wanted);

  std::vector<Stage> stages;
  std::vector<const Provider*> devices;
  std::vector<int> output_registers;  // Stage::kAbsent for an output that is a constant, or else kUnwanted.
  int register_count = 0;
  bool skips_nodes = false;
  // Whether a body's result is read on a device. The body's next run may reuse that memory, on a stream of its own.
  bool borrows_device_memory = false;
};

}  // namespace frit
