// A few rows meet weights that are dequantised in registers. For more, each stretch of a panel is dequantised once,
// into the cache, and the float32 tiles do the rest.

#include "providers/cpu/quantized/block_rows.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "providers/cpu/microkernels/table.h"
#include "providers/cpu/quantized/byte_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/block_rows.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "hwy/cache_control.h"
#include "providers/cpu/product/tile-inl.h"
#include "providers/cpu/quantized/block_matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

using WordTag = hn::RebindToSigned<FloatTag>;
using Words = hn::Vec<WordTag>;

// Each level is masked where it lies in its half of a word. The row has been divided by that place's value.
template <int kBits>
void MultiplyRowAtWidth(const BlockPanel& panel, const float* row, const float* block_sums, float* result) {
  constexpr int kPerHalf = 16 / kBits;
  const WordTag tag;
  Floats totals[kTileVectors];
  for (Floats& total : totals) total = Splat(0);
  for (int64_t block = 0; block < panel.blocks; ++block) {
    const int32_t* words = panel.words(block);
    Floats sums[2][kTileVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      sums[0][v] = hn::Mul(LoadZeroPoints(panel, block, v * kLanes), Splat(-block_sums[block]));
      sums[1][v] = Splat(0);
    }
    for (const float* end = row + panel.format.block_size; row != end; row += 2 * kPerHalf, words += kTileColumns) {
      hwy::Prefetch(words + 16 * kTileColumns);
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        const Words low = hn::LoadU(tag, words + v * kLanes);
        const Words high = hn::ShiftRight<16>(low);
#pragma GCC unroll 8
        for (int i = 0; i < kPerHalf; ++i) {
          const Words mask = hn::Set(tag, ((1 << kBits) - 1) << (i * kBits));
          sums[0][v] = hn::MulAdd(hn::ConvertTo(kFloats, hn::And(low, mask)), Splat(row[i]), sums[0][v]);
          sums[1][v] = hn::MulAdd(hn::ConvertTo(kFloats, hn::And(high, mask)), Splat(row[kPerHalf + i]), sums[1][v]);
        }
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      totals[v] = hn::MulAdd(hn::Add(sums[0][v], sums[1][v]), LoadScales(panel, block, v * kLanes), totals[v]);
    }
  }
  for (int v = 0; v < kTileVectors; ++v) hn::StoreU(totals[v], kFloats, result + v * kLanes);
}

void MultiplyBlockRow(const BlockPanel& panel, const float* row, const float* block_sums, const BlockResult& result) {
  const int64_t bits = panel.format.bits;
  float sums[kTileColumns];
  (bits == 2   ? MultiplyRowAtWidth<2>
   : bits == 4 ? MultiplyRowAtWidth<4>
               : MultiplyRowAtWidth<8>)(panel, row, block_sums, sums);
  for (int64_t c = 0; c < result.columns; ++c) result.values[c] = sums[c] + (result.bias ? result.bias[c] : 0);
}

// Rows [first, first + depth) of a panel, rounded up to whole words.
template <int kBits>
void Dequantize(const BlockPanel& panel, int64_t first, int64_t depth, float* target) {
  constexpr int kPerWord = 32 / kBits;
  const WordTag tag;
  const Words mask = hn::Set(tag, (1 << kBits) - 1);
  const int64_t block_size = panel.format.block_size;
  for (int64_t k = 0, block = first / block_size, start = first % block_size; k < depth; ++block, start = 0) {
    Floats scales[kTileVectors], zero_points[kTileVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      scales[v] = LoadScales(panel, block, v * kLanes);
      zero_points[v] = LoadZeroPoints(panel, block, v * kLanes);
    }
    const int32_t* source = panel.words(block) + start / kPerWord * kTileColumns;
    for (const int64_t end = std::min(depth, k + block_size - start); k < end; k += kPerWord, source += kTileColumns) {
      Words words[kTileVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kTileVectors; ++v) {
        words[v] = hn::LoadU(tag, source + v * kLanes);
        hwy::Prefetch(source + v * kLanes + 16 * kTileColumns);
      }
#pragma GCC unroll 2
      for (int i = 0; i < kPerWord; ++i, target += kTileColumns) {
#pragma GCC unroll 4
        for (int v = 0; v < kTileVectors; ++v) {
          const Floats centred = hn::Sub(hn::ConvertTo(kFloats, hn::And(words[v], mask)), zero_points[v]);
          hn::StoreU(hn::Mul(centred, scales[v]), kFloats, target + v * kLanes);
          words[v] = hn::ShiftRight<kBits>(words[v]);
        }
      }
    }
  }
}

