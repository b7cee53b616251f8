#include "providers/cuda/operators/offered_attention.h"

#include "providers/cuda/operators/planned_product.h"

namespace frit::cuda {
namespace {

// cuDNN's operation has no band, bias, cap, sink or NaN guard, and masks only by length. With every key visible, no
// question arises of what a fully masked row gives.
bool IsPlain(const PrepareContext& context, const AttentionProblem& problem) {
  return !context.has_input(kBias) && !context.has_input(kMask) && !context.has_input(kSink) && problem.keys > 0 &&
         problem.band_low <= 1 - problem.queries && problem.band_high >= problem.keys - 1 && problem.softcap <= 0 &&
         !problem.nan_to_zero;
}

std::optional<AttentionCall> CallOf(const AttentionProblem& problem, DataType dtype) {
  constexpr int64_t kVector = kVectorBytes / 2;
  bool fits = kHalfTypes.contains(dtype);
  const auto describe = [&](const HeadStrides& steps, int64_t heads, int64_t length, int64_t size) {
    AttentionCall::Operand operand = {{problem.batch, heads, length, size}, {steps.batch, steps.head, steps.row, 1}};
    // No axis broadcasts in cuDNN, so even one of a single entry needs a stride.
    if (problem.batch == 1) operand.strides[0] = RoundUp(operand.span(), kVector);
    fits &=
        operand.strides[0] > 0 && (steps.offset | operand.strides[0] | steps.head | steps.row | size) % kVector == 0;
    return operand;
  };
  const AttentionCall call = {.dtype = dtype,
                              .q = describe(problem.q, problem.heads, problem.queries, problem.head_size),
                              .k = describe(problem.k, problem.kv_heads, problem.keys, problem.head_size),
                              .v = describe(problem.v, problem.kv_heads, problem.keys, problem.value_size),
                              .output = describe(problem.output, problem.heads, problem.queries, problem.value_size),
                              .scale = problem.scale};
  return fits ? std::optional(call) : std::nullopt;
}

// Frit's kernel in the form of a library's call, so that the tuner can run it on operands of its own.
class OwnAttention final : public Product {
 public:
  OwnAttention(const PlannedAttention& attention, Counters& counters) : attention_(attention), counters_(counters) {}

  size_t workspace_bytes() const override { return 0; }

  Status Enqueue(Queue& queue, const ProductOperands& operands) const override {
    AttentionArgs args = attention_.planned();
    args.q.data = operands.a;
    args.k.data = operands.b;
    args.v.data = operands.c;
    args.output.data = operands.d;
    Commands launch(counters_);  // A list that is new is issued, and not recorded.
    attention_.Attend(launch, args);
    return launch.Submit(queue);
  }

 private:
  PlannedAttention attention_;
  Counters& counters_;
};

}  // namespace

std::optional<Step> OfferAttention(PrepareContext& context, const Device& device, const AttentionProblem& problem,
                                   const PlannedAttention& attention) {
  // Split keys are for few queries, as in decoding, where the shapes do not recur.
  if (!UsesMaxAutotune(context.node()) || !IsPlain(context, problem) || attention.planned().splits > 1) {
    return std::nullopt;
  }
  const std::optional<AttentionCall> call = CallOf(problem, context.input(kQuery).dtype);
  if (!call) return std::nullopt;
  const auto own = std::make_shared<OwnAttention>(attention, device.counters());
  return [attention, product = PlannedProduct(context, device.OfferAttention(*call, own))](const RunContext& run) {
    const AttentionArgs args = attention.Bind(run);
    product.Run(run, {.a = args.q.data, .b = args.k.data, .c = args.v.data, .d = args.output.data});
    return OkStatus();
  };
}

}  // namespace frit::cuda
