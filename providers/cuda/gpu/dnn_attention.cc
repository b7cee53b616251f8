#include "providers/cuda/gpu/dnn_attention.h"

#include "providers/cuda/gpu/dnn_graph.h"
#include "providers/cuda/gpu/tuned_product.h"

namespace frit::cuda {
namespace {

// Each is compiled, in about half a second.
constexpr size_t kTunedEngines = 2;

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

}  // namespace

std::shared_ptr<const Product> OfferDnnAttention(const Device& device, Dnn& dnn, const AttentionCall& call,
                                                 const std::shared_ptr<const Product>& own) {
  const auto rivals = [&device, &dnn, call](size_t workspace_bytes) {
    const EngineFilter filter = {.tensor_cores = true, .compiled = true, .workspace_bytes = workspace_bytes};
    const StatusOr<Products> plans = GraphOf(call).Plan(dnn, filter, kTunedEngines);
    if (!plans.ok()) ++device.counters().cudnn_refusals;
    return plans.value_or(Products());
  };
  const auto elements = static_cast<double>(ElementCount(call.q.shape) + ElementCount(call.output.shape));
  return TuneAmong(device, own, own,
                   {.ordinal = dnn.ordinal(),
                    .sizes = {.dtype = call.dtype,
                              .result_dtype = call.dtype,
                              .a = call.q.span(),
                              .b = call.k.span(),
                              .c = call.v.span(),
                              .d = call.output.span(),
                              .operations = 2 * elements * static_cast<double>(call.k.shape[2])},
                    .tolerance = RoundingTolerance(call.dtype),
                    .rivals = rivals});
}

}  // namespace frit::cuda
