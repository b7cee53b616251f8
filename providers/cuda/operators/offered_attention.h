#pragma once

#include <optional>

#include "providers/cuda/operators/planned_attention.h"

namespace frit::cuda {

// A step that lets the tuner hand the attention to cuDNN, if the caller allows that and cuDNN defines it as Frit does.
std::optional<Step> OfferAttention(PrepareContext& context, const Device& device, const AttentionProblem& problem,
                                   const PlannedAttention& attention);

}  // namespace frit::cuda
