// The rows of one prompt run as the queries of one attention, to all of the prompt's slots. So what they share is read
// once, and a bias hides from each row the slots that are not its own.

#include "src/ops/transformer/cached_attention.h"

#include <algorithm>
#include <array>

#include "providers/cpu/kernels/attention.h"

namespace frit::cpu {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();

void Append(const RunContext& run, const CachedAttentionProblem& problem, int64_t filled, int operand) {
  const AttentionProblem& rows = problem.rows;
  const HeadStrides& from = operand == kKey ? problem.new_k : problem.new_v;
  const HeadStrides& to = operand == kKey ? rows.k : rows.v;
  auto* store = const_cast<float*>(run.input<float>(operand == kKey ? kKeyStore : kValueStore));
  for (int64_t row = 0; row < rows.batch; ++row) {
    for (int64_t head = 0; head < rows.kv_heads; ++head) {
      const float* source = run.input<float>(operand) + from.offset + row * from.batch + head * from.head;
      float* target = store + row / problem.group * to.batch + head * to.head + (filled + row % problem.group) * to.row;
      for (int64_t key = 0; key < problem.added; ++key)
        std::copy_n(source + key * from.row, to.row, target + key * to.row);
    }
  }
}

// Writes [rows, heads, slots] from each row's own bias, mask and band.
void BiasBySlot(const RunContext& run, const AttentionProblem& rows, int64_t heads, int64_t slots, float* target) {
  const auto* bias = run.input<float>(kBias);
  const bool* mask = run.input<bool>(kMask);
  for (int64_t row = 0; row < rows.batch; ++row) {
    const int64_t* slot_of = run.input<int64_t>(kSlots) + row * rows.keys;
    for (int64_t head = 0; head < heads; ++head, target += slots) {
      std::fill_n(target, slots, kHidden);
      for (int64_t key = 0; key < rows.keys; ++key) {
        const auto at = [&](const HeadStrides& s) { return row * s.batch + head * s.head + key * s.column; };
        const bool visible = key >= rows.band_low && key <= rows.band_high && (mask == nullptr || mask[at(rows.mask)]);
        target[slot_of[key]] = (bias != nullptr ? bias[at(rows.bias)] : 0) + (visible ? 0 : rows.mask_value);
      }
    }
  }
}

AttentionProblem DescribePrompts(const AttentionProblem& rows, int64_t group, int64_t filled, int64_t bias_heads) {
  if (group == 1) return rows;
  AttentionProblem prompts = rows;
  prompts.batch = rows.batch / group;
  prompts.queries = group;
  prompts.keys = filled + group;
  prompts.bias = {.batch = bias_heads * prompts.keys, .head = bias_heads > 1 ? prompts.keys : 0};
  for (HeadStrides* strides : {&prompts.q, &prompts.output, &prompts.bias}) {
    strides->row = strides->batch;
    strides->batch *= group;
  }
  prompts.mask = {};
  prompts.band_low = -kUnboundedBand;
  prompts.band_high = kUnboundedBand;
  return prompts;
}

}  // namespace

StatusOr<Step> PrepareCachedAttention(PrepareContext& context) {
  const CachedAttentionProblem problem =
      DescribeCachedAttention(context.attributes(), context.shapes(kSlots + 1), context.ints(kBand));
  const AttentionProblem& rows = problem.rows;
  const int64_t filled = context.ints(kFilled)[0];
  const int64_t bias_heads = rows.bias.head != 0 || rows.mask.head != 0 ? rows.heads : 1;
  const AttentionProblem prompts = DescribePrompts(rows, problem.group, filled, bias_heads);
  const size_t bias =
      context.ReserveScratch(problem.group > 1 ? rows.batch * bias_heads * prompts.keys * sizeof(float) : 0);

  return [=, attend = PrepareAttention(prompts, context)](const RunContext& run) {
    Append(run, problem, filled, kKey);
    Append(run, problem, filled, kValue);
    std::array<void*, kKeyStore> inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = const_cast<void*>(run.input(i == kKey || i == kValue ? i - kKey + kKeyStore : i));
    }
    if (problem.group > 1) {
      BiasBySlot(run, problem.rows, bias_heads, prompts.keys, run.scratch<float>(bias));
      inputs[kBias] = run.scratch(bias);
      inputs[kMask] = nullptr;
    }
    void* output = run.output(0);
    return attend(RunContext(inputs, {&output, 1}, run.scratch(0), run.pool(), nullptr));
  };
}

}  // namespace frit::cpu
