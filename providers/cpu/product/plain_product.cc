#include "providers/cpu/product/plain_product.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/product/plain_product.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// A panel of two vectors lies on the stack.
constexpr int64_t kPanelDepth = (32 << 10) / (2 * sizeof(Floats));
constexpr int64_t kTaskColumns = 64;

// `count` products at equal steps, or a block of one. Their results follow each other.
template <class T>
struct Run {
  int64_t count, rows, depth, columns;
  const T* left;
  int64_t left_step;
  const T* right;
  int64_t right_step, right_stride;
  bool transposed;
  T* result;
  int64_t result_stride;
  T scale;
  const T* bias;
};

// Four at a time, as one chain of sums would wait for each step.
template <class T>
void MultiplyVectors(const Run<T>& run, int64_t count, const T* left, int64_t left_step, const T* right,
                     int64_t right_step, T* result) {
  constexpr int kChains = 4;
  const hn::ScalableTag<T> tag;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(tag));
  const int64_t depth = run.depth;
  const auto scale = hn::Set(tag, run.scale), bias = hn::Set(tag, run.bias != nullptr ? *run.bias : 0);
  // Each chain has a quarter of the vectors, which the processor then sees as one stream.
  const int64_t share = CeilDiv(count, kChains);
  for (int64_t first = 0; first < share; ++first) {
    int64_t index[kChains];
    const T *lefts[kChains], *rights[kChains];
    hn::Vec<decltype(tag)> sums[kChains];
#pragma GCC unroll 4
    for (int i = 0; i < kChains; ++i) {
      index[i] = std::min(first + i * share, count - 1);
      lefts[i] = left + index[i] * left_step;
      rights[i] = right + index[i] * right_step;
      sums[i] = hn::Zero(tag);
    }
    int64_t k = 0;
    for (; k + kWidth <= depth; k += kWidth) {
#pragma GCC unroll 4
      for (int i = 0; i < kChains; ++i) {
        sums[i] = hn::MulAdd(hn::LoadU(tag, lefts[i] + k), hn::LoadU(tag, rights[i] + k), sums[i]);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kChains; ++i) {
      if (k < depth) {
        sums[i] =
            hn::MulAdd(hn::LoadN(tag, lefts[i] + k, depth - k), hn::LoadN(tag, rights[i] + k, depth - k), sums[i]);
      }
      result[index[i]] = hn::GetLane(hn::MulAdd(hn::SumOfLanes(tag, sums[i]), scale, bias));
    }
  }
}

template <class T>
void MultiplyByVectors(const Run<T>& run) {
  if (run.rows == 1) {
    return MultiplyVectors(run, run.count, run.left, run.left_step, run.right, run.right_step, run.result);
  }
  for (int64_t i = 0; i < run.count; ++i) {
    MultiplyVectors(run, run.rows, run.left + i * run.left_step, run.depth, run.right + i * run.right_step, 0,
                    run.result + i * run.rows);
  }
}

