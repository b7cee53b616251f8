// The tile of float32 sums, for any format of panel. A format says how to load a vector of columns, and how to add its
// products to a sum; Float32Format is the model.

#if defined(FRIT_MICROKERNELS_FLOAT_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_MICROKERNELS_FLOAT_TILE_INL_H
#undef FRIT_MICROKERNELS_FLOAT_TILE_INL_H
#else
#define FRIT_MICROKERNELS_FLOAT_TILE_INL_H
#endif

#include <array>
#include <utility>

#include "providers/cpu/microkernels/activate-inl.h"
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE::tiles {

inline constexpr int64_t kLineBytes = 64;
inline constexpr int64_t kLineFloats = kLineBytes / sizeof(float);
// For each row of the panel. Wider rows have the time for more.
inline constexpr int kPrefetches = kTileColumns > kLineFloats ? 2 : 1;
// Where there are tiles enough to share the prefetching, this many rows of the panel make one turn of the loop. The
// instructions that are saved matter when another thread shares the core.
inline constexpr int kLongTurn = 4;

struct Float32Format {
  static HWY_INLINE Floats Load(const float* row, int64_t column) { return hn::LoadU(kFloats, row + column); }

  // In the register of the sum. Left to choose in an unrolled loop, GCC moves the sums about and spills some.
  static HWY_INLINE void AddProduct(Floats a, Floats b, Floats& sum) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    sum = hn::MulAdd(a, b, sum);
#endif
  }

#if HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON_WITHOUT_AES
  // NEON multiplies by a lane. Spreading that first would take a multiplier's turn on many cores.
  static HWY_INLINE float Factor(float value) { return value; }
  static HWY_INLINE void AddProduct(float a, Floats b, Floats& sum) {
    asm volatile("fmla %0.4s, %2.4s, %1.s[0]" : "+w"(sum.raw) : "w"(a), "w"(b.raw));
  }
  template <int kLane>
  static HWY_INLINE void AddLaneProduct(Floats a, Floats b, Floats& sum) {
    asm volatile("fmla %0.4s, %2.4s, %1.s[%3]" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw), "i"(kLane));
  }
#else
  static HWY_INLINE Floats Factor(float value) { return Splat(value); }
#endif
};

// Makes results of sums that are laid out as [rows, kTileColumns].
void FinishSums(const Tile& tile, int64_t first_row, int64_t rows, const float* sums);

// The sums of one tile. Every loop over rows or vectors must unroll, or they would live in memory.
template <int Rows, int Vectors>
class TileSums {
 public:
  HWY_INLINE TileSums() {
#pragma GCC unroll 32
    for (Floats& sum : sums_) sum = hn::Zero(kFloats);
  }

  // Adds column k of the rows times one row of the panel.
  template <class Format>
  HWY_INLINE void AddProducts(const float* const* rows, int64_t k, const float* panel, int64_t next_panel) {
    Floats right[Vectors];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      right[v] = Format::Load(panel + v / kTileVectors * next_panel, v % kTileVectors * kLanes);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const auto factor = Format::Factor(rows[r][k]);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) Format::AddProduct(factor, right[v], sums_[r * Vectors + v]);
    }
  }

  // The same for kLongTurn columns. Where a lane can be a factor, one load of a row serves them all.
  template <class Format>
  HWY_INLINE void AddTurn(const float* const* rows, int64_t k, const float*& panel, const Tile& tile) {
    if constexpr (requires(Floats sum) { Format::template AddLaneProduct<0>(sum, sum, sum); }) {
      Floats left[Rows];
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) left[r] = hn::LoadU(kFloats, rows[r] + k);
      AddLanes<Format, 0>(left, panel, tile.panel_stride);
    } else {
#pragma GCC unroll 4
      for (int i = 0; i < kLongTurn; ++i, panel += tile.panel_stride) {
        AddProducts<Format>(rows, k + i, panel, tile.next_panel);
      }
    }
  }

  HWY_INLINE void ScaleAndAdd(float scale, const float* addend, int64_t stride) {
    Pair(addend, stride, [=](Floats& sum, const float* other) HWY_ATTR {
      sum = hn::MulAdd(sum, Splat(scale), hn::LoadU(kFloats, other));
    });
  }

  HWY_INLINE void Finish(const Epilogue& epilogue, int64_t offset, int64_t stride) {
    if (epilogue.residual != nullptr && epilogue.residual_first) ScaleAndAdd(1, epilogue.residual + offset, stride);
    if (epilogue.activation.kind == Activation::Kind::kRelu) {
#pragma GCC unroll 32
      for (Floats& sum : sums_) sum = AtLeast(sum, 0);
    } else if (epilogue.activation.kind != Activation::Kind::kNone) {
      alignas(kAlignment) float values[Rows * Vectors * kLanes];
      Store(values, Vectors * kLanes);
      Activate(epilogue.activation, values, std::size(values));
      Pair(+values, Vectors * kLanes, [](Floats& sum, const float* value) HWY_ATTR { sum = hn::Load(kFloats, value); });
    }
    if (epilogue.residual != nullptr && !epilogue.residual_first) ScaleAndAdd(1, epilogue.residual + offset, stride);
  }

  HWY_INLINE void Store(float* result, int64_t stride) {
    Pair(result, stride, [](Floats& sum, float* target) HWY_ATTR { hn::StoreU(sum, kFloats, target); });
  }

  // Fetches the tile's part of a matrix while the sums are formed. Where a row starts inside a line, the panel before
  // has fetched that one.
  static HWY_INLINE void Prefetch(const float* matrix, int64_t stride) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r, matrix += stride) {
#pragma GCC unroll 8
      for (int c = Vectors * kLanes - 1; c >= 0; c -= kLineFloats) __builtin_prefetch(matrix + c);
    }
  }

 private:
  // The sums and the rows leave registers for two vectors of the panel.
  template <class Format, int kLane>
  HWY_INLINE void AddLanes(const Floats (&left)[Rows], const float*& panel, int64_t stride) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const Floats right = Format::Load(panel, v * kLanes);