void MultiplyBlockRows(const BlockPanel& panel, const float* x, int64_t rows, int64_t depth, const BlockResult& result,
                       float* scratch) {
  // Few rows leave dequantising most of the time, which is far less if its stores stay in the first-level cache.
  constexpr int64_t kNearDepth = std::min<int64_t>(kDequantizedDepth, (6 << 10) / kTileColumns);
  const int64_t step = rows <= 4 * kTileRows ? kNearDepth : kDequantizedDepth;
  const int64_t bits = panel.format.bits;
  const auto dequantize = bits == 2 ? Dequantize<2> : bits == 4 ? Dequantize<4> : Dequantize<8>;
  for (int64_t first = 0; first < depth; first += step) {
    const int64_t stretch = std::min(step, depth - first);
    dequantize(panel, first, stretch, scratch);
    MultiplyRows(rows, x + first, depth,
                 {.columns = result.columns,
                  .depth = stretch,
                  .panel = scratch,
                  .panel_stride = kTileColumns,
                  .addend = first == 0 ? result.bias : result.values,
                  .addend_stride = first == 0 ? 0 : result.stride,
                  .result = result.values,
                  .result_stride = result.stride});
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(MultiplyBlockRow);
HWY_EXPORT(MultiplyBlockRows);

// Up to this many rows meet weights that are dequantised in registers, and more meet a copy in the cache.
constexpr int64_t kFewRows = 3;
constexpr int64_t kFloatTaskRows = 192, kInt8TaskRows = 64;

int64_t PaddedDepth(const BlockMatrix& matrix) { return matrix.panel(0).blocks * matrix.panel(0).format.block_size; }
int64_t SpreadSize(const BlockMatrix& matrix) { return PaddedDepth(matrix) + matrix.panel(0).blocks; }
int64_t GroupsPerRow(const BlockMatrix& matrix) {
  return PaddedDepth(matrix) / ByteGroup::Size(matrix.panel(0).format);
}

// The row as MultiplyBlockRow takes it: in whole blocks, each element divided by the place value of its level, and
// followed by the sum of each block.
void SpreadRow(const float* x, int64_t depth, const BlockPanel& panel, float* spread) {
  constexpr int64_t kPeriod = 8;
  std::array<float, kPeriod> factors{};
  for (int64_t i = 0; i < kPeriod; ++i) factors[i] = 1 / static_cast<float>(1 << (i * panel.format.bits % 16));
  float* block_sums = spread + panel.blocks * panel.format.block_size;
  std::fill(std::copy_n(x, depth, spread), block_sums, 0.0F);
  for (int64_t block = 0; block < panel.blocks; ++block) {
    std::array<float, kPeriod> sums{};
    for (const float* end = spread + panel.format.block_size; spread != end; spread += kPeriod) {
      for (int64_t i = 0; i < kPeriod; ++i) sums[i] += spread[i];
      for (int64_t i = 0; i < kPeriod; ++i) spread[i] *= factors[i];
    }
    block_sums[block] = std::accumulate(sums.begin(), sums.end(), 0.0F);
  }
}

// Calls `multiply(panel, first_row, rows, result, worker)` for each panel and each block of `task_rows` rows.
template <class Multiply>
void ForEachTask(const BlockRows& product, const BlockMatrix& matrix, int64_t task_rows, ThreadPool& pool,
                 const Multiply& multiply) {
  const int64_t panels = matrix.panels(), columns = matrix.columns(), width = matrix.width();
  const int64_t cost = 2 * (std::min(task_rows, product.rows) + 1) * product.depth * width;
  pool.ForRanges(CeilDiv(product.rows, task_rows) * panels, cost, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / panels * task_rows, column = task % panels * width;
      const BlockResult result = {product.result + row * columns + column, columns, std::min(width, columns - column),
                                  product.bias != nullptr ? product.bias + column : nullptr};
      multiply(matrix.panel(task % panels), row, std::min(task_rows, product.rows - row), result, worker);
    }
  });
}

}  // namespace

