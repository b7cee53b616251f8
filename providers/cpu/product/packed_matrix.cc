#include "providers/cpu/product/packed_matrix.h"

#include <algorithm>
#include <array>

#include "providers/cpu/elementwise/functions.h"
#include "providers/cpu/microkernels/float_microkernels.h"
#include "providers/cpu/microkernels/table.h"
#include "src/base/weight_pages.h"
#include "src/provider/weight_store.h"

namespace frit::cpu {
namespace {

const FloatMicrokernels& KernelsFor(DataType dtype, Packing packing) {
  const Microkernels& table = CurrentMicrokernels();
  if (packing == Packing::kPairs) return *table.bfloat16_pairs;
  return dtype == kFloat16 ? *table.float16 : dtype == kBFloat16 ? *table.bfloat16 : *table.float32;
}

DataType PanelType(const MatrixView& source, Packing packing) {
  if (packing != Packing::kNarrowest || source.dtype != kFloat32 || !IsWorthNarrowing(source)) return source.dtype;
  // For other weights, the first few elements settle it.
  for (const DataType half : {kBFloat16, kFloat16}) {
    if (KernelsFor(half, packing).holds(source.data, source.depth * source.columns)) return half;
  }
  return kFloat32;
}

StatusOr<Tensor> PackPanels(const MatrixView& source, Packing packing) {
  const DataType dtype = PanelType(source, packing);
  const FloatMicrokernels& kernels = KernelsFor(dtype, packing);
  FRIT_ASSIGN(Tensor panels, AllocateWeight(dtype, {source.depth * RoundUp(source.columns, kernels.lanes)}));
  const int64_t per_word = kernels.columns_per_word * kernels.depth_per_word;
  // In blocks, so that each page of a row-major source is visited once rather than once per panel.
  const int64_t step = source.transposed ? source.depth : 32;
  for (int64_t k = 0; k < source.depth; k += step) {
    for (int64_t column = 0; column < source.columns; column += kernels.tile_columns) {
      const int64_t start = column * source.depth + k * kernels.PanelWidth(source.columns - column);
      kernels.pack(source, k, std::min(step, source.depth - k), column,
                   panels.mutable_data<float>() + start / per_word);
    }
  }
  return panels;
}

}  // namespace

bool IsWorthNarrowing(const MatrixView& layout) {
  constexpr int64_t kFewestElements = 1 << 15, kFewestColumns = 16;
  return layout.columns >= kFewestColumns && layout.depth * layout.columns >= kFewestElements;
}

PackedMatrix::PackedMatrix(Tensor panels, const MatrixView& layout, Packing packing)
    : panels_(std::move(panels)),
      kernels_(&KernelsFor(panels_.dtype(), packing)),
      depth_(layout.depth),
      columns_(layout.columns),
      elements_per_word_(kernels_->columns_per_word * kernels_->depth_per_word) {}

StatusOr<PackedMatrix> PackedMatrix::Pack(const MatrixView& source, Packing packing) {
  FRIT_ASSIGN(Tensor panels, PackPanels(source, packing));
  return PackedMatrix(std::move(panels), source, packing);
}

StatusOr<PackedMatrix> PackedMatrix::Pack(WeightStore& store, const Tensor& weight, MatrixView layout, int64_t offset,
                                          Packing packing) {
  const std::string format =
      StrCat("panels ", static_cast<int>(packing), " for ", CurrentMicrokernels().name, " of ", layout.depth, " x ",
             layout.columns, layout.transposed ? " transposed" : "", " from ", offset, " by ", layout.stride);
  const auto pack = [&] {
    layout.dtype = weight.dtype();
    layout.data = weight.data<std::byte>() + offset * ElementSize(weight.dtype());
    return PackPanels(layout, packing);
  };
  FRIT_ASSIGN(Tensor panels, store.Pack({&weight}, format, pack));
  return PackedMatrix(std::move(panels), layout, packing);
}

void PackedMatrix::ReadColumn(int64_t column, float* target) const {
  const int64_t first = column - column % kernels_->tile_columns;
  const int64_t width = kernels_->PanelWidth(columns_ - first);
  const int64_t paired = kernels_->depth_per_word - 1;
  const auto gather = [&]<class T>(int64_t begin, int64_t end, T* gathered) {
    const T* elements = panels_.data<T>() + first * depth_ + ((column - first) << paired);
    for (int64_t k = begin; k < end; ++k) *gathered++ = elements[(k & ~paired) * width + (k & paired)];
  };
  if (dtype() == kFloat32) return gather(0, depth_, target);
  const ElementFunction widen = FindConversion(dtype(), kFloat32);
  std::array<uint16_t, 256> halves;
  for (int64_t k = 0; k < depth_; k += std::ssize(halves)) {
    const int64_t count = std::min<int64_t>(std::ssize(halves), depth_ - k);
    gather(k, k + count, halves.data());
    widen({{halves.data()}, target + k, count}, {.from = dtype(), .to = kFloat32});
  }
}

}  // namespace frit::cpu
