#include "providers/cuda/operators/offered_attention.h"
#include "providers/cuda/operators/planned_attention.h"
#include "src/provider/padding/packed_tokens.h"

namespace frit::cuda {
namespace {

using Splits = PlannedAttention::Splits;

// In a decoding step, the heads that share keys become the queries of one head, which then reads those keys once.
void StackSharedHeads(AttentionProblem& problem) {
  if (problem.queries != 1 || problem.band_low > 0 || problem.band_high < problem.keys - 1) return;
  problem.queries = problem.heads / problem.kv_heads;
  problem.heads = problem.kv_heads;
  problem.band_low = -kUnboundedBand;
  problem.band_high = kUnboundedBand;
  for (HeadStrides* operand : {&problem.q, &problem.bias, &problem.mask, &problem.output}) {
    operand->row = std::exchange(operand->head, operand->head * problem.queries);
  }
}

StatusOr<Step> PrepareAttention(PrepareContext& context, const Device& device) {
  AttentionProblem problem = DescribeAttention(context.attributes(), context.shapes(kMask + 1), context.ints(kBand));
  if (!context.has_input(kSink)) StackSharedHeads(problem);
  FRIT_ASSIGN(const auto attention, PlannedAttention::Plan(context, problem, Splits::kIfQueriesAreFew));
  if (std::optional<Step> offered = OfferAttention(context, device, problem, attention)) return *std::move(offered);
  return [attention](const RunContext& run) { return attention.Run(run, attention.Bind(run)); };
}

// Every sequence gets the blocks that the longest could need. Those past its end return at once.
StatusOr<Step> PreparePackedAttention(PrepareContext& context) {
  AttentionProblem problem = DescribeAttention(context.attributes(), context.shapes(kMask + 1), {});
  const Shape& padded = context.input(padding::kTokenPlaces).shape;
  problem.batch = padded[0];
  problem.queries = problem.keys = padded[1];
  for (HeadStrides* operand : {&problem.q, &problem.k, &problem.v, &problem.output}) operand->batch = operand->row;
  for (HeadStrides* operand : {&problem.bias, &problem.mask}) operand->batch = operand->column;
  FRIT_ASSIGN(const auto attention, PlannedAttention::Plan(context, problem, Splits::kNone));
  return [attention](const RunContext& run) {
    AttentionArgs args = attention.Bind(run);
    args.sink = nullptr;  // Its position holds the places.
    args.starts = run.input<int64_t>(padding::kSequenceStarts);
    return attention.Run(run, args);
  };
}

StatusOr<Step> PrepareRotary(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  const auto row_strides = [&](size_t input) {
    Shape strides = BroadcastStrides(context.input(input).shape, x.rank());
    strides.pop_back();
    return strides;
  };
  const RotateArgs planned{
      .type = ElementOf(x.dtype),
      .interleaved = context.attributes().GetBool("interleaved"),
      .channels = x.shape.back(),
      .rotated = context.input(1).shape.back(),
      .rows = MakeWalk<2>(Shape(x.shape.begin(), x.shape.end() - 1), {row_strides(1), row_strides(2)})};
  return [planned, count = x.count()](const RunContext& run) {
    RotateArgs args = planned;
    args.input = run.input(0);
    args.cos = run.input(1);
    args.sin = run.input(2);
    args.output = run.output(0);
    const bool packs = (args.channels | args.rotated / 2) % kPack == 0 &&
                       AddressAlignment(args.input, args.cos, args.sin, args.output) == kVectorBytes;
    return Launch(run, RotateKernel(packs), packs ? count / kPack : count, args);
  };
}

}  // namespace

void AddAttention(KernelTable& table, const Device& device) {
  table.Add("frit.Attention", kAllTypes,
            [&device](PrepareContext& context) { return PrepareAttention(context, device); });
  table.Add("frit.PackedAttention", kAllTypes, PreparePackedAttention);
  table.Add("frit.RotaryEmbedding", kAllTypes, PrepareRotary);
}

}  // namespace frit::cuda
