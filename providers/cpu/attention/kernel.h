#pragma once

#include "absl/functional/function_ref.h"
#include "providers/cpu/attention/sequence.h"
#include "providers/cpu/attention/task.h"
#include "providers/cpu/attention/tiling.h"

namespace frit::cpu::attention {

// Attention over a list of sequences, whose lengths only a run knows. It takes one parallel loop. A row's bits depend
// on its own query, keys and values, and not on how the work is cut, so that can suit the threads and the neighbours.
class Kernel {
 public:
  // The problem's batch is the number of sequences, and its queries and keys are the most that one has. The queries
  // have the type of the node's first input: float32, or bfloat16 to be multiplied in pairs. Under float32 queries,
  // keys and values in pages may be of a half type.
  Kernel(const AttentionProblem& problem, DataType key_dtype, PrepareContext& context);

  void Run(const RunContext& run, const Operands& operands, absl::FunctionRef<Sequence(int64_t)> sequence) const;

 private:
  struct Job;

  int64_t Schedule(const RunContext& run, Span<Job> jobs) const;
  uint64_t SplitBytes(int64_t blocks, int64_t rows) const;

  Tiling tiling_;
  TaskFunction run_task_;
  int64_t threads_;
  size_t jobs_, splits_, split_bytes_ = 0;
};

}  // namespace frit::cpu::attention
