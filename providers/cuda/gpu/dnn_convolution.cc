#include "providers/cuda/gpu/dnn_convolution.h"

#include <algorithm>
#include <cfloat>

#include "providers/cuda/gpu/dnn_graph.h"
#include "providers/cuda/gpu/tuned_product.h"
#include "providers/cuda/plain_products.h"

// A new shape gets an engine that ships with cuDNN, in about 10 ms. Those add the residual and the bias, but none that
// is fast promises that its Relu keeps NaN, and they have no Clip or Silu. So the activation starts as a kernel of
// Frit's, and the tuner, which sees what an engine makes of NaN, may move it into cuDNN.
namespace frit::cuda {
namespace {

using Attributes = std::vector<DnnDescriptor::Attribute>;

constexpr size_t kMaxWorkspaceBytes = 256 << 20;
// For each share that cuDNN could take.
constexpr size_t kTunedEngines = 3;

// How much of the epilogue is cuDNN's.
enum class Share : uint8_t { kNothing, kAdditions, kAll };

Shape StridesOf(const ConvolutionCall& call, Shape shape) {
  if (!call.channels_last) return Strides(shape);
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  Shape strides = Strides(shape);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

// The groups follow from the channels of the image and the weights.
DnnDescriptor WindowOf(const ConvolutionCall& call) {
  return DnnDescriptor::Make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                             {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT},
                              {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION},
                              {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<int64_t>(call.pads.size())},
                              {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, call.pads},
                              {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, call.pads},
                              {CUDNN_ATTR_CONVOLUTION_DILATIONS, call.dilations},
                              {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, call.strides}});
}

Attributes ActivationOf(const ConvolutionCall& call) {
  if (call.activation == Operation::kSilu) {
    return {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_SWISH_FWD},
            {CUDNN_ATTR_POINTWISE_SWISH_BETA, double{call.alpha}}};
  }
  Attributes relu = {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_RELU_FWD},
                     {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN}};
  if (call.activation == Operation::kClamp) {
    relu.emplace_back(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, double{std::max(call.alpha, -FLT_MAX)});
    relu.emplace_back(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, double{std::min(call.beta, FLT_MAX)});
  }
  return relu;
}

DnnGraph GraphOf(const ConvolutionCall& call) {
  DnnGraph graph;
  const auto operand = [&](DnnGraph::Slot slot, const Shape& shape) {
    return graph.Operand(slot, call.dtype, shape, StridesOf(call, shape));
  };
  if (call.transposed) {
    graph.Add(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
              {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, WindowOf(call)},
               {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, operand(DnnGraph::kA, call.weights)},
               {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, operand(DnnGraph::kB, call.features)},
               {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, operand(DnnGraph::kD, call.image)},
               {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, 1.0F},
               {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, 0.0F}});
    return graph;
  }
  const bool activates = call.activation != Operation::kNone;
  int steps_left = call.has_c + call.has_bias + activates;
  const auto next_result = [&] {
    return steps_left-- == 0 ? operand(DnnGraph::kD, call.features)
                             : graph.Intermediate(call.features, StridesOf(call, call.features));
  };
  DnnDescriptor result = next_result();
  graph.Add(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, WindowOf(call)},
             {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, operand(DnnGraph::kA, call.weights)},
             {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, operand(DnnGraph::kB, call.image)},
             {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, result},
             {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F},
             {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F}});
  const auto apply = [&](Attributes function, Attributes operation) {
    function.emplace_back(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
    operation.emplace(operation.begin(), CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                      DnnDescriptor::Make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, function));
    operation.emplace_back(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, std::exchange(result, next_result()));
    operation.emplace_back(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
    graph.Add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, operation);
  };
  const auto add = [&](const DnnDescriptor& addend) {
    apply({{CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_ADD}}, {{CUDNN_ATTR_OPERATION_POINTWISE_BDESC, addend}});
  };
  Shape per_filter(call.features.size(), 1);
  per_filter[1] = call.features[1];
  // With the bias first, only engines that compile take the graph.
  if (call.has_c) add(operand(DnnGraph::kC, call.features));
  if (call.has_bias) add(operand(DnnGraph::kBias, per_filter));
  if (activates) apply(ActivationOf(call), {});
  return graph;
}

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
  return {.ordinal = dnn.ordinal(),
          .sizes = {.dtype = call.dtype,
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
