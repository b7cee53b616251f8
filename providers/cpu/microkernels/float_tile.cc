// The portable tiles for float32, float16 and bfloat16 weights, and the epilogue of all tiles.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/microkernels/float_tile.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/float_tile-inl.h"
#include "providers/cpu/microkernels/half_panel-inl.h"
#include "providers/cpu/microkernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace tiles {
namespace {

// For tiles that end inside a vector.
HWY_NOINLINE void MultiplyRagged(TileFunction multiply, int64_t tiles, const LeftRows& left, const Tile& tile,
                                 TileProgress& progress) {
  constexpr int64_t kTilesAtOnce = 4;
  alignas(kAlignment) float sums[kTilesAtOnce * kTileRows * kTileColumns];
  const Tile padded = {.columns = tile.columns,
                       .depth = tile.depth,
                       .segments = tile.segments,
                       .panel = tile.panel,
                       .panel_stride = tile.panel_stride,
                       .result = sums,
                       .result_stride = kTileColumns};
  for (; tiles > 0; tiles -= kTilesAtOnce) {
    const int64_t first = std::exchange(progress.row, 0);
    LeftRows rest = left;
    rest.offset += first * left.row_stride;
    multiply(std::min(tiles, kTilesAtOnce), rest, padded, progress);
    progress.row += first;
    FinishSums(tile, first, progress.row - first, sums);
  }
}

HWY_INLINE void RunTiles(TileChooser choose, int64_t rows, const LeftRows& left, const Tile& tile) {
  const int64_t tiles = CeilDiv(rows, kTileRows);
  if (tiles == 0) return;
  // Prefetching an unmapped address can be slow.
  TileProgress progress = {0, left.table, reinterpret_cast<uintptr_t>(&tile), 0};
  // A lone tile reads as fast as memory delivers, and the processor follows that stream better by itself.
  if (const int64_t prefetches = kPrefetches * tiles * tile.segments * tile.depth;
      tile.prefetch_bytes > 0 && prefetches > 0 && tiles > 1) {
    progress.prefetch = reinterpret_cast<uintptr_t>(tile.prefetch);
    progress.prefetch_step = std::min(kLineBytes, CeilDiv(tile.prefetch_bytes, prefetches));
  }
  const auto multiply = [&](int64_t count, int64_t height) HWY_ATTR {
    const TileFunction function = choose(height, tile.columns);
    if (tile.columns % kLanes != 0) return MultiplyRagged(function, count, left, tile, progress);
    function(count, left, tile, progress);
  };
  const int64_t height = CeilDiv(rows, tiles);
  const int64_t shorter = tiles * height - rows;
  multiply(tiles - shorter, height);
  if (shorter > 0) multiply(shorter, height - 1);
}

void MultiplyFloat32(int64_t rows, const float* left, int64_t left_stride, const Tile& tile) {
  MultiplyRows(rows, left, left_stride, tile);
}

template <class Half>
struct HalfFormat : Float32Format {
  static HWY_INLINE Floats Load(const float* row, int64_t column) {
    return Widen<Half>(hn::LoadU(HalfTag<Half>(), reinterpret_cast<const Half*>(row) + column));
  }
};

// A GEMV waits for memory, so it has the time to widen each weight in a register.
constexpr int64_t kMostRowsThatWiden = kTileRows - 1;

template <class Half>
TileFunction ChooseWideningTile(int64_t rows, int64_t columns) {
  using Format = HalfFormat<Half>;
  static constexpr std::array kTiles = {MultiplyTiles<Format, 1, kTileVectors>, MultiplyTiles<Format, 2, kTileVectors>,
                                        MultiplyTiles<Format, 3, kTileVectors>, MultiplyTiles<Format, 4, kTileVectors>,
                                        MultiplyTiles<Format, 5, kTileVectors>};
  static_assert(kTiles.size() == kMostRowsThatWiden);
  return columns > kTileColumns ? WideTile<Format>(rows) : kTiles[rows - 1];
}

// One tile of full size, which leaves the panel in the scratch memory as float32. Its multiplications hide the copy.
template <class Half>
void MultiplyAndWiden(const float* left, int64_t left_stride, const Tile& tile, bool prefetches) {
  alignas(kAlignment) static constexpr float kZeros[kTileColumns] = {};
  const float* rows[kTileRows];
#pragma GCC unroll 8
  for (int r = 0; r < kTileRows; ++r) rows[r] = left + r * left_stride;
  TileSums<kTileRows, kTileVectors> sums;
  const float* source = tile.panel;
  float* target = tile.scratch;
  const int64_t depth = tile.depth, stride = tile.panel_stride;
  auto ahead = reinterpret_cast<uintptr_t>(prefetches ? tile.prefetch : &tile);
  const int64_t step = prefetches ? CeilDiv(tile.prefetch_bytes, kPrefetches * depth) : 0;
  for (int64_t k = 0; k < depth; ++k, source += stride, target += kTileColumns) {
    PrefetchAhead(ahead, step);
#pragma GCC unroll 4
    for (int64_t c = 0; c < kTileColumns; c += kLanes)
      hn::StoreU(HalfFormat<Half>::Load(source, c), kFloats, target + c);
    sums.AddProducts<Float32Format>(rows, k, target, 0);
  }
  const bool adds = tile.addend != nullptr;
  sums.ScaleAndAdd(tile.scale, adds ? tile.addend : kZeros, adds ? tile.addend_stride : 0);
  if (tile.finish != nullptr) sums.Finish(*tile.finish, tile.finish_offset, tile.result_stride);
  sums.Store(tile.result, tile.result_stride);
}

// More rows would widen each weight once for every tile, on the ports that multiply. They share a float32 copy.
template <class Half>
void MultiplyHalves(int64_t rows, const float* left, int64_t left_stride, const Tile& tile) {
  const bool is_whole = tile.columns % kTileColumns == 0;
  if (is_whole && rows <= kMostRowsThatWiden) {
    return MultiplyRowsWith(ChooseWideningTile<Half>, rows, left, left_stride, tile);
  }
  const int64_t width = PanelWidth(tile.columns), done = is_whole ? kTileRows : 0;
  // The other tiles prefetch only if they are several.
  if (is_whole) MultiplyAndWiden<Half>(left, left_stride, tile, rows <= 2 * kTileRows && tile.depth > 0);
  if (done == rows) return;
  for (int64_t k = 0; !is_whole && k < tile.depth; ++k) {
    for (int64_t c = 0; c < width; c += kLanes) {
      hn::StoreU(HalfFormat<Half>::Load(tile.panel + k * tile.panel_stride, c), kFloats, tile.scratch + k * width + c);
    }
  }
  Tile rest = tile.From(done);
  rest.panel = tile.scratch;
  rest.panel_stride = width;
  MultiplyRows(rows - done, left + done * left_stride, left_stride, rest);
}

template <class Half>
FloatMicrokernels HalfMicrokernels() {
  FloatMicrokernels kernels = Float32Microkernels();
  kernels.columns_per_word = 2;
  kernels.pack = PackHalves<Half>;
  kernels.multiply = MultiplyHalves<Half>;
  kernels.holds = HoldsExactly<Half>;
  return kernels;
}

}  // namespace

