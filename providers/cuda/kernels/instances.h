#pragma once

#include "providers/cuda/kernels/activate.h"
#include "providers/cuda/kernels/append_keys.h"
#include "providers/cuda/kernels/block_quantized.h"
#include "providers/cuda/kernels/check_overflow.h"
#include "providers/cuda/kernels/choose_tokens.h"
#include "providers/cuda/kernels/code_of.h"
#include "providers/cuda/kernels/combine.h"
#include "providers/cuda/kernels/few_rows.h"
#include "providers/cuda/kernels/fold_updates.h"
#include "providers/cuda/kernels/general_attention.h"
#include "providers/cuda/kernels/int4_product.h"
#include "providers/cuda/kernels/merge_splits.h"
#include "providers/cuda/kernels/move.h"
#include "providers/cuda/kernels/normalize.h"
#include "providers/cuda/kernels/normalize_groups.h"
#include "providers/cuda/kernels/normalize_pixels.h"
#include "providers/cuda/kernels/plain_products.h"
#include "providers/cuda/kernels/reduce.h"
#include "providers/cuda/kernels/remap.h"
#include "providers/cuda/kernels/resample.h"
#include "providers/cuda/kernels/rotate.h"
#include "providers/cuda/kernels/sampling.h"
#include "providers/cuda/kernels/softmax.h"
#include "providers/cuda/kernels/sort.h"
#include "providers/cuda/kernels/step_attention.h"
#include "providers/cuda/kernels/transpose.h"