// The columns from `column` on that fit in `Vectors`, and the rows from `k` on that fit in a panel, of every product.
//
// Partial vectors are slow, so whole ones are read and written wherever they stay within the run. What a row writes
// past its end falls on results that come later: those of the next rows, and of the columns further left.
template <class T, int Vectors>
HWY_NOINLINE void MultiplyStrip(const Run<T>& whole, int64_t column, int64_t k) {
  // Integers need registers for the parts of each product.
  constexpr int kRows = Vectors == 2 && std::is_floating_point_v<T> ? 6 : 4;
  const hn::ScalableTag<T> tag;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(tag));
  const Run<T> run = whole;  // NOLINT(performance-unnecessary-copy-initialization): the stores cannot alias a copy.
  const int64_t depth = std::min(kPanelDepth, run.depth - k), stride = run.result_stride;
  const int64_t columns = std::min(Vectors * kWidth, run.columns - column), excess = Vectors * kWidth - columns;
  const auto load = [&](const T* row, int v) HWY_ATTR {
    return v < Vectors - 1 || excess == 0 ? hn::LoadU(tag, row + v * kWidth)
                                          : hn::LoadN(tag, row + v * kWidth, kWidth - excess);
  };
  alignas(kAlignment) T bias[Vectors * kWidth], packed[kPanelDepth * Vectors * kWidth];
  for (int v = 0; v < Vectors; ++v) {
    hn::Store(run.bias != nullptr ? load(run.bias + column, v) : hn::Zero(tag), tag, bias + v * kWidth);
  }
  const bool may_overrun = stride == run.columns && depth == run.depth;
  const int64_t whole_rows = run.count * run.rows - (excess == 0   ? 0
                                                     : may_overrun ? CeilDiv(excess, stride)
                                                                   : INT64_MAX);
  // Rows that lie far apart would evict each other.
  const bool may_stay = !run.transposed && (run.right_stride <= kTaskColumns || run.rows <= kRows);

  for (int64_t product = 0; product < run.count; ++product) {
    const T* panel = run.right + product * run.right_step;
    int64_t panel_stride = Vectors * kWidth;
    if (may_stay && excess <= (run.count - 1 - product) * run.right_step) {
      panel += k * run.right_stride + column;
      panel_stride = run.right_stride;
    } else if (!run.transposed) {
      for (int64_t i = 0; i < depth; ++i) {
#pragma GCC unroll 2
        for (int v = 0; v < Vectors; ++v) {
          hn::Store(load(panel + (k + i) * run.right_stride + column, v), tag, packed + (i * Vectors + v) * kWidth);
        }
      }
      panel = packed;
    } else if constexpr (std::is_same_v<T, float>) {
      PackPanel({panel, run.depth, column + columns, run.right_stride, /*transposed=*/true}, k, depth, column, packed);
      panel = packed;
    }

    for (int64_t row = 0; row < run.rows; row += kRows) {
      const int64_t height = std::min<int64_t>(kRows, run.rows - row), first = product * run.rows + row;
      const T* left = run.left + product * run.left_step + row * run.depth + k;
      T* result = run.result + first * stride + column;
      const T* lefts[kRows];
      hn::Vec<decltype(tag)> sums[kRows][Vectors];
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        lefts[r] = r < height ? left + r * run.depth : left;
        if (!std::is_same_v<T, float> && r < height) __builtin_prefetch(result + r * stride + columns - 1);
#pragma GCC unroll 2
        for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::Zero(tag);
      }
      const T* line = panel;
      for (int64_t i = 0; i < depth; ++i, line += panel_stride) {
        hn::Vec<decltype(tag)> right[Vectors];
#pragma GCC unroll 2
        for (int v = 0; v < Vectors; ++v) right[v] = hn::LoadU(tag, line + v * kWidth);
#pragma GCC unroll 6
        for (int r = 0; r < kRows; ++r) {
          const auto factor = hn::Set(tag, lefts[r][i]);
#pragma GCC unroll 2
          for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(factor, right[v], sums[r][v]);
        }
      }
      // The last rows go through a buffer, which keeps every condition out of the usual way.
      const bool is_whole = height == kRows && first + kRows <= whole_rows;
      alignas(kAlignment) T edge[kRows * Vectors * kWidth];
      T* target = is_whole ? result : edge;
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r, target += is_whole ? stride : Vectors * kWidth) {
#pragma GCC unroll 2
        for (int v = 0; v < Vectors; ++v) {
          if constexpr (std::is_same_v<T, float>) {
            sums[r][v] = hn::MulAdd(sums[r][v], Splat(run.scale), hn::Load(tag, bias + v * kWidth));
          } else if (k > 0 && r < height) {
            sums[r][v] = hn::Add(sums[r][v], load(result + r * stride, v));
          }
          hn::StoreU(sums[r][v], tag, target + v * kWidth);
        }
      }
      for (int64_t r = 0; !is_whole && r < height; ++r) {
        for (int v = 0; v < Vectors; ++v) {
          const auto sum = hn::Load(tag, edge + (r * Vectors + v) * kWidth);
          if (v < Vectors - 1 || first + r < whole_rows) {
            hn::StoreU(sum, tag, result + r * stride + v * kWidth);
          } else {
            hn::StoreN(sum, tag, result + r * stride + v * kWidth, kWidth - excess);
          }
        }
      }
    }
  }
}

template <class T>
void MultiplyByMatrices(const Run<T>& run) {
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));
  for (int64_t k = 0; k == 0 || k < run.depth; k += kPanelDepth) {
    for (int64_t column = RoundUp(run.columns, 2 * kWidth) - 2 * kWidth; column >= 0; column -= 2 * kWidth) {
      (run.columns - column > kWidth ? MultiplyStrip<T, 2> : MultiplyStrip<T, 1>)(run, column, k);
    }
  }
}

