#pragma once

#include "providers/cuda/kernels/instances.h"
#include "providers/cuda/kernels/integer_product.h"
#include "providers/cuda/kernels/quantize.h"

// As instances.h, for quantized_arguments.h.
namespace frit::cuda {

KernelFor<IntegerProductArgs> IntegerTilesKernel() { return CodeOf<MultiplyIntegerTiles>(); }
KernelFor<IntegerProductArgs> IntegerFewRowsKernel() { return CodeOf<MultiplyIntegerFewRows>(); }
KernelFor<IntegerProductArgs> IntegerThinKernel() { return CodeOf<MultiplyIntegerThin>(); }
KernelFor<DynamicQuantizeArgs> MeasureRangeKernel() { return CodeOf<MeasureRange>(); }
KernelFor<DynamicQuantizeArgs> QuantizeToRangeKernel() { return CodeOf<QuantizeToRange>(); }

KernelFor<AddLevelsArgs> AddLevelsKernel(bool vectors) {
  return vectors ? CodeOf<AddLevels<kVectorBytes>>() : CodeOf<AddLevels<1>>();
}

}  // namespace frit::cuda
