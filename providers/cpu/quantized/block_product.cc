// frit.BlockQuantizedLinear. A few rows meet weights that are dequantised in registers. For more, each stretch of a
// panel is dequantised once, into the cache, and the float32 tiles do the rest. Four-bit weights meet int8
// activations instead, where the model allows that.

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/microkernels/table.h"
#include "providers/cpu/quantized/block_panel.h"
#include "providers/cpu/quantized/byte_rows.h"
#include "src/provider/weight_store.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/block_product.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "hwy/cache_control.h"
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

using WordTag = hn::RebindToSigned<FloatTag>;
using Words = hn::Vec<WordTag>;

int64_t BlockPanelColumns() { return kTileColumns; }

HWY_INLINE Floats ZeroPoints(const BlockPanel& panel, int64_t index) {
  return panel.zero_points != nullptr ? hn::LoadU(kFloats, panel.zero_points + index)
                                      : Splat(static_cast<float>(panel.format.default_zero_point()));
}

// Each level is masked where it lies in its half of a word. The row has been divided by that place's value.
template <int kBits>
void MultiplyRowAtWidth(const BlockPanel& panel, const float* row, const float* block_sums, float* result) {
  constexpr int kPerHalf = 16 / kBits;
  const WordTag tag;
  const int32_t* words = panel.words;
  Floats totals[kTileVectors];
  for (Floats& total : totals) total = Splat(0);
  for (int64_t block = 0; block < panel.blocks; ++block) {
    Floats sums[2][kTileVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      sums[0][v] = hn::Mul(ZeroPoints(panel, block * kTileColumns + v * kLanes), Splat(-block_sums[block]));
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
      const Floats scales = hn::LoadU(kFloats, panel.scales + block * kTileColumns + v * kLanes);
      totals[v] = hn::MulAdd(hn::Add(sums[0][v], sums[1][v]), scales, totals[v]);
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
  const int32_t* source = panel.words + first / per_word * kTileColumns;
  const int block_shift = std::countr_zero<uint64_t>(panel.format.block_size);
  for (int64_t k = 0; k < depth; k += per_word, source += kTileColumns) {
    for (int64_t column = 0; column < kTileColumns; column += kLanes) {
      const int64_t index = ((first + k) >> block_shift) * kTileColumns + column;
      const Floats scales = hn::LoadU(kFloats, panel.scales + index);
      const Floats zero_points = ZeroPoints(panel, index);
      Words words = hn::LoadU(tag, source + column);
      for (int64_t i = 0; i < per_word; ++i, words = hn::ShiftRightSame(words, bits)) {
        const Floats centred = hn::Sub(hn::ConvertTo(kFloats, hn::And(words, mask)), zero_points);
        hn::StoreU(hn::Mul(centred, scales), kFloats, target + (k + i) * kTileColumns + column);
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

HWY_EXPORT(BlockPanelColumns);
HWY_EXPORT(MultiplyBlockRow);
HWY_EXPORT(MultiplyBlockRows);

constexpr int64_t kFewRows = 3;
constexpr int64_t kTaskRows = 192;

// Turns [columns, count] of four-byte elements into [panels, count, width], padded with zeros.
StatusOr<Tensor> PackColumns(const Tensor& source, int64_t width) {
  constexpr int64_t kBytes = 4;
  const int64_t columns = source.shape()[0];
  const int64_t count = ElementCount(Span<const int64_t>(source.shape()).subspan(1)) *
                        static_cast<int64_t>(ElementSize(source.dtype())) / kBytes;
  FRIT_ASSIGN(Tensor packed, Tensor::Allocate(kInt32, {CeilDiv(columns, width), count, width}));
  std::fill_n(packed.mutable_data<int32_t>(), packed.count(), 0);
  // An empty tensor may have any number of columns.
  for (int64_t column = 0; count > 0 && column < columns; ++column) {
    int32_t* target = packed.mutable_data<int32_t>() + column / width * count * width + column % width;
    const std::byte* elements = source.data<std::byte>() + column * count * kBytes;
    for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * width, elements + i * kBytes, kBytes);
  }
  return packed;
}

class BlockKernel final : public Kernel {
 public:
  static bool Accepts(const Node& node) {
    return std::ranges::all_of(std::array{kLevels, kBlockScales, kBlockZeroPoints}, [&](size_t input) {
      return node.input(input) == nullptr || node.input(input)->constant() != nullptr;
    });
  }

  static StatusOr<std::unique_ptr<Kernel>> Create(const Node& node, WeightStore& weights) {
    auto kernel = std::make_unique<BlockKernel>();
    FRIT_ASSIGN(kernel->format_, BlockFormat::Read(node.attributes));
    kernel->depth_ = node.attributes.GetInt("depth");
    kernel->takes_bytes_ = node.attributes.GetBool("int8_activations") && kernel->format_.bits == 4;
    kernel->width_ = HWY_DYNAMIC_DISPATCH(BlockPanelColumns)();
    for (const size_t input : {kLevels, kBlockScales, kBlockZeroPoints}) {
      if (node.input(input) == nullptr) continue;
      const Tensor& tensor = *node.input(input)->constant();
      // In a body, a node of the wrong shape is an error only if it runs.
      if (tensor.rank() < 2) continue;
      FRIT_ASSIGN(kernel->packed_[input], weights.Pack({&tensor}, StrCat("words in panels of ", kernel->width_),
                                                       [&] { return PackColumns(tensor, kernel->width_); }));
      kernel->packed_bytes_ += kernel->packed_[input].bytes();
    }
    return kernel;
  }

  bool HasPacked(size_t input) const override { return input < packed_.size() && packed_[input].defined(); }
  size_t packed_bytes() const override { return packed_bytes_; }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const int64_t columns = context.output(0).shape.back();
    const int64_t rows = context.output(0).count() / columns;
    if (takes_bytes_) return PrepareByteRows(context, rows, columns);
    return rows <= kFewRows ? PrepareFewRows(context, rows, columns) : PrepareManyRows(context, rows, columns);
  }

 private:
  BlockPanel Panel(int64_t index) const {
    const auto part = [&](size_t input) -> const void* {
      const Tensor& tensor = packed_[input];
      return tensor.defined() ? tensor.data<int32_t>() + index * tensor.shape()[1] * width_ : nullptr;
    };
    return {format_, format_.blocks(depth_), static_cast<const int32_t*>(part(kLevels)),
            static_cast<const float*>(part(kBlockScales)), static_cast<const float*>(part(kBlockZeroPoints))};
  }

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
        multiply(Panel(panel), row, std::min(task_rows, rows - row), Result(run, row, panel, columns), worker);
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

  Step PrepareByteRows(PrepareContext& context, int64_t rows, int64_t columns) const {
    const int64_t row_groups = format_.blocks(depth_) * format_.block_size / ByteGroup::Size(format_);
    const size_t scratch = context.ReserveScratch(rows * row_groups * sizeof(ByteGroup));
    return [=, this, multiply = CurrentMicrokernels().int4->multiply](const RunContext& run) {
      auto* groups = run.scratch<ByteGroup>(scratch);
      run.pool().ForRanges(rows, 16 * depth_, [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t row = begin; row < end; ++row) {
          QuantizeRow(run.input<float>(kActivations) + row * depth_, depth_, format_, groups + row * row_groups);
        }
      });
      ForEachTask(run, rows, columns, [&](auto panel, int64_t row, int64_t count, auto result, int /*worker*/) {
        multiply(panel, groups + row * row_groups, count, result);
      });
      return OkStatus();
    };
  }

  BlockFormat format_{};
  int64_t depth_ = 0;
  bool takes_bytes_ = false;
  int64_t width_ = 0;                                // Of a panel.
  std::array<Tensor, kBlockZeroPoints + 1> packed_;  // By input.
  size_t packed_bytes_ = 0;
};

}  // namespace

void AddBlockQuantizedProduct(KernelTable& table) {
  table.AddFactory("frit.BlockQuantizedLinear", kFloat32, BlockKernel::Create).accepts = BlockKernel::Accepts;
}

}  // namespace frit::cpu
#endif
