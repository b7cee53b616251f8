#include <array>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/product/tile.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/simd/dot-inl.h"
#include "providers/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kLineFloats = kLineBytes / sizeof(float);
// For each row of the panel. Wider rows have the time for more.
constexpr int kPrefetches = kTileColumns > kLineFloats ? 2 : 1;
// Where there are tiles enough to share the prefetching, this many rows of the panel make one turn of the loop. The
// instructions that are saved matter when another thread shares the core.
constexpr int kLongTurn = 4;

HWY_NOINLINE void Activate(const Activation& activation, float* values, int64_t count) {
  const auto apply = [&](const auto& function) HWY_ATTR {
    ForEachVector(count, [&](auto at) HWY_ATTR { at.Store(function(at.Load(values)), values); });
  };
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto hard_sigmoid = [=](Floats x) HWY_ATTR { return AtMost(AtLeast(Polynomial(x, alpha, beta), 0), 1); };
  switch (activation.kind) {
    using enum Activation::Kind;
    case Activation::Kind::kNone:
      return;
    case kRelu:
      return apply([](Floats x) HWY_ATTR { return AtLeast(x, 0); });
    case kGelu:
      return apply([](Floats x) HWY_ATTR { return Gelu(x); });
    case kGeluTanh:
      return apply([](Floats x) HWY_ATTR { return GeluTanh(x); });
    case kSilu:
      return apply([=](Floats x) HWY_ATTR { return Silu(x, alpha); });
    case kTanh:
      return apply([](Floats x) HWY_ATTR { return Tanh(x); });
    case kSigmoid:
      return apply([](Floats x) HWY_ATTR { return Sigmoid(x); });
    case kClip:
      return apply([=](Floats x) HWY_ATTR { return AtMost(AtLeast(x, alpha), beta); });
    case kLeakyRelu:
      return apply([=](Floats x) HWY_ATTR { return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Mul(x, Splat(alpha)), x); });
    case kHardSigmoid:
      return apply(hard_sigmoid);
    case kHardSwish:
      return apply([=](Floats x) HWY_ATTR { return hn::Mul(x, hard_sigmoid(x)); });
  }
}

// In the register of the sum. Left to choose in an unrolled loop, GCC moves the sums about and spills some.
HWY_INLINE void AddProduct(Floats a, Floats b, Floats& sum) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// The sums of one tile. Every loop over rows or vectors must unroll, or they would live in memory.
template <int Rows, int Vectors>
class Sums {
 public:
  HWY_INLINE Sums() {
#pragma GCC unroll 32
    for (Floats& sum : sums_) sum = hn::Zero(kFloats);
  }

  // Adds column k of the rows times one row of the panel.
  template <bool Paired>
  HWY_INLINE void AddProducts(const float* const* rows, int64_t k, const float* panel, int64_t next_panel) {
    Floats right[Vectors];
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      right[v] = hn::LoadU(kFloats, panel + v / kTileVectors * next_panel + v % kTileVectors * kLanes);
    }
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const Floats factor = Splat(rows[r][k]);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        Floats& sum = sums_[r * Vectors + v];
        if constexpr (Paired) {
          sum = AddBFloat16Dot(factor, right[v], sum);
        } else {
          AddProduct(factor, right[v], sum);
        }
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

  // Fetches the tile's part of a matrix while the sums are formed.
  static HWY_INLINE void Prefetch(const float* matrix, int64_t stride) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r, matrix += stride) {
#pragma GCC unroll 8
      for (int c = 0; c < Vectors * kLanes; c += kLineFloats) __builtin_prefetch(matrix + c);
    }
  }

 private:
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
struct Progress {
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
template <int Rows, int Vectors, bool Paired>
void MultiplyTiles(int64_t tiles, const LeftRows& left, const Tile& tile, Progress& progress) {
  alignas(kAlignment) static constexpr float kZeros[WideTilePanels(1) * kTileColumns] = {};
  const float* addend = tile.addend != nullptr ? tile.addend : kZeros;
  const int64_t addend_stride = tile.addend != nullptr ? tile.addend_stride : 0;
  const float* residual = tile.finish != nullptr ? tile.finish->residual : nullptr;
  for (; tiles > 0; --tiles, progress.row += Rows, progress.table += left.table_stride) {
    Sums<Rows, Vectors> sums;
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
#pragma GCC unroll 4
          for (int i = 0; i < kLongTurn; ++i, panel += tile.panel_stride) {
            sums.template AddProducts<Paired>(rows, k + i, panel, tile.next_panel);
          }
        }
      }
      for (; k < first + tile.depth; ++k, panel += tile.panel_stride) {
        PrefetchAhead(ahead, progress.prefetch_step);
        sums.template AddProducts<Paired>(rows, k, panel, tile.next_panel);
      }
    }
    progress.prefetch = ahead;

    sums.ScaleAndAdd(tile.scale, addend + progress.row * addend_stride, addend_stride);
    if (tile.finish != nullptr) sums.Finish(*tile.finish, tile.finish_offset + start, tile.result_stride);
    sums.Store(tile.result + start, tile.result_stride);
  }
}

