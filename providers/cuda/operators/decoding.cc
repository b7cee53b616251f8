// The operators that only a decoding loop has.

#include "providers/cuda/operators/planned_attention.h"
#include "providers/cuda/operators/view_copy.h"
#include "src/ops/transformer/cached_attention.h"
#include "src/ops/transformer/choose_tokens.h"

namespace frit::cuda {
namespace {

using Splits = PlannedAttention::Splits;

StatusOr<Step> PrepareOneToken(PrepareContext& context, const CachedAttentionProblem& problem) {
  FRIT_ASSIGN(const auto attention, PlannedAttention::Plan(context, problem.rows, Splits::kOfStepKeys));
  return [=, dtype = context.input(kQuery).dtype](const RunContext& run) {
    const auto bind = [&](int input, const HeadStrides& strides) {
      Heads<const void*> heads = HeadsOf<const void*>(strides);
      heads.data = run.input<std::byte>(input) + strides.offset * ElementSize(dtype);
      return heads;
    };
    const StepAttentionArgs args{attention.Bind(run, kKeyStore, kValueStore), bind(kKey, problem.new_k),
                                 bind(kValue, problem.new_v), run.input<int64_t>(kSlots), problem.group};
    const bool vectors =
        attention.HasVectors(args.attention) && IsInVectors(args.new_k, dtype) && IsInVectors(args.new_v, dtype);
    CommandsOf(run).Launch(StepAttentionKernel(ElementOf(dtype), vectors), args.attention.items, args);
    return attention.Merge(run, args.attention);
  };
}

// The slots are in order, so after two copies this is plain attention to the stores.
StatusOr<Step> PreparePrompt(PrepareContext& context, const CachedAttentionProblem& problem) {
  const AttentionProblem& rows = problem.rows;
  const auto appending = [&](const HeadStrides& from, HeadStrides to) {
    const auto view = [&](const HeadStrides& strides) {
      return StridedView{.shape = {rows.batch, rows.kv_heads, problem.added, to.row},
                         .strides = {strides.batch, strides.head, strides.row, 1},
                         .offset = strides.offset};
    };
    to.offset = (rows.keys - problem.added) * to.row;
    return ViewCopy(context.input(kQuery).dtype, view(from), view(to));
  };
  FRIT_ASSIGN(const auto attention, PlannedAttention::Plan(context, rows, Splits::kIfQueriesAreFew));
  return [attention, keys = appending(problem.new_k, rows.k),
          values = appending(problem.new_v, rows.v)](const RunContext& run) {
    keys.Run(run, run.input(kKey), const_cast<void*>(run.input(kKeyStore)));
    values.Run(run, run.input(kValue), const_cast<void*>(run.input(kValueStore)));
    return attention.Run(run, attention.Bind(run, kKeyStore, kValueStore));
  };
}

StatusOr<Step> PrepareCachedAttention(PrepareContext& context) {
  const CachedAttentionProblem problem =
      DescribeCachedAttention(context.attributes(), context.shapes(kSlots + 1), context.ints(kBand));
  return (problem.added == 1 && problem.rows.queries == 1 ? PrepareOneToken : PreparePrompt)(context, problem);
}

StatusOr<Step> PrepareChooseTokens(PrepareContext& context) {
  static_assert(int{ChooseArgs::kEdits} == kEditedTokens);
  const ChoiceRules rules = ChoiceRules::Read(context.input(kChoiceRules).contents);
  const ChooseArgs planned{.type = ElementOf(context.input(kLogits).dtype),
                           .normalizes = rules.normalizes,
                           .samples = rules.samples,
                           .items = context.input(kQuestions).shape[0],
                           .question_width = context.input(kQuestions).shape[1],
                           .vocabulary = static_cast<int>(context.input(kLogits).shape.back()),
                           .candidates = static_cast<int>(context.output(0).shape[1]),
                           .top_k = static_cast<int>(rules.top_k),
                           .min_tokens_to_keep = static_cast<int>(rules.min_tokens_to_keep),
                           .penalty = rules.repetition_penalty,
                           .temperature = rules.temperature,
                           .top_p = rules.top_p};
  const size_t scores = context.ReserveScratch(planned.items * planned.vocabulary * sizeof(float));
  return [planned, scores](const RunContext& run) {
    ChooseArgs args = planned;
    args.logits = run.input(kLogits);
    args.questions = run.input<int64_t>(kQuestions);
    args.scores = run.scratch<float>(scores);
    args.output = run.output<float>(0);
    return Launch(run, ChooseTokensKernel(), args.items, args);
  };
}

}  // namespace

void AddDecoding(KernelTable& table) {
  table.Add("frit.CachedAttention", kAllTypes, PrepareCachedAttention).accepts = [](const Node& node) {
    return node.input(kFilled) == nullptr;
  };
  table.Add("frit.ChooseTokens", kAllTypes, PrepareChooseTokens);
}

}  // namespace frit::cuda
