// frit.BlockQuantizedLinear. A few rows meet weights that are dequantised in registers. For more, each stretch of a
// panel is dequantised once, into the cache, and the float32 tiles do the rest. Four-bit weights meet int8
// activations instead, where the model allows that: see int4_product.cc.

#include <algorithm>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/quantized/block_matrix.h"
#include "providers/cpu/quantized/block_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/block_product.cc"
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
void Dequantize(const BlockPanel& panel, int64_t first, int64_t depth, float* target) {
  const WordTag tag;
  const int bits = static_cast<int>(panel.format.bits);
  const int64_t per_word = 32 / bits;
  const Words mask = hn::Set(tag, (1 << bits) - 1);
  const int64_t block_size = panel.format.block_size;
  for (int64_t k = 0, end = 0; k < depth; k = end) {
    const int64_t block = (first + k) / block_size, start = (first + k) % block_size;
    end = std::min(depth, k + block_size - start);
    for (int64_t column = 0; column < kTileColumns; column += kLanes) {
      const Floats scales = LoadScales(panel, block, column), zero_points = LoadZeroPoints(panel, block, column);
      const int32_t* source = panel.words(block) + start / per_word * kTileColumns + column;
      for (int64_t row = k; row < end; row += per_word, source += kTileColumns) {
        Words words = hn::LoadU(tag, source);
        for (int64_t i = 0; i < per_word; ++i, words = hn::ShiftRightSame(words, bits)) {
          const Floats centred = hn::Sub(hn::ConvertTo(kFloats, hn::And(words, mask)), zero_points);
          hn::StoreU(hn::Mul(centred, scales), kFloats, target + (row + i) * kTileColumns + column);
        }
      }
    }
  }
}