template <bool Paired, int... Index>
constexpr auto TileFunctions(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{&MultiplyTiles<Index / kTileVectors + 1, Index % kTileVectors + 1, Paired>...};
}

template <bool Paired>
HWY_INLINE auto TileFunction(int64_t rows, int64_t columns) {
  if (columns > kTileColumns) {
    return rows == 1 ? &MultiplyTiles<1, WideTilePanels(1) * kTileVectors, Paired>
                     : &MultiplyTiles<2, WideTilePanels(2) * kTileVectors, Paired>;
  }
  static constexpr auto kFunctions = TileFunctions<Paired>(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  return kFunctions[(rows - 1) * kTileVectors + (columns - 1) / kLanes];
}

HWY_INLINE auto TileFunction(int64_t rows, const Tile& tile) {
  return tile.paired ? TileFunction<kMayHaveDots>(rows, tile.columns) : TileFunction<false>(rows, tile.columns);
}

// Makes results of sums that are laid out as [rows, kTileColumns].
void FinishSums(const Tile& tile, int64_t first_row, int64_t rows, const float* sums) {
  const Floats scale = Splat(tile.scale);
  for (int64_t r = first_row; r < first_row + rows; ++r, sums += kTileColumns) {
    const int64_t start = r * tile.result_stride;
    const float* addend = tile.addend != nullptr ? tile.addend + r * tile.addend_stride : nullptr;
    float* result = tile.result + start;
    ForEachVector(tile.columns, [=](auto at) HWY_ATTR {
      const Floats other = addend != nullptr ? at.Load(addend) : Splat(0);
      at.Store(hn::MulAdd(hn::Load(kFloats, sums + at.index), scale, other), result);
    });
    if (tile.finish != nullptr) FinishRow(*tile.finish, tile.finish_offset + start, result, tile.columns);
  }
}

// For tiles that end inside a vector.
HWY_NOINLINE void MultiplyRagged(int64_t tiles, int64_t rows, const LeftRows& left, const Tile& tile,
                                 Progress& progress) {
  alignas(kAlignment) float sums[kTileRows * kTileColumns];
  const Tile padded = {.columns = tile.columns,
                       .depth = tile.depth,
                       .segments = tile.segments,
                       .panel = tile.panel,
                       .panel_stride = tile.panel_stride,
                       .result = sums,
                       .result_stride = kTileColumns};
  for (; tiles > 0; --tiles) {
    const int64_t first = std::exchange(progress.row, 0);
    TileFunction(rows, tile)(1, {.table_stride = left.table_stride, .offset = left.offset + first * left.row_stride},
                             padded, progress);
    progress.row += first;
    FinishSums(tile, first, progress.row - first, sums);
  }
}

// Through memcpy, because the source may be unaligned.
HWY_INLINE void CopyFloats(const std::byte* source, int64_t index, float* target, int64_t count) {
  std::memcpy(target, source + index * sizeof(float), count * sizeof(float));
}

// Transposes four stored rows of kLanes elements into four columns of a panel.
HWY_INLINE void TransposeStrip(const std::byte* source, int64_t stride, float* target, int64_t width) {
  const auto row = [&](int64_t r) HWY_ATTR {
    const auto* bytes = reinterpret_cast<const uint8_t*>(source + r * stride * sizeof(float));
    return hn::BitCast(kFloats, hn::LoadU(hn::Repartition<uint8_t, FloatTag>(), bytes));
  };
  alignas(kAlignment) float interleaved[4 * kLanes];
  hn::StoreInterleaved4(row(0), row(1), row(2), row(3), kFloats, interleaved);
#pragma GCC unroll 16
  for (int64_t k = 0; k < kLanes; ++k) std::memcpy(target + k * width, interleaved + 4 * k, 4 * sizeof(float));
}

}  // namespace