uint64_t FloatRowsScratchBytes(const BlockMatrix& matrix, int64_t rows, int threads) {
  const int64_t dequantized = rows > kFewRows ? threads * kDequantizedDepth * matrix.width() : 0;
  return std::max(std::min(rows, kFewRows) * SpreadSize(matrix), dequantized) * sizeof(float);
}

void MultiplyFloatRows(const BlockRows& product, const BlockMatrix& matrix, ThreadPool& pool, std::byte* scratch) {
  auto* floats = reinterpret_cast<float*>(scratch);
  const int64_t depth = product.depth;
  if (product.rows > kFewRows) {
    const auto multiply = HWY_DYNAMIC_POINTER(MultiplyBlockRows);
    const int64_t task_rows = CeilDiv(product.rows, CeilDiv(product.rows, kFloatTaskRows));
    return ForEachTask(product, matrix, task_rows, pool,
                       [&](const auto& panel, auto row, auto rows, auto result, int worker) {
                         multiply(panel, product.x + row * depth, rows, depth, result,
                                  floats + worker * kDequantizedDepth * matrix.width());
                       });
  }
  const int64_t size = SpreadSize(matrix), padded = PaddedDepth(matrix);
  for (int64_t r = 0; r < product.rows; ++r)
    SpreadRow(product.x + r * depth, depth, matrix.panel(0), floats + r * size);
  const auto multiply = HWY_DYNAMIC_POINTER(MultiplyBlockRow);
  ForEachTask(product, matrix, kFewRows, pool,
              [&](const auto& panel, auto /*row*/, auto rows, auto result, int /*worker*/) {
                for (int64_t r = 0; r < rows; ++r, result.values += result.stride) {
                  multiply(panel, floats + r * size, floats + r * size + padded, result);
                }
              });
}

uint64_t Int8RowsScratchBytes(const BlockMatrix& matrix, int64_t rows, int threads) {
  return threads * kInt8TaskRows * matrix.width() * sizeof(float) + rows * GroupsPerRow(matrix) * sizeof(ByteGroup);
}

void MultiplyInt8Rows(const BlockRows& product, const BlockMatrix& matrix, ThreadPool& pool, std::byte* scratch) {
  const int64_t width = matrix.width(), count = GroupsPerRow(matrix), size = ByteGroup::Size(matrix.panel(0).format);
  auto* all_sums = reinterpret_cast<float*>(scratch);
  auto* groups = reinterpret_cast<ByteGroup*>(all_sums + pool.threads() * kInt8TaskRows * width);
  pool.ForRanges(count, 8 * size * product.rows, [&](int64_t begin, int64_t end, int /*worker*/) {
    for (int64_t row = 0; row < product.rows; row += kInt8TaskRows) {
      const int64_t rows = std::min(kInt8TaskRows, product.rows - row);
      QuantizeGroups({product.x + row * product.depth, rows, product.depth, size, groups + row * count}, begin, end);
    }
  });
  const auto multiply = CurrentMicrokernels().int4->multiply;
  ForEachTask(product, matrix, kInt8TaskRows, pool,
              [&](const auto& panel, auto row, auto rows, auto result, int worker) {
                float* sums = all_sums + worker * kInt8TaskRows * width;
                std::fill_n(sums, rows * width, 0.0F);
                for (int64_t r = 0; r < rows && result.bias != nullptr; ++r)
                  std::copy_n(result.bias, result.columns, sums + r * width);
                multiply({&panel, 1}, groups + row * count, rows, sums);
                for (int64_t r = 0; r < rows; ++r)
                  std::copy_n(sums + r * width, result.columns, result.values + r * result.stride);
              });
}

}  // namespace frit::cpu
#endif
