#pragma once

#include <vector>

#include "src/runtime/stage.h"

namespace frit {

// A stage at one set of shapes: prepared steps, and where each of their operands lies. Immutable and shared.
struct Plan {
  // An address is an offset from one of a run's bases. The first bases are the arenas, one per memory; then
  // come the stage's inputs in order, and then the rest.
  struct Address {
    int base = Stage::kAbsent;
    uint64_t offset = 0;
  };

  struct PlannedStep {
    Step run;
    const Stage::Instruction* instruction;
    size_t first_operand;  // Its inputs, then its outputs, then its scratch memory.
    std::vector<TensorSpec> outputs;
    std::vector<Shape> input_shapes;  // For an observer.
  };

  // Memory that each run allocates, because it outlives the stage or holds strings.
  struct Allocation {
    int base;
    int memory;
    DataType dtype;
    Shape shape;
    int updated_register = Stage::kAbsent;  // An input whose memory serves instead, if nothing else holds it.
  };

  // Where an output of the stage gets its bytes: from an input, from an allocation, or else from the plan.
  struct Result {
    int input_register = Stage::kAbsent;
    int allocation = Stage::kAbsent;
    Tensor constant;
    Shape shape;
  };

  std::vector<PlannedStep> steps;
  std::vector<Address> operands;
  std::vector<void*> bases;  // Filled in for constants only.
  std::vector<size_t> arena_bytes;
  std::vector<Allocation> allocations;
  std::vector<Result> results;  // By output of the stage.
  std::vector<Tensor> tensors;  // Keeps alive what was computed at plan time.
};

StatusOr<Plan> MakePlan(const Stage& stage, int memory_count, Span<const Datum> registers, const Bindings& bindings,
                        ThreadPool& pool);

}  // namespace frit