// The kernels that are compiled, but for the families that have a list of their own.
namespace frit::cuda {

template <template <class> class Kernel>
auto ByWidth(int width) {
  if (width == 1) return CodeOf<Kernel<uint8_t>>();
  if (width == 2) return CodeOf<Kernel<uint16_t>>();
  if (width == 4) return CodeOf<Kernel<uint32_t>>();
  return width == 8 ? CodeOf<Kernel<uint64_t>>() : CodeOf<Kernel<Vector>>();
}

template <template <int> class Kernel>
auto ByPacks(bool packs) {
  return packs ? CodeOf<Kernel<kPack>>() : CodeOf<Kernel<1>>();
}

// A warp serves for a thread too.
template <template <class, class> class Kernel, class T>
auto ByTeam(Team team) {
  return team == Team::kBlock ? CodeOf<Kernel<T, BlockPerItem<512>>>() : CodeOf<Kernel<T, WarpPerItem>>();
}

KernelFor<CopyArgs> CopyKernel(int width) { return ByWidth<Copy>(width); }
KernelFor<IndexArgs> IndexKernel(int width) { return ByWidth<Index>(width); }
KernelFor<RangeArgs> RangeKernel() { return CodeOf<Range>(); }

KernelFor<TransposeArgs> TransposeKernel(int width) {
  if (width <= 2) return width == 1 ? CodeOf<Transpose<uint8_t>>() : CodeOf<Transpose<uint16_t>>();
  return width == 4 ? CodeOf<Transpose<uint32_t>>() : CodeOf<Transpose<uint64_t>>();
}

KernelFor<RepeatArgs> RepeatKernel() { return CodeOf<Repeat>(); }
KernelFor<TriangleArgs> TriangleKernel() { return CodeOf<Triangle>(); }
KernelFor<WriteCacheArgs> WriteCacheKernel() { return CodeOf<WriteCache>(); }
KernelFor<ReverseArgs> ReverseKernel() { return CodeOf<Reverse>(); }

template <template <class> class Kernel>
auto BySortKey(Element type) {
  return SortEntryBytes(type) == sizeof(SortEntry<uint32_t>) ? CodeOf<Kernel<uint32_t>>() : CodeOf<Kernel<uint64_t>>();
}

KernelFor<SortArgs> SortTilesKernel(Element type) { return BySortKey<SortTiles>(type); }
KernelFor<SortArgs> MergeRunsKernel(Element type) { return BySortKey<MergeRuns>(type); }
KernelFor<NameRowsArgs> NameRowsKernel() { return CodeOf<NameRows>(); }
KernelFor<FoldUpdatesArgs> FoldUpdatesKernel() { return CodeOf<FoldUpdates>(); }

KernelFor<GridSampleArgs> GridSampleKernel(int axes, bool cubic) {
  if (axes == 3) return CodeOf<GridSample<3, 2>>();
  return cubic ? CodeOf<GridSample<2, 4>>() : CodeOf<GridSample<2, 2>>();
}

KernelFor<RoiAlignArgs> RoiAlignKernel() { return CodeOf<RoiAlign>(); }
KernelFor<AffineGridArgs> AffineGridKernel() { return CodeOf<AffineGrid>(); }

KernelFor<OverflowArgs> CheckOverflowKernel(bool vectors) {
  return vectors ? CodeOf<CheckFinite<kHalvesPerVector>>() : CodeOf<CheckFinite<1>>();
}

KernelFor<CombineArgs> CombineKernel(Element type, bool packs) {
  if (!IsFloat(type)) return CodeOf<Combine<int64_t, 1>>();
  return packs ? CodeOf<Combine<float, kPack>>() : CodeOf<Combine<float, 1>>();
}

KernelFor<ReduceArgs> ReduceKernel(Element type, Team team) {
  if (!IsFloat(type)) return ByTeam<Reduce, int64_t>(team);
  return team == Team::kThread ? CodeOf<Reduce<float, ThreadPerItem>>() : ByTeam<Reduce, float>(team);
}

KernelFor<AccumulateArgs> AccumulateKernel(Element type) {
  return IsFloat(type) ? CodeOf<Accumulate<float>>() : CodeOf<Accumulate<int64_t>>();
}

KernelFor<ActivateArgs> ActivateKernel(Element type, bool vectors) {
  return ByFloatType(type, [=]<class T>(T) {
    return vectors ? CodeOf<Activate<T, kVectorBytes / sizeof(T)>>() : CodeOf<Activate<T, 1>>();
  });
}

KernelFor<RotateArgs> RotateKernel(bool packs) { return ByPacks<Rotate>(packs); }
KernelFor<NormalizeGroupsArgs> NormalizeGroupsKernel(bool packs) { return ByPacks<NormalizeGroups>(packs); }
KernelFor<ResampleArgs> ResampleKernel(bool runs) {
  return runs ? CodeOf<Resample<kRunLength>>() : CodeOf<Resample<1>>();
}
KernelFor<MultiplyArgs> MultiplyKernel() { return CodeOf<Multiply>(); }
KernelFor<ConvolveArgs> ConvolveKernel() { return CodeOf<Convolve>(); }
KernelFor<DequantizeArgs> DequantizeKernel() { return CodeOf<Dequantize>(); }
KernelFor<ChooseArgs> ChooseTokensKernel() { return CodeOf<ChooseTokens>(); }

KernelFor<FewRowsDenseArgs> FewRowsDenseKernel(Element type) {
  return ByFloatType(type, []<class T>(T) { return CodeOf<MultiplyFewRowsDense<T>>(); });
}

KernelFor<NormalizePixelsArgs> NormalizePixelsKernel(Element type) {
  return ByFloatType(type, []<class T>(T) { return CodeOf<NormalizePixels<T>>(); });
}

template <class T, int kRows>
using Int4For = MultiplyInt4<T, Int4TileFor(kRows).rows, Int4TileFor(kRows).columns>;

KernelFor<FewRowsArgs> Int4Kernel(Element type, int64_t rows) {
  return ByHalfType(type, [=]<class T>(T) {
    if (rows <= 8) return CodeOf<Int4For<T, 8>>();
    return rows <= 16 ? CodeOf<Int4For<T, 16>>() : CodeOf<Int4For<T, 32>>();
  });
}

KernelFor<FewRowsArgs> FewRowsKernel(Element type, bool vectors) {
  return ByFloatType(type, [=]<class T>(T) {
    return vectors ? CodeOf<MultiplyFewRows<T, kRunLength>>() : CodeOf<MultiplyFewRows<T, 1>>();
  });
}

// The smallest team that holds a row in its registers.
KernelFor<NormalizeArgs> NormalizeKernel(Element type, bool vectors, int64_t columns) {
  return ByFloatType(type, [=]<class T>(T) {
    constexpr int kWidth = kVectorBytes / sizeof(T);
    const int64_t threads = (columns + kNormalizedPerThread - 1) / kNormalizedPerThread;
    if (threads <= kWarpSize) {
      return vectors ? CodeOf<Normalize<T, kWidth, WarpPerItem>>() : CodeOf<Normalize<T, 1, WarpPerItem>>();
    }
    if (!vectors) return CodeOf<Normalize<T, 1, BlockPerItem<512>>>();
    return threads <= 128 ? CodeOf<Normalize<T, kWidth, BlockPerItem<128>>>()
                          : CodeOf<Normalize<T, kWidth, BlockPerItem<512>>>();
  });
}

KernelFor<SoftmaxArgs> SoftmaxKernel(Element type, Team team) {
  return ByFloatType(type, [=]<class T>(T) { return ByTeam<Softmax, T>(team); });
}

KernelFor<AppendArgs> AppendKeysKernel() { return CodeOf<AppendKeys>(); }

KernelFor<AppendArgs> StepAttentionKernel(Element type, bool vectors) {
  return ByFloatType(type, [=]<class T>(T) {
    return vectors ? CodeOf<StepAttention<T, kVectorBytes / sizeof(T)>>() : CodeOf<StepAttention<T, 1>>();
  });
}

KernelFor<AttentionArgs> GeneralAttentionKernel(Element type) {
  return ByFloatType(type, []<class T>(T) { return CodeOf<GeneralAttention<T>>(); });
}

KernelFor<AttentionArgs> MergeSplitsKernel(Element type) {
  return ByFloatType(type, []<class T>(T) { return CodeOf<MergeSplits<T>>(); });
}

}  // namespace frit::cuda
