#pragma once

#include "src/quantize/sites.h"
#include "src/runtime/session.h"

// All channels of an activation share one scale, so the small ones get few levels. Between two convolutions a channel
// can be enlarged for nothing, by scaling up the filter that makes it and scaling down the weights that read it.
namespace frit::quantize {

// For each such activation, the factor of each channel.
using Equalization = std::vector<std::vector<float>>;

// Runs the float model on the samples. `sites` are those of its graph.
StatusOr<Equalization> FindEqualization(Model model, std::vector<Site> sites, const SessionOptions& options,
                                        Span<const Sample> samples, const Progress& progress);

// Changes the weights of the sites and of their nodes, in any import of that model. Its results stay the same.
Status Equalize(const Equalization& factors, Span<Site> sites);

}  // namespace frit::quantize