void MultiplyRows(int64_t rows, const LeftRows& left, const Tile& tile) {
  const int64_t tiles = CeilDiv(rows, kTileRows);
  if (tiles == 0) return;
  // Prefetching an unmapped address can be slow.
  Progress progress = {0, left.table, reinterpret_cast<uintptr_t>(&tile), 0};
  // A lone tile reads as fast as memory delivers, and the processor follows that stream better by itself.
  if (const int64_t prefetches = kPrefetches * tiles * tile.segments * tile.depth;
      tile.prefetch_bytes > 0 && prefetches > 0 && tiles > 1) {
    progress.prefetch = reinterpret_cast<uintptr_t>(tile.prefetch);
    progress.prefetch_step = std::min(kLineBytes, CeilDiv(tile.prefetch_bytes, prefetches));
  }
  const auto multiply = [&](int64_t count, int64_t height) HWY_ATTR {
    if (tile.columns % kLanes != 0) return MultiplyRagged(count, height, left, tile, progress);
    TileFunction(height, tile)(count, left, tile, progress);
  };
  const int64_t height = CeilDiv(rows, tiles);
  const int64_t shorter = tiles * height - rows;
  multiply(tiles - shorter, height);
  if (shorter > 0) multiply(shorter, height - 1);
}

void MultiplyPairedRows(int64_t rows, const float* left, int64_t left_stride, const Tile& tile) {
  static_assert(!kMayHaveDots || kTileColumns == kMatrixUnitColumns, "FinishSums reads the matrix unit's rows");
  if constexpr (kMayHaveDots) {
    if (tile.depth % kMatrixUnitStep == 0 && HasMatrixUnit()) {
      return MultiplyOnMatrixUnit({.kind = GroupProduct::Groups::kBFloat16,
                                   .rows = rows,
                                   .groups = tile.depth,
                                   .columns = tile.columns,
                                   .left = left,
                                   .left_stride = left_stride,
                                   .panel = tile.panel,
                                   .panel_stride = tile.panel_stride,
                                   .prefetch = tile.prefetch,
                                   .prefetch_bytes = tile.prefetch_bytes},
                                  [&](int64_t first_row, int64_t count, const void* sums) HWY_ATTR {
                                    FinishSums(tile, first_row, count, static_cast<const float*>(sums));
                                  });
    }
  }
  MultiplyRows(rows, left, left_stride, tile);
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

void PackPanel(const MatrixView& source, int64_t first_row, int64_t depth, int64_t first_column, float* panel) {
  const auto* data = static_cast<const std::byte*>(source.data);
  const int64_t stride = source.stride;
  const int64_t columns = std::min(kTileColumns, source.columns - first_column);
  const int64_t width = PanelWidth(columns);
  if (columns < width) {
    for (int64_t k = 1; k <= depth; ++k) hn::StoreU(Splat(0), kFloats, panel + k * width - kLanes);
  }
  if (!source.transposed) {
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t start = (first_row + k) * stride + first_column;
      int64_t c = 0;
      for (; c + kLanes <= columns; c += kLanes) CopyFloats(data, start + c, panel + k * width + c, kLanes);
      if (c < columns) CopyFloats(data, start + c, panel + k * width + c, columns - c);
    }
    return;
  }
  for (int64_t k = 0; k < depth; k += kLanes) {
    const int64_t start = first_column * stride + first_row + k;
    const int64_t run = std::min(kLanes, depth - k);
    int64_t c = 0;
    for (; run == kLanes && c + 4 <= columns; c += 4) {
      TransposeStrip(data + (start + c * stride) * sizeof(float), stride, panel + k * width + c, width);
    }
    for (; c < columns; ++c) {
      for (int64_t i = 0; i < run; ++i) CopyFloats(data, start + c * stride + i, panel + (k + i) * width + c, 1);
    }
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
