#pragma once

#include "src/graph/graph.h"

namespace frit::cpu {

// Whether the channels-last kernel can run this Conv or ConvTranspose, and suits it better than the planar one. The
// nodes before it must have their layout already.
bool HasChannelsLastKernel(const Node& convolution);

// Where a transposed convolution's stride, kernel and cropping along a row are all multiples of some number, each pixel
// adds to whole runs of that many results. A run is dense in memory, so it can count as one pixel with that many times
// the filters, which fills the vectors better and reads the image less often. Returns the pixels in a run.
int64_t RunOfPixels(const Attributes& attributes, const Shape& weights);

}  // namespace frit::cpu
