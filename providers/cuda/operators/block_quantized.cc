#include "src/ops/math/block_quantized.h"

#include <bit>

#include "providers/cuda/operators/planned_product.h"

namespace frit::cuda {
namespace {

using enum ops::BlockQuantizedInput;

// Up to these rows, the weights stay packed. Each tile of rows unpacks them again, which beyond this is estimated to
// cost more than writing them out for the library.
constexpr int64_t kMaxInt4Rows = 64;
constexpr int64_t kMaxScalarRows = 16;

Status MultiplyPacked(const RunContext& run, const BlockWeights& weights, int64_t rows, bool suits_int4) {
  FewRowsArgs args{weights, run.input(kActivations), run.input(kColumnBias), run.output(0), static_cast<int>(rows)};
  const bool vectors = AddressAlignment(args.input, weights.levels) == kVectorBytes;
  const bool int4 = suits_int4 && vectors;
  const ResultTile tile = int4 ? Int4TileFor(rows) : kScalarTile;
  args.items = CeilDiv(rows, tile.rows) * CeilDiv(weights.columns, tile.columns);
  return Launch(run, int4 ? Int4Kernel(weights.type, rows) : FewRowsKernel(weights.type, vectors), args.items, args);
}

StatusOr<Step> PrepareBlockQuantized(PrepareContext& context, const Device& device) {
  FRIT_ASSIGN(const ops::BlockFormat format, ops::BlockFormat::Read(context.attributes()));
  const TensorSpec& x = context.input(kActivations);
  const int64_t depth = x.shape.back();
  const int64_t rows = x.count() / depth;
  const int64_t columns = context.input(kLevels).shape[0];
  if (std::max(depth, format.block_size) > INT32_MAX / 8) return Unsupported("the depth is too large for CUDA");
  const BlockWeights planned{.type = ElementOf(x.dtype),
                             .bits = static_cast<int>(format.bits),
                             .depth = static_cast<int>(depth),
                             .block_shift = std::countr_zero<uint64_t>(format.block_size),
                             .blocks = format.blocks(depth),
                             .columns = columns,
                             .column_bytes = format.blocks(depth) * format.block_bytes()};
  const auto weights_of = [planned](const RunContext& run) {
    BlockWeights weights = planned;
    weights.levels = run.input<uint8_t>(kLevels);
    weights.scales = run.input(kBlockScales);
    weights.zero_points = run.input(kBlockZeroPoints);
    return weights;
  };

  const bool suits_int4 = format.bits == 4 && x.dtype != kFloat32 && (depth | format.block_size) % kInt4Run == 0;
  if (rows <= (suits_int4 ? kMaxInt4Rows : kMaxScalarRows) && depth % kRunLength == 0) {
    return [=](const RunContext& run) { return MultiplyPacked(run, weights_of(run), rows, suits_int4); };
  }
  ProductCall call = PlanMatMul({{rows, depth}}, {{columns, depth}, true}, x.dtype, x.dtype).call;
  call.tf32 = UsesTf32(context.node());
  FRIT_ASSIGN(auto product, device.PlanProduct(call));
  const size_t unpacked = context.ReserveScratch(columns * depth * ElementSize(x.dtype));
  return [=, product = PlannedProduct(context, std::move(product))](const RunContext& run) {
    CommandsOf(run).Launch(DequantizeKernel(), columns * CeilDiv(depth, kRunLength),
                           DequantizeArgs{weights_of(run), run.scratch(unpacked)});
    product.Run(run, {.a = run.scratch(unpacked), .b = run.input(kActivations), .d = run.output(0)});
    return LaunchActivate(run, {.input = run.output(0),
                                .bias = run.input(kColumnBias),
                                .output = run.output(0),
                                .type = planned.type,
                                .count = rows * columns,
                                .columns = columns});
  };
}

}  // namespace

void AddBlockQuantized(KernelTable& table, const Device& device) {
  table.Add("frit.BlockQuantizedLinear", kAllTypes,
            [&device](PrepareContext& context) { return PrepareBlockQuantized(context, device); });
}

}  // namespace frit::cuda
