#pragma once

#include "src/provider/kernel.h"

// Float32 Conv and ConvTranspose with the channels first, and so with vectors along the rows of each plane. That fills
// the vectors however few channels and filters a group has. The weights are read where they lie.
namespace frit::cpu {

// A transposed convolution is an ordinary one for each phase, of which there are as many as the product of its strides.
// Only the plain kernel takes very many.
bool HasFewPhases(const Node& convolution);

bool HasPlanarKernel(const PrepareContext& context);
Step PlanarStep(PrepareContext& context);

}  // namespace frit::cpu
