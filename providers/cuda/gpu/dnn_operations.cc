#include "providers/cuda/gpu/dnn_operations.h"

#include <algorithm>
#include <cfloat>

namespace frit::cuda {
namespace {

using Attributes = std::vector<DnnDescriptor::Attribute>;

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

}  // namespace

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

DnnGraph GraphOf(const AttentionCall& call) {
  DnnGraph graph;
#if CUDNN_VERSION >= 91301  // Before, attention was a pattern of some ten operations. An empty graph is refused.
  const auto operand = [&](DnnGraph::Slot slot, const AttentionCall::Operand& heads) {
    return graph.Operand(slot, call.dtype, heads.shape, heads.strides);
  };
  graph.Add(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR,
            {{CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, operand(DnnGraph::kA, call.q)},
             {CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, operand(DnnGraph::kB, call.k)},
             {CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, operand(DnnGraph::kC, call.v)},
             {CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, operand(DnnGraph::kD, call.output)},
             {CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, graph.Scalar(call.scale)}});
#endif
  return graph;
}

}  // namespace frit::cuda
