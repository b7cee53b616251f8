#pragma once

#include <algorithm>

#include "providers/cuda/kernels/attention_catalog.h"
#include "providers/cuda/operators/families.h"
#include "src/ops/attention.h"

namespace frit::cuda {

template <class Pointer>
Heads<Pointer> HeadsOf(const HeadStrides& strides) {
  return {nullptr, strides.batch, strides.head, strides.row, strides.column};
}

inline bool IsInVectors(const Heads<const void*>& operand, DataType dtype) {
  const int64_t steps = (operand.batch | operand.head | operand.row) * ElementSize(dtype);
  return std::min(AlignmentOf(steps), AddressAlignment(operand.data)) == kVectorBytes;
}

// What the operators of attention share. Their first inputs are those of frit.Attention.
class PlannedAttention {
 public:
  // How the keys are shared out among blocks.
  enum class Splits : uint8_t { kNone, kIfQueriesAreFew, kForDecoding };

  static StatusOr<PlannedAttention> Plan(PrepareContext& context, const AttentionProblem& problem, Splits splits);

  // The arguments, with the keys and values of these inputs. `items` counts the splits of all heads.
  AttentionArgs Bind(const RunContext& run, int key_input = kKey, int value_input = kValue) const;
  // Without addresses.
  const AttentionArgs& planned() const { return planned_; }
  // Launches the kernel that suits the operands.
  void Attend(Commands& commands, AttentionArgs args) const;
  // That, and Merge.
  Status Run(const RunContext& run, AttentionArgs args) const;
  // Joins the splits, if there are several.
  Status Merge(const RunContext& run, AttentionArgs args) const;

  // Whether the queries, keys and values can be read in whole vectors.
  bool HasVectors(const AttentionArgs& args) const;

 private:
  AttentionProblem problem_;
  AttentionArgs planned_;
  DataType dtype_ = kUndefined;
  bool tf32_ = false;
  size_t partial_ = 0;
};

}  // namespace frit::cuda
