// The operators that only a decoding loop has.

#include "providers/cuda/operators/planned_attention.h"
#include "src/ops/transformer/choose_tokens.h"
#include "src/ops/transformer/paged_attention.h"

namespace frit::cuda {
namespace {

using Splits = PlannedAttention::Splits;

static_assert(Spans::kBlockKeys == kBlockTokens && int{Spans::kFirstToken} == kFirstToken &&
              int{Spans::kTokenCount} == kTokenCount && int{Spans::kPastLength} == kPastLength &&
              int{Spans::kTailSource} == kTailSource && int{Spans::kFirstBlock} == kFirstBlock);

// frit.PagedAttention for one kind of span: those of one token, which are bound by memory, or the longer ones, which
// are bound by arithmetic. The host does not know which span is which, so each gets blocks, and the wrong ones return.
class SpanAttention {
 public:
  // `queries` is the most that a span of the kind has.
  static StatusOr<SpanAttention> Plan(PrepareContext& context, const PagedAttentionProblem& paged, int64_t queries) {
    AttentionProblem problem = paged.added;
    if (problem.queries == 1 && queries > 1) {
      // A span's tokens follow each other along the batch.
      for (HeadStrides* operand : {&problem.q, &problem.k, &problem.v, &problem.bias, &problem.mask, &problem.output}) {
        operand->row = operand->batch;
      }
    }
    SpanAttention spans;
    spans.paged_ = paged;
    spans.dtype_ = context.input(kQuery).dtype;
    spans.new_k_ = std::exchange(problem.k, StridesOfBlocks(problem.kv_heads, problem.head_size));
    spans.new_v_ = std::exchange(problem.v, StridesOfBlocks(problem.kv_heads, problem.value_size));
    problem.batch = paged.sequences;
    problem.queries = queries;
    problem.keys = paged.most_keys;
    FRIT_ASSIGN(
        spans.attention_,
        PlannedAttention::Plan(context, problem, queries == 1 ? Splits::kForDecoding : Splits::kIfQueriesAreFew));
    return spans;
  }

  Status Run(const RunContext& run) const {
    const AppendArgs args = Bind(run);
    if (args.attention.queries == 1) {
      CommandsOf(run).Launch(StepAttentionKernel(ElementOf(dtype_), args.vectors), args.attention.items, args);
      return attention_.Merge(run, args.attention);
    }
    Append(run, args);
    return attention_.Run(run, args.attention);
  }

 private:
  static HeadStrides StridesOfBlocks(int64_t heads, int64_t size) {
    return {.batch = heads * kBlockTokens * size, .head = kBlockTokens * size, .row = size};
  }

  AppendArgs Bind(const RunContext& run) const {
    const auto bind = [&](int input, const HeadStrides& strides) {
      Heads<const void*> heads = HeadsOf<const void*>(strides);
      heads.data = run.input<std::byte>(input) + strides.offset * ElementSize(dtype_);
      return heads;
    };
    AppendArgs args{attention_.Bind(run, kKeyBlocks, kValueBlocks), bind(kKey, new_k_), bind(kValue, new_v_),
                    static_cast<int>(ElementSize(dtype_))};
    args.attention.spans = {run.input<int32_t>(kSpans), static_cast<int>(paged_.span_stride),
                            static_cast<int>(paged_.added.queries)};
    args.vectors =
        attention_.HasVectors(args.attention) && IsInVectors(args.new_k, dtype_) && IsInVectors(args.new_v, dtype_);
    return args;
  }

  void Append(const RunContext& run, AppendArgs args) const {
    AttentionArgs& tiles = args.attention;
    tiles.heads = static_cast<int>(paged_.added.kv_heads);
    tiles.heads_per_kv = tiles.splits = 1;
    tiles.items = paged_.sequences * tiles.heads * CeilDiv(tiles.queries, kAppendedTokens);
    CommandsOf(run).Launch(AppendKeysKernel(), tiles.items, args);
  }

  PagedAttentionProblem paged_ = {};
  PlannedAttention attention_;
  HeadStrides new_k_, new_v_;
  DataType dtype_ = kUndefined;
};

StatusOr<Step> PreparePagedAttention(PrepareContext& context) {
  const PagedAttentionProblem paged =
      DescribePagedAttention(context.attributes(), context.shapes(kSpans + 1), context.ints(kBand));
  const AttentionProblem& added = paged.added;
  // A run of rows is longest when every other has one.
  const int64_t longest = added.queries > 1 ? added.queries : added.batch - paged.sequences + 1;
  const bool may_have_one_token = longest == 1 || (added.queries == 1 && paged.sequences > 1);
  std::vector<SpanAttention> kinds;
  if (longest > 1) {
    FRIT_ASSIGN(kinds.emplace_back(), SpanAttention::Plan(context, paged, longest));
  }
  if (may_have_one_token) {
    FRIT_ASSIGN(kinds.emplace_back(), SpanAttention::Plan(context, paged, 1));
  }
  return [kinds](const RunContext& run) {
    for (const SpanAttention& kind : kinds) FRIT_TRY(kind.Run(run));
    return OkStatus();
  };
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
  table.Add("frit.PagedAttention", kAllTypes, PreparePagedAttention).accepts = [](const Node& node) {
    return node.input(kKeyBlocks)->dtype() == node.input(kQuery)->dtype();
  };
  table.Add("frit.ChooseTokens", kAllTypes, PrepareChooseTokens);
}

}  // namespace frit::cuda
