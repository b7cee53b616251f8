#include "providers/cuda/gpu/dnn_convolution.h"

#include <algorithm>

#include "providers/cuda/gpu/dnn_operations.h"
#include "providers/cuda/gpu/tuned_product.h"
#include "providers/cuda/plain_products.h"

// A new shape gets an engine that ships with cuDNN, in about 10 ms. Those add the residual and the bias, but none that
// is fast promises that its Relu keeps NaN, and they have no Clip or Silu. So the activation starts as a kernel of
// Frit's, and the tuner, which sees what an engine makes of NaN, may move it into cuDNN.
namespace frit::cuda {
namespace {

constexpr size_t kMaxWorkspaceBytes = 256 << 20;
// For each share that cuDNN could take.
constexpr size_t kTunedEngines = 3;

// How much of the epilogue is cuDNN's.
enum class Share : uint8_t { kNothing, kAdditions, kAll };

// A plan of cuDNN's, followed by Frit's kernel for the rest of the epilogue.
class FinishedConvolution final : public Product {
 public:
  FinishedConvolution(std::shared_ptr<const Product> plan, ConvolutionCall rest)
      : plan_(std::move(plan)), rest_(std::move(rest)) {}

  size_t workspace_bytes() const override { return plan_->workspace_bytes(); }

  Status Enqueue(Queue& queue, const ProductOperands& operands) const override {
    FRIT_TRY(plan_->Enqueue(queue, operands));
    return FinishConvolution(queue, rest_, operands);
  }

 private:
  std::shared_ptr<const Product> plan_;
  ConvolutionCall rest_;
};

StatusOr<Products> PlanShare(Dnn& dnn, const ConvolutionCall& call, Share share, EngineFilter filter, size_t count) {
  if (std::max({ElementCount(call.image), ElementCount(call.weights), ElementCount(call.features),
                std::ranges::max(call.pads), std::ranges::max(call.strides), std::ranges::max(call.dilations)}) >
      INT32_MAX) {
    return Unsupported("cuDNN is given no tensor of more than ", INT32_MAX, " elements");
  }
  ConvolutionCall fused = call, rest = call;
  ConvolutionCall& without_additions = share == Share::kNothing ? fused : rest;
  without_additions.has_bias = without_additions.has_c = false;
  (share == Share::kAll ? rest : fused).activation = Operation::kNone;
  filter.tensor_cores = call.dtype != kFloat32 || call.tf32;
  FRIT_ASSIGN(Products plans, GraphOf(fused).Plan(dnn, filter, count));
  for (auto& plan : plans) plan = std::make_shared<FinishedConvolution>(std::move(plan), rest);
  return plans;
}

Contest ContestOf(Dnn& dnn, const ConvolutionCall& call, Share first) {
  const int64_t image = ElementCount(call.image), features = ElementCount(call.features);
  return {.sizes = {.dtype = call.dtype,
                    .result_dtype = call.dtype,
                    .a = ElementCount(call.weights),
                    .b = call.transposed ? features : image,
                    .c = call.has_c ? features : 0,
                    .bias = call.has_bias ? call.features[1] : 0,
                    .d = call.transposed ? image : features,
                    .operations = 2 * static_cast<double>(features) * static_cast<double>(Strides(call.weights)[0])},
          .tolerance = call.max_autotune ? RoundingTolerance(call.tf32 ? kFloat16 : call.dtype) : 0,
          .rivals = [&dnn, call, first](size_t workspace_bytes) {
            const EngineFilter filter = {.compiled = call.max_autotune, .workspace_bytes = workspace_bytes};
            Products rivals = PlanShare(dnn, call, first, filter, kTunedEngines).value_or(Products());
            if (call.activation != Operation::kNone || (call.has_bias && first == Share::kNothing)) {
              const Products whole = PlanShare(dnn, call, Share::kAll, filter, kTunedEngines).value_or(Products());
              rivals.insert(rivals.end(), whole.begin(), whole.end());
            }
            return rivals;
          }};
}

}  // namespace

StatusOr<std::shared_ptr<const Product>> PlanDnnConvolution(const Device& device, Dnn& dnn,
                                                            const ConvolutionCall& call) {
  // cuDNN's engines for depthwise and grouped convolutions are fewer once it adds a bias.
  std::vector shares = {Share::kNothing};
  if (call.has_bias && call.groups == 1) shares.insert(shares.begin(), Share::kAdditions);
  for (const Share share : shares) {
    const EngineFilter filter = {.last_resorts = share == Share::kNothing, .workspace_bytes = kMaxWorkspaceBytes};
    const StatusOr<Products> plans = PlanShare(dnn, call, share, filter, 1);
    if (plans.ok()) return TuneAmong(device, plans->front(), PlanPlainly(call), ContestOf(dnn, call, share));
    if (!absl::IsUnimplemented(plans.status())) return plans.status();
    ++device.counters().cudnn_refusals;
  }
  return PlanPlainly(call);
}

}  // namespace frit::cuda