// An item is a block of one product's rows and columns. Where it is all of them, neighbouring items make one run.
template <class T>
void MultiplyAs(const ProductBatch& batch, const void* left, const MatrixView& right, void* result,
                const Epilogue& epilogue, ThreadPool& pool) {
  constexpr int64_t kVectorRows = 8, kFewestRows = 96, kRunElements = 1 << 14;
  const bool by_vector = MultipliesByVector(right);
  const int64_t depth = right.depth, columns = right.columns;
  const int64_t column_blocks = CeilDiv(columns, kTaskColumns), block_columns = std::min(columns, kTaskColumns);
  // A block's part of the left operand stays in the second-level cache while the panels pass.
  const int64_t matrix_rows = RoundUp(std::max(kFewestRows, kRunElements / (depth + columns) / 2), kTileRows * 2);
  const int64_t block_rows = std::min(batch.rows, by_vector ? kVectorRows : matrix_rows);
  const int64_t row_blocks = CeilDiv(batch.rows, block_rows), blocks = row_blocks * column_blocks;
  // Each strip passes over the whole run, which should stay in the cache meanwhile.
  const int64_t longest_run =
      by_vector ? INT64_MAX : CeilDiv(kRunElements, block_rows * columns + depth * (block_rows + block_columns));
  const int64_t cost = block_rows * (depth + 1) * (by_vector ? 8 : RoundUp(block_columns, kLanes)) * sizeof(T) / 2;

  pool.ForRanges(batch.count * blocks, cost, [&](int64_t item, int64_t end, int /*worker*/) HWY_ATTR {
    while (item < end) {
      const int64_t index = item / blocks, block = item % blocks;
      // Rows vary fastest, so that the short last block of rows does not fall to one thread every time.
      const int64_t row = block % row_blocks * block_rows, column = block / row_blocks * kTaskColumns;
      const int64_t count = blocks == 1 ? std::min({end - item, batch.RunLength(index), longest_run}) : 1;
      const int64_t spanned = by_vector ? std::min(end - item, blocks - block) : 1;
      const int64_t offset = batch.ResultOffset(index) + row * columns + column;
      Run<T> run = {.count = count,
                    .rows = std::min(spanned * block_rows, batch.rows - row),
                    .depth = depth,
                    .columns = std::min(kTaskColumns, columns - column),
                    .left = static_cast<const T*>(left) + batch.LeftOffset(index) + row * depth,
                    .left_step = batch.left_step(),
                    .right = static_cast<const T*>(right.data) + batch.RightOffset(index) + column,
                    .right_step = batch.right_step(),
                    .right_stride = right.stride,
                    .transposed = right.transposed,
                    .result = static_cast<T*>(result) + offset,
                    .result_stride = columns,
                    .scale = static_cast<T>(epilogue.scale)};
      if constexpr (std::is_same_v<T, float>) run.bias = epilogue.bias;
      by_vector ? MultiplyByVectors(run) : MultiplyByMatrices(run);
      if constexpr (std::is_same_v<T, float>) FinishRow(epilogue, offset, run.result, count * run.rows * columns);
      item += count * spanned;
    }
  });
}

bool IsSmall(const ProductBatch& batch) {
  constexpr int64_t kMostDepth = 64, kTinyElements = 256;
  static_assert(kMostDepth <= kPanelDepth, "the epilogue follows a single panel");
  const int64_t depth = batch.right.depth, columns = batch.right.columns;
  if (depth > kMostDepth || columns > kTaskColumns) return false;
  // Only the table has tiles of fewer rows.
  if (depth * columns > kTinyElements && batch.rows < 4) return false;
  return batch.count > 1 || (columns < kTileColumns && columns % kLanes != 0);
}

void MultiplyAnyType(const ProductBatch& batch, const void* left, const MatrixView& right, void* result,
                     const Epilogue& epilogue, ThreadPool& pool) {
  // Signed integers have the same bits as unsigned ones, whose overflow is defined.
  const auto multiply = right.dtype == kFloat32         ? MultiplyAs<float>
                        : right.dtype == kFloat64       ? MultiplyAs<double>
                        : ElementSize(right.dtype) == 8 ? MultiplyAs<uint64_t>
                                                        : MultiplyAs<uint32_t>;
  multiply(batch, left, right, result, epilogue, pool);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(IsSmall);
HWY_EXPORT(MultiplyAnyType);

bool MultipliesByVector(const MatrixView& right) {
  constexpr int64_t kShortestVector = 8;
  return right.columns == 1 && right.depth >= kShortestVector;
}

bool IsPlain(const ProductBatch& batch) {
  return MultipliesByVector(batch.right) || HWY_DYNAMIC_DISPATCH(IsSmall)(batch);
}

void MultiplyPlain(const ProductBatch& batch, const void* left, const MatrixView& right, void* result,
                   const Epilogue& epilogue, ThreadPool& pool) {
  HWY_DYNAMIC_DISPATCH(MultiplyAnyType)(batch, left, right, result, epilogue, pool);
}

}  // namespace frit::cpu
#endif
