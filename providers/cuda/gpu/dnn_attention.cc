#include "providers/cuda/gpu/dnn_attention.h"

#include "providers/cuda/gpu/dnn_operations.h"
#include "providers/cuda/gpu/tuned_product.h"

namespace frit::cuda {
namespace {

// Each is compiled, in about half a second.
constexpr size_t kTunedEngines = 2;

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
                   {.sizes = {.dtype = call.dtype,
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
