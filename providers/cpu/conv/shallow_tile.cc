#include "providers/cpu/conv/shallow_tile.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/shallow_tile.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/conv/cheap_activation-inl.h"
#include "providers/cpu/microkernels/float_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// The rows of the panel in one turn of the loop, which also prefetches one line.
constexpr int64_t kTurn = 4;
constexpr int64_t kLineBytes = 64;

// What is left of a run.
struct Tiles {
  PixelRun run;
  PanelWeights weights;
  Epilogue finish;
  uintptr_t ahead;  // An integer, because it may run past the end of its array.
  int64_t ahead_step;
};

// Makes each sum a value of its own. GCC would otherwise tie them to the code round the loop, and spill some inside it.
template <size_t Count>
HWY_INLINE void Pin([[maybe_unused]] Floats (&sums)[Count]) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
#pragma GCC unroll 32
  for (Floats& sum : sums) asm volatile("" : "+v"(sum.raw));
#endif
}

template <int Rows, int Vectors>
HWY_INLINE void AddProducts(const float* const* rows, int64_t k, const float* panel, Floats (&sums)[Rows * Vectors]) {
  Floats weights[Vectors];
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) weights[v] = hn::LoadU(kFloats, panel + v * kLanes);
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
    const auto factor = tiles::Float32Format::Factor(rows[r][k]);
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      tiles::Float32Format::AddProduct(factor, weights[v], sums[r * Vectors + v]);
    }
  }
}

template <int Rows, int Vectors>
HWY_INLINE void AddResidual(const float* residual, int64_t stride, Floats (&sums)[Rows * Vectors]) {
#pragma GCC unroll 32
  for (int i = 0; i < Rows * Vectors; ++i) {
    sums[i] = hn::Add(sums[i], hn::LoadU(kFloats, residual + i / Vectors * stride + i % Vectors * kLanes));
  }
}

HWY_NOINLINE void StoreEnds(const float* ends, int64_t rows, int64_t lanes, float* target, int64_t stride) {
  for (int64_t r = 0; r < rows; ++r)
    hn::StoreN(hn::Load(kFloats, ends + r * kLanes), kFloats, target + r * stride, lanes);
}

// The last vector of each row has this many lanes.
template <int Rows, int Vectors>
HWY_INLINE void Store(const Floats (&sums)[Rows * Vectors], int64_t lanes, float* target, int64_t stride) {
  alignas(kAlignment) float ends[Rows * kLanes];
  float* last = target + (Vectors - 1) * kLanes;
  float* end = lanes == kLanes ? last : ends;
  const int64_t end_stride = lanes == kLanes ? stride : kLanes;
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      hn::StoreU(sums[r * Vectors + v], kFloats,
                 v + 1 < Vectors ? target + r * stride + v * kLanes : end + r * end_stride);
    }
  }
  if (lanes != kLanes) StoreEnds(ends, Rows, lanes, last, stride);
}

template <int Rows, int Vectors>
void MultiplyTiles(int64_t count, Tiles& tiles) {
  PixelRun& run = tiles.run;
  const int64_t depth = tiles.weights.depth;
  for (; count > 0; --count) {
    Floats sums[Rows * Vectors];
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Vectors; ++i) sums[i] = hn::LoadU(kFloats, tiles.weights.bias + i % Vectors * kLanes);
    Pin(sums);
    const float* rows[Rows];
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) rows[r] = run.source + r * run.source_stride;

    const float* panel = tiles.weights.panel;
    uintptr_t ahead = tiles.ahead;
    int64_t k = 0;
    for (; k + kTurn <= depth; k += kTurn, ahead += tiles.ahead_step) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT(performance-no-int-to-ptr)
#pragma GCC unroll 4
      for (int i = 0; i < kTurn; ++i, panel += Vectors * kLanes) AddProducts<Rows, Vectors>(rows, k + i, panel, sums);
    }
    for (; k < depth; ++k, panel += Vectors * kLanes) AddProducts<Rows, Vectors>(rows, k, panel, sums);
    tiles.ahead = ahead;
    Pin(sums);

    const int64_t stride = run.target_stride;
    const float* residual = tiles.finish.residual;
    if (residual != nullptr && tiles.finish.residual_first) AddResidual<Rows, Vectors>(residual, stride, sums);
    ActivateCheaply(tiles.finish.activation, sums);
    if (residual != nullptr && !tiles.finish.residual_first) AddResidual<Rows, Vectors>(residual, stride, sums);
    float* target = run.target;
    Store<Rows, Vectors>(sums, run.channels - (Vectors - 1) * kLanes, target, stride);
    run.source += Rows * run.source_stride;
    run.target = target + Rows * stride;
    if (residual != nullptr) tiles.finish.residual = residual + Rows * stride;
  }
}

template <int Rows, int... Index>
constexpr auto TilesOfEachWidth(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&MultiplyTiles<Rows, Index + 1>...};
}

template <int Rows>
constexpr auto kTiles = TilesOfEachWidth<Rows>(std::make_integer_sequence<int, kTileVectors>());

// Tiles of four to six rows make up any count from eight on, and keep the multipliers busy.
void MultiplyShallow(const PixelRun& run, const PanelWeights& weights, const Epilogue& finish,
                     Span<const float> ahead) {
  const int64_t count = CeilDiv(run.pixels, 6);
  const int64_t turns = std::max<int64_t>(run.rows * count * (weights.depth / kTurn), 1);
  Tiles tiles = {run, weights, finish, reinterpret_cast<uintptr_t>(ahead.empty() ? weights.bias : ahead.data()),
                 std::min<int64_t>(kLineBytes, CeilDiv(ahead.size() * sizeof(float), turns))};
  const int64_t width = (run.channels - 1) / kLanes;
  // The rows beyond four in each tile are spread evenly.
  const int64_t spare = run.pixels - 4 * count;
  const int64_t sixes = std::max<int64_t>(spare - count, 0);
  const int64_t fives = std::max<int64_t>(spare - 2 * sixes, 0);
  const int64_t fours = spare < 0 ? run.pixels / 4 : count - sixes - fives;
  for (int64_t row = 0; row < run.rows; ++row) {
    tiles.run.source = run.Row(row).source;
    tiles.run.target = run.Row(row).target;
    if (sixes > 0) kTiles<6>[width](sixes, tiles);
    if (fives > 0) kTiles<5>[width](fives, tiles);
    if (fours > 0) kTiles<4>[width](fours, tiles);
    if (spare < 0) kTiles<1>[width](run.pixels % 4, tiles);
  }
}

PanelProduct DescribeShallowProduct() { return MultiplyShallow; }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(DescribeShallowProduct);

PanelProduct ShallowProduct() { return HWY_DYNAMIC_DISPATCH(DescribeShallowProduct)(); }

}  // namespace frit::cpu
#endif
