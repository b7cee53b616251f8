// The operators of attention, as three ways to list sequences for one kernel.

#include "providers/cpu/attention/operators.h"

#include "providers/cpu/attention/cache_writer.h"
#include "providers/cpu/attention/kernel.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/microkernels/table.h"
#include "src/ops/transformer/paged_attention.h"
#include "src/provider/padding/packed_tokens.h"

namespace frit::cpu {
namespace {

using attention::Sequence;

attention::Operands OperandsOf(const RunContext& run, size_t keys, size_t values, const float* sinks) {
  return {.queries = run.input(kQuery),
          .keys = run.input(keys),
          .values = run.input(values),
          .bias = run.input<float>(kBias),
          .mask = run.input<bool>(kMask),
          .sinks = sinks,
          .output = run.output(0)};
}

// Each row of the batch is a sequence.
StatusOr<Step> PreparePlain(PrepareContext& context) {
  const AttentionProblem problem =
      DescribeAttention(context.attributes(), context.shapes(kMask + 1), context.ints(kBand));
  const attention::Kernel kernel(problem, context.input(kKey).dtype, context);
  return [kernel, queries = problem.queries, keys = problem.keys](const RunContext& run) {
    kernel.Run(run, OperandsOf(run, kKey, kValue, run.input<float>(kSink)),
               [&](int64_t i) { return Sequence{.batch = i, .queries = queries, .keys = keys}; });
    return OkStatus();
  };
}

// The sequences lie end to end in one row.
StatusOr<Step> PreparePacked(PrepareContext& context) {
  AttentionProblem problem = DescribeAttention(context.attributes(), context.shapes(kMask + 1), {});
  const Shape starts = context.ints(padding::kSequenceStarts);
  problem.batch = std::ssize(starts) - 1;
  problem.queries = 0;
  for (int64_t i = 0; i < problem.batch; ++i) problem.queries = std::max(problem.queries, starts[i + 1] - starts[i]);
  problem.keys = problem.queries;
  const attention::Kernel kernel(problem, context.input(kKey).dtype, context);
  return [kernel, starts](const RunContext& run) {
    kernel.Run(run, OperandsOf(run, kKey, kValue, nullptr), [&](int64_t i) {
      const int64_t length = starts[i + 1] - starts[i];
      return Sequence{.start = starts[i], .queries = length, .keys = length};
    });
    return OkStatus();
  };
}

// The new tokens' attention to the cache.
AttentionProblem DescribeCache(const PagedAttentionProblem& paged) {
  AttentionProblem problem = paged.added;
  if (problem.queries == 1) {
    // A sequence's queries are a run of rows.
    for (HeadStrides* strides : {&problem.q, &problem.bias, &problem.mask, &problem.output}) {
      strides->row = strides->batch;
    }
    problem.queries = problem.batch - paged.sequences + 1;
  }
  problem.batch = paged.sequences;
  problem.keys = paged.most_keys;
  problem.k = attention::PageStrides(problem.kv_heads, problem.head_size);
  problem.v = attention::PageStrides(problem.kv_heads, problem.value_size);
  return problem;
}

// Each span is a sequence, whose keys lie in the cache once the new ones are written there.
StatusOr<Step> PreparePaged(PrepareContext& context) {
  const PagedAttentionProblem paged =
      DescribePagedAttention(context.attributes(), context.shapes(kSpans + 1), context.ints(kBand));
  const DataType cache_dtype = context.input(kKeyBlocks).dtype;
  const attention::CacheWriter writer(paged, cache_dtype);
  const attention::Kernel kernel(DescribeCache(paged), cache_dtype, context);
  return [paged, writer, kernel](const RunContext& run) {
    writer.Append(run);
    kernel.Run(run, OperandsOf(run, kKeyBlocks, kValueBlocks, run.input<float>(kSink)), [&](int64_t i) {
      const int32_t* span = run.input<int32_t>(kSpans) + i * paged.span_stride;
      return Sequence{.batch = span[kFirstToken] / paged.added.queries,
                      .queries = span[kTokenCount],
                      .keys = std::min(int64_t{span[kPastLength]} + span[kTokenCount], paged.most_keys),
                      .past = span[kPastLength],
                      .block_table = span + kFirstBlock};
    });
    return OkStatus();
  };
}

}  // namespace

bool AttendsInPairs(const Node& node) {
  return node.is("frit.Attention") && node.input(kQuery)->dtype() == kBFloat16 && node.graph().keeps_half_precision &&
         node.attributes.GetInt("head_size") % 2 == 0 && CurrentMicrokernels().bfloat16_pairs != nullptr;
}

void AddAttention(KernelTable& table) {
  table.Add("frit.Attention", kFloat32 | kBFloat16, PreparePlain).accepts = [](const Node& node) {
    return node.input(kQuery)->dtype() == kFloat32 || AttendsInPairs(node);
  };
  table.Add("frit.PackedAttention", kFloat32 | kBFloat16, PreparePacked);
  table.Add("frit.PagedAttention", kFloat32, PreparePaged);
}

}  // namespace frit::cpu
