#include "providers/cpu/quantized/block_matrix.h"

#include <algorithm>
#include <cstring>

#include "providers/cpu/elementwise/functions.h"
#include "providers/cpu/microkernels/float_microkernels.h"
#include "providers/cpu/microkernels/table.h"
#include "providers/cpu/quantized/byte_rows.h"
#include "src/base/weight_pages.h"
#include "src/provider/weight_store.h"

namespace frit::cpu {
namespace {

constexpr int64_t kWordBytes = sizeof(int32_t);

// The scales, and the zero points if there are any.
using BlockParameters = Span<const Tensor* const>;

BlockPanel LayOut(const ops::BlockFormat& format, int64_t blocks, int64_t width, DataType type, size_t parameters) {
  const int64_t scale_bytes = width * static_cast<int64_t>(ElementSize(type));
  const int64_t parameter_bytes = scale_bytes * static_cast<int64_t>(parameters);
  return {nullptr, format, blocks, type, scale_bytes, parameter_bytes, parameter_bytes + width * format.block_bytes()};
}

DataType NarrowestType(BlockParameters parameters) {
  const auto holds_all = [&](const FloatMicrokernels* half) {
    return std::ranges::all_of(parameters, [&](const Tensor* x) { return half->holds(x->data(), x->count()); });
  };
  const Microkernels& table = CurrentMicrokernels();
  return holds_all(table.bfloat16) ? kBFloat16 : holds_all(table.float16) ? kFloat16 : kFloat32;
}

StatusOr<Tensor> Narrowed(const Tensor& floats, DataType type) {
  if (type == kFloat32) return floats;
  FRIT_ASSIGN(const Tensor aligned, floats.Owned());
  FRIT_ASSIGN(Tensor halves, Tensor::Allocate(type, floats.shape()));
  FindConversion(kFloat32, type)({{aligned.data()}, halves.mutable_data(), halves.count()},
                                 {.from = kFloat32, .to = type});
  return halves;
}

// Deals a source of [columns, blocks, count] elements to the columns of the blocks from `target` on.
template <int64_t kBytes>
void Interleave(const Tensor& source, const BlockPanel& layout, int64_t width, int64_t count, std::byte* target) {
  const auto* element = source.data<std::byte>();
  for (int64_t column = 0; column < source.shape()[0]; ++column) {
    std::byte* place = target + column / width * layout.blocks * layout.block_bytes + column % width * kBytes;
    for (int64_t block = 0; block < layout.blocks; ++block, place += layout.block_bytes) {
      for (int64_t i = 0; i < count; ++i, element += kBytes) std::memcpy(place + i * width * kBytes, element, kBytes);
    }
  }
}

StatusOr<Tensor> PackPanels(const Tensor& levels, BlockParameters parameters, const ops::BlockFormat& format,
                            int64_t width) {
  const int64_t columns = levels.shape()[0], panels = CeilDiv(columns, width);
  const DataType type = NarrowestType(parameters);
  const BlockPanel layout = LayOut(format, levels.shape()[1], width, type, parameters.size());
  const auto element_bytes = static_cast<int64_t>(ElementSize(type));
  FRIT_ASSIGN(Tensor packed, AllocateWeight(type, {panels, layout.blocks, layout.block_bytes / element_bytes}));
  auto* target = packed.mutable_data<std::byte>();
  std::fill(target + columns / width * layout.blocks * layout.block_bytes, target + packed.bytes(), std::byte{0});
  for (const Tensor* parameter : parameters) {
    FRIT_ASSIGN(const Tensor narrow, Narrowed(*parameter, type));
    (type == kFloat32 ? Interleave<4> : Interleave<2>)(narrow, layout, width, 1, target);
    target += layout.scale_bytes;
  }
  Interleave<kWordBytes>(levels, layout, width, format.block_bytes() / kWordBytes, target);
  return packed;
}

}  // namespace

bool TakesInt8Activations(const Node& node) {
  return node.attributes.GetBool("int8_activations") && node.attributes.GetInt("bits") == 4;
}

StatusOr<BlockMatrix> BlockMatrix::Pack(const Node& node, size_t levels, WeightStore& store) {
  FRIT_ASSIGN(const ops::BlockFormat format, ops::BlockFormat::Read(node.attributes));
  const int64_t blocks = format.blocks(std::max<int64_t>(1, node.attributes.GetInt("depth")));
  std::vector<const Tensor*> sources = {node.input(levels)->constant(), node.input(levels + 1)->constant()};
  if (const Value* zero_points = node.input(levels + 2)) sources.push_back(zero_points->constant());
  const BlockParameters parameters = BlockParameters(sources).subspan(1);

  BlockMatrix matrix;
  matrix.columns_ = sources[0]->rank() > 0 ? sources[0]->shape()[0] : 0;
  const auto fits = [&](const Tensor* parameter) { return parameter->shape() == Shape{matrix.columns_, blocks}; };
  if (sources[0]->count() == 0 || sources[0]->shape() != Shape{matrix.columns_, blocks, format.block_bytes()} ||
      !std::ranges::all_of(parameters, fits)) {
    return BlockMatrix();
  }
  const Microkernels& table = CurrentMicrokernels();
  matrix.width_ = TakesInt8Activations(node) ? table.int4->panel_columns : table.float32->tile_columns;
  FRIT_ASSIGN(matrix.panels_, store.Pack(sources, StrCat("blocks in panels of ", matrix.width_),
                                         [&] { return PackPanels(*sources[0], parameters, format, matrix.width_); }));
  matrix.first_ = LayOut(format, blocks, matrix.width_, matrix.panels_.dtype(), parameters.size());
  matrix.first_.data = matrix.panels_.data<std::byte>();
  return matrix;
}

void BlockMatrix::ReadLevels(int64_t column, std::byte* target) const {
  const BlockPanel source = panel(column / width_);
  for (int64_t block = 0; block < source.blocks; ++block) {
    const int32_t* word = source.words(block) + column % width_;
    for (int64_t i = 0; i < source.format.block_bytes(); i += kWordBytes, word += width_, target += kWordBytes) {
      std::memcpy(target, word, kWordBytes);
    }
  }
}

void BlockMatrix::ReadScales(int64_t column, float* target) const {
  const BlockPanel source = panel(column / width_);
  const DataType type = source.parameter_type;
  const ElementFunction widen = type == kFloat32 ? nullptr : FindConversion(type, kFloat32);
  for (int64_t block = 0; block < source.blocks; ++block) {
    const std::byte* scale = source.scales(block) + column % width_ * ElementSize(type);
    if (widen == nullptr) {
      std::memcpy(target + block, scale, sizeof(float));
    } else {
      widen({{scale}, target + block, 1}, {.from = type, .to = kFloat32});
    }
  }
}

}  // namespace frit::cpu
