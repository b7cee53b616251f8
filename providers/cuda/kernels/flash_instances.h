#pragma once

#include "providers/cuda/kernels/code_of.h"
#include "providers/cuda/kernels/flash_attention.h"
#include "providers/cuda/kernels/flash_shapes.h"

namespace frit::cuda {

template <template <class> class Products, class T, const auto& kShapes, int kIndex = 0>
KernelFor<AttentionArgs> ByFlashShape(int index) {
  if constexpr (kIndex + 1 < sizeof(kShapes) / sizeof(FlashShape)) {
    if (index > kIndex) return ByFlashShape<Products, T, kShapes, kIndex + 1>(index);
  }
  constexpr FlashShape kShape = kShapes[kIndex];
  return CodeOf<FlashAttention<Products<FlashTiles<T, kShape.size, kShape.queries, kShape.keys>>>>();
}

KernelFor<AttentionArgs> FlashAttentionKernel(Element type, bool tf32, int shape) {
  if (type == Element::kFloat16) return ByFlashShape<TensorCoreProducts, Float16, kHalfFlashShapes>(shape);
  if (type == Element::kBFloat16) return ByFlashShape<TensorCoreProducts, BFloat16, kHalfFlashShapes>(shape);
  return tf32 ? ByFlashShape<TensorCoreProducts, float, kFloatFlashShapes>(shape)
              : ByFlashShape<Float32Products, float, kFloatFlashShapes>(shape);
}

}  // namespace frit::cuda