void MultiplyBlockRows(const BlockPanel& panel, const float* x, int64_t rows, int64_t depth, const BlockResult& result,
                       float* scratch) {
  for (int64_t first = 0; first < depth; first += kDequantizedDepth) {
    const int64_t stretch = std::min(kDequantizedDepth, depth - first);
    Dequantize(panel, first, stretch, scratch);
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

using ops::BlockFormat;
using enum ops::BlockQuantizedInput;

HWY_EXPORT(MultiplyBlockRow);
HWY_EXPORT(MultiplyBlockRows);

constexpr int64_t kFewRows = 3;
constexpr int64_t kTaskRows = 192;

class BlockKernel final : public Kernel {
 public:
  static bool Accepts(const Node& node) {
    return std::ranges::all_of(std::array{kLevels, kBlockScales, kBlockZeroPoints}, [&](size_t input) {
      return node.input(input) == nullptr || node.input(input)->constant() != nullptr;
    });
  }

  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& weights) {
    if (TakesInt8Activations(node)) return CreateInt4Product(node, weights);
    auto kernel = std::make_unique<BlockKernel>();
    FRIT_ASSIGN(kernel->format_, BlockFormat::Read(node.attributes));
    FRIT_ASSIGN(kernel->matrix_, BlockMatrix::Pack(node, kLevels, weights));
    kernel->depth_ = node.attributes.GetInt("depth");
    kernel->width_ = kernel->matrix_.width();
    return kernel;
  }

  bool HasPacked(size_t input) const override { return matrix_.defined() && IsBlockWeight(input); }
  size_t packed_bytes() const override { return matrix_.bytes(); }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const int64_t columns = context.output(0).shape.back();
    const int64_t rows = context.output(0).count() / columns;
    return rows <= kFewRows ? PrepareFewRows(context, rows, columns) : PrepareManyRows(context, rows, columns);
  }

 private:
  BlockResult Result(const RunContext& run, int64_t row, int64_t panel, int64_t columns) const {
    const int64_t column = panel * width_;
    const auto* bias = run.input<float>(kColumnBias);
    return {run.output<float>(0) + row * columns + column, columns, std::min(width_, columns - column),
            bias != nullptr ? bias + column : nullptr};
  }

  // Pads a row to whole blocks, divides each element by the place value of its level, and adds up each block.
  void SpreadRow(const float* x, float* spread, float* block_sums) const {
    constexpr int64_t kPeriod = 8;
    std::array<float, kPeriod> factors{};
    for (int64_t i = 0; i < kPeriod; ++i) factors[i] = 1 / static_cast<float>(1 << (i * format_.bits % 16));
    const int64_t blocks = format_.blocks(depth_);
    std::fill(std::copy_n(x, depth_, spread), spread + blocks * format_.block_size, 0);
    for (int64_t block = 0; block < blocks; ++block) {
      std::array<float, kPeriod> sums{};
      for (const float* end = spread + format_.block_size; spread != end; spread += kPeriod) {
        for (int64_t i = 0; i < kPeriod; ++i) sums[i] += spread[i];
        for (int64_t i = 0; i < kPeriod; ++i) spread[i] *= factors[i];
      }
      block_sums[block] = std::accumulate(sums.begin(), sums.end(), 0.0F);
    }
  }

  Step PrepareFewRows(PrepareContext& context, int64_t rows, int64_t columns) const {
    const int64_t blocks = format_.blocks(depth_);
    const int64_t padded = blocks * format_.block_size;
    const size_t scratch = context.ReserveScratch(rows * (padded + blocks) * sizeof(float));
    return [=, this](const RunContext& run) {
      const auto spread = [&](int64_t row) { return run.scratch<float>(scratch) + row * (padded + blocks); };
      for (int64_t row = 0; row < rows; ++row) {
        SpreadRow(run.input<float>(kActivations) + row * depth_, spread(row), spread(row) + padded);
      }
      const auto multiply = HWY_DYNAMIC_POINTER(MultiplyBlockRow);
      ForEachTask(run, rows, columns, [&](auto panel, int64_t /*row*/, int64_t /*count*/, auto result, int /*worker*/) {
        for (int64_t row = 0; row < rows; ++row, result.values += columns) {
          multiply(panel, spread(row), spread(row) + padded, result);
        }
      });
      return OkStatus();
    };
  }

  // Calls `multiply(panel, row, rows, result, worker)` for each panel and each block of rows.
  template <class Multiply>
  void ForEachTask(const RunContext& run, int64_t rows, int64_t columns, const Multiply& multiply) const {
    const int64_t panels = CeilDiv(columns, width_);
    const int64_t task_rows = CeilDiv(rows, CeilDiv(rows, kTaskRows));
    const int64_t cost = 2 * (task_rows + 1) * depth_ * width_;
    run.pool().ForRanges(CeilDiv(rows, task_rows) * panels, cost, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t row = task / panels * task_rows;
        const int64_t panel = task % panels;
        multiply(matrix_.panel(panel), row, std::min(task_rows, rows - row), Result(run, row, panel, columns), worker);
      }
    });
  }

  Step PrepareManyRows(PrepareContext& context, int64_t rows, int64_t columns) const {
    const WorkerScratch<float> scratch(context, kDequantizedDepth * width_);
    return [=, this](const RunContext& run) {
      const auto multiply = HWY_DYNAMIC_POINTER(MultiplyBlockRows);
      ForEachTask(run, rows, columns, [&](auto panel, int64_t row, int64_t count, auto result, int worker) {
        multiply(panel, run.input<float>(kActivations) + row * depth_, count, depth_, result, scratch.Get(run, worker));
      });
      return OkStatus();
    };
  }

  BlockFormat format_{};
  int64_t depth_ = 0;
  int64_t width_ = 0;  // Of a panel.
  BlockMatrix matrix_;
};

}  // namespace

void AddBlockQuantizedProduct(KernelTable& table) {
  table.AddFactory("frit.BlockQuantizedLinear", kFloat32, BlockKernel::Create).accepts = BlockKernel::Accepts;
  table.AddFactory(Int4ProductsOp().name(), kFloat32, CreateInt4Product);
  table.AddFactory(BlockLookupOp().name(), kIndexTypes, CreateBlockLookup);
}

}  // namespace frit::cpu
#endif