void FinishSums(const Tile& tile, int64_t first_row, int64_t rows, const float* sums) {
  const int64_t stride = tile.result_stride, addend_stride = tile.addend_stride;
  const Floats scale = Splat(tile.scale);
  const float* addend = tile.addend != nullptr ? tile.addend + first_row * addend_stride : nullptr;
  float* result = tile.result + first_row * stride;
  ForEachVector(tile.columns, [=](auto at) HWY_ATTR {
    Floats other = Splat(0);
    for (int64_t r = 0; r < rows; ++r) {
      if (addend != nullptr && (r == 0 || addend_stride != 0)) other = at.Load(addend + r * addend_stride);
      at.Store(hn::MulAdd(hn::Load(kFloats, sums + r * kTileColumns + at.index), scale, other), result + r * stride);
    }
  });
  const Epilogue* finish = tile.finish;
  if (finish == nullptr || (finish->residual == nullptr && finish->activation.kind == Activation::Kind::kNone)) return;
  const int64_t rows_at_once = stride == tile.columns ? rows : 1;
  for (int64_t r = 0; r < rows; r += rows_at_once) {
    FinishRow(*finish, tile.finish_offset + (first_row + r) * stride, result + r * stride, rows_at_once * tile.columns);
  }
}

void MultiplyRowsWith(TileChooser choose, int64_t rows, const float* left, int64_t left_stride, const Tile& tile) {
  const float* starts[kTileRows];
  for (int64_t r = 0; r < std::min(rows, kTileRows); ++r) starts[r] = left + r * left_stride;
  RunTiles(choose, rows, {.table = starts, .row_stride = left_stride}, tile);
}

FloatMicrokernels Float32Microkernels() {
  return {.lanes = kLanes,
          .tile_rows = kTileRows,
          .tile_columns = kTileColumns,
          .gemv_panels = {WideTilePanels(1), WideTilePanels(2)},
          .pack = PackPanel,
          .multiply = MultiplyFloat32};
}

}  // namespace tiles

void MultiplyRows(int64_t rows, const LeftRows& left, const Tile& tile) {
  tiles::RunTiles(tiles::ChooseTile<tiles::Float32Format>, rows, left, tile);
}

void FinishRow(const Epilogue& epilogue, int64_t offset, float* row, int64_t count) {
  const auto add_residual = [&]() HWY_ATTR {
    const float* residual = epilogue.residual + offset;
    ForEachVector(count, [=](auto at) HWY_ATTR { at.Store(hn::Add(at.Load(row), at.Load(residual)), row); });
  };
  if (epilogue.residual != nullptr && epilogue.residual_first) add_residual();
  if (epilogue.activation.kind != Activation::Kind::kNone) Activate(epilogue.activation, row, count);
  if (epilogue.residual != nullptr && !epilogue.residual_first) add_residual();
}

void AddPortableFloats(Microkernels& table) {
  static const FloatMicrokernels kForFloat32 = tiles::Float32Microkernels();
  static const FloatMicrokernels kForFloat16 = tiles::HalfMicrokernels<hwy::float16_t>();
  static const FloatMicrokernels kForBFloat16 = tiles::HalfMicrokernels<hwy::bfloat16_t>();
  table.float32 = &kForFloat32;
  table.float16 = &kForFloat16;
  table.bfloat16 = &kForBFloat16;
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