#pragma GCC unroll 8
      for (int r = 0; r < Rows; ++r) Format::template AddLaneProduct<kLane>(left[r], right, sums_[r * Vectors + v]);
    }
    panel += stride;
    if constexpr (kLane + 1 < kLongTurn) AddLanes<Format, kLane + 1>(left, panel, stride);
  }

  // Calls body(sum, address) for each sum and its place in a matrix.
  template <class T, class Body>
  HWY_INLINE HWY_FLATTEN void Pair(T* matrix, int64_t stride, const Body& body) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r, matrix += stride) {
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) body(sums_[r * Vectors + v], matrix + v * kLanes);
    }
  }

  Floats sums_[Rows * Vectors];
};

// Where a run of tiles stands.
struct TileProgress {
  int64_t row;
  const float* const* table;
  uintptr_t prefetch;  // An integer, because it may run past the end of its array.
  int64_t prefetch_step;
};

HWY_INLINE void PrefetchAhead(uintptr_t& address, int64_t step) {
#pragma GCC unroll 2
  for (int i = 0; i < kPrefetches; ++i, address += step) {
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
  }
}

// Stores whole vectors.
template <class Format, int Rows, int Vectors>
void MultiplyTiles(int64_t tiles, const LeftRows& left, const Tile& tile, TileProgress& progress) {
  alignas(kAlignment) static constexpr float kZeros[WideTilePanels(1) * kTileColumns] = {};
  const float* addend = tile.addend != nullptr ? tile.addend : kZeros;
  const int64_t addend_stride = tile.addend != nullptr ? tile.addend_stride : 0;
  const float* residual = tile.finish != nullptr ? tile.finish->residual : nullptr;
  for (; tiles > 0; --tiles, progress.row += Rows, progress.table += left.table_stride) {
    TileSums<Rows, Vectors> sums;
    const int64_t start = progress.row * tile.result_stride;
    sums.Prefetch(tile.result + start, tile.result_stride);
    if (residual != nullptr) sums.Prefetch(residual + tile.finish_offset + start, tile.result_stride);

    const float* panel = tile.panel;
    const int64_t first = left.offset + progress.row * left.row_stride;
    uintptr_t ahead = progress.prefetch;
    for (int64_t segment = 0; segment < tile.segments; ++segment) {
      const float* const* rows = progress.table + segment * kTileRows;
      int64_t k = first;
      if constexpr (Rows >= kTileRows - 1 && Vectors == kTileVectors) {
        const int64_t step = kLongTurn * progress.prefetch_step;
        for (const int64_t last = step <= kLineBytes ? first + tile.depth - kLongTurn : k - 1; k <= last;
             k += kLongTurn) {
          PrefetchAhead(ahead, step);
          sums.template AddTurn<Format>(rows, k, panel, tile);
        }
      }
      for (; k < first + tile.depth; ++k, panel += tile.panel_stride) {
        PrefetchAhead(ahead, progress.prefetch_step);
        sums.template AddProducts<Format>(rows, k, panel, tile.next_panel);
      }
    }
    progress.prefetch = ahead;

    sums.ScaleAndAdd(tile.scale, addend + progress.row * addend_stride, addend_stride);
    if (tile.finish != nullptr) sums.Finish(*tile.finish, tile.finish_offset + start, tile.result_stride);
    sums.Store(tile.result + start, tile.result_stride);
  }
}

using TileFunction = void (*)(int64_t tiles, const LeftRows& left, const Tile& tile, TileProgress& progress);
using TileChooser = TileFunction (*)(int64_t rows, int64_t columns);

template <class Format>
TileFunction WideTile(int64_t rows) {
  return rows == 1 ? &MultiplyTiles<Format, 1, WideTilePanels(1) * kTileVectors>
                   : &MultiplyTiles<Format, 2, WideTilePanels(2) * kTileVectors>;
}

template <class Format, int... Index>
constexpr auto TilesOfEveryShape(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&MultiplyTiles<Format, Index / kTileVectors + 1, Index % kTileVectors + 1>...};
}

template <class Format>
TileFunction ChooseTile(int64_t rows, int64_t columns) {
  static constexpr auto kTiles = TilesOfEveryShape<Format>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  return columns > kTileColumns ? WideTile<Format>(rows) : kTiles[(rows - 1) * kTileVectors + (columns - 1) / kLanes];
}

// MultiplyRows, with the tiles of another format.
void MultiplyRowsWith(TileChooser choose, int64_t rows, const float* left, int64_t left_stride, const Tile& tile);

// The entry for float32, from which the others start.
FloatMicrokernels Float32Microkernels();

}  // namespace frit::cpu::HWY_NAMESPACE::tiles
HWY_AFTER_NAMESPACE();

#endif
