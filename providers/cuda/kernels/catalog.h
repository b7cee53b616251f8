#pragma once

#include "providers/cuda/kernels/arguments.h"

// How host code names a kernel without seeing its source. instances.h defines these functions.
namespace frit::cuda {

// A kernel works through items. Each loops, so any number of blocks is correct.
struct KernelCode {
  const void* entry = nullptr;
  int threads = 0;
  int shared_bytes = 0;
  int items_per_block = 0;
  int args_bytes = 0;
};

template <class Args>
struct KernelFor : KernelCode {};

// What computes one item.
enum class Team : uint8_t { kThread, kWarp, kBlock };

// For rows that are read from end to end. A warp each would leave the GPU idle if they are few and long.
constexpr Team TeamFor(int64_t rows, int64_t length) {
  return length >= 2048 && rows < 2048 ? Team::kBlock : Team::kWarp;
}

// The part of a block-quantised product that is one item.
struct ResultTile {
  int rows, columns;
};

inline constexpr ResultTile kScalarTile = {kFewRows, 4};

// Narrow tiles make more blocks, but each reads its rows of the input whole, which soon costs more than the weights.
constexpr ResultTile Int4TileFor(int64_t rows) {
  return rows <= 8 ? ResultTile{8, 16} : ResultTile{rows <= 16 ? 16 : 32, 32};
}

// `width` is the size of an item in bytes: 1, 2, 4, 8 or 16.
KernelFor<CopyArgs> CopyKernel(int width);
KernelFor<TransposeArgs> TransposeKernel(int width);  // Up to 8.
KernelFor<IndexArgs> IndexKernel(int width);
KernelFor<RangeArgs> RangeKernel();
KernelFor<OverflowArgs> CheckOverflowKernel(bool vectors);

// `type` is that of the operands; it decides between float and integer arithmetic. With `packs` an item is kPack
// elements, so rows must be multiples of that, and addresses of kVectorBytes. Integers do not come in packs.
KernelFor<CombineArgs> CombineKernel(Element type, bool packs);
KernelFor<ReduceArgs> ReduceKernel(Element type, Team team);
KernelFor<AccumulateArgs> AccumulateKernel(Element type);

// The rest take the three float types.
KernelFor<RotateArgs> RotateKernel(bool packs);
KernelFor<NormalizeGroupsArgs> NormalizeGroupsKernel(bool packs);
// With `runs` an item is kRunLength floats along a last axis that passes through, in whole vectors.
KernelFor<ResampleArgs> ResampleKernel(bool runs);
KernelFor<MultiplyArgs> MultiplyKernel();
KernelFor<ConvolveArgs> ConvolveKernel();
KernelFor<DequantizeArgs> DequantizeKernel();
KernelFor<ChooseArgs> ChooseTokensKernel();
// These two need rows and addresses that are multiples of kVectorBytes, as `vectors` does below.
KernelFor<FewRowsDenseArgs> FewRowsDenseKernel(Element type);
KernelFor<NormalizePixelsArgs> NormalizePixelsKernel(Element type);
// For the half types, in vectors, with tiles of Int4TileFor(rows).
KernelFor<FewRowsArgs> Int4Kernel(Element type, int64_t rows);
KernelFor<ActivateArgs> ActivateKernel(Element type, bool vectors);
KernelFor<FewRowsArgs> FewRowsKernel(Element type, bool vectors);
KernelFor<NormalizeArgs> NormalizeKernel(Element type, bool vectors, int64_t columns);
KernelFor<SoftmaxArgs> SoftmaxKernel(Element type, Team team);

}  // namespace frit::cuda
