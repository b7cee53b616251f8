// Four-bit weights times int8 activations, for one weight or for several that meet the same activations.
//
// The rows are quantised once. Then one parallel loop runs over blocks of rows and the panels of all the weights. A
// task takes a few panels that lie far apart, and the next task their successors, so a thread reads a few long streams.

#include <algorithm>
#include <array>

#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/microkernels/table.h"
#include "providers/cpu/quantized/block_ops.h"
#include "providers/cpu/quantized/byte_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/int4_product.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/activate-inl.h"
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// `sums` is [rows, width], here and below. The result's lines are fetched while they are formed.
void StartSums(const BlockResult& result, int64_t rows, int64_t width, float* sums) {
  constexpr int64_t kLineFloats = 16;
  for (int64_t column = 0; column < result.columns; column += kLineFloats) {
    for (int64_t r = 0; r < rows; ++r) __builtin_prefetch(result.values + r * result.stride + column, 1, 2);
  }
  for (int64_t column = 0; column < width; column += kLanes) {
    const int64_t count = result.bias != nullptr ? std::clamp<int64_t>(result.columns - column, 0, kLanes) : 0;
    const Floats bias = count > 0 ? hn::LoadN(kFloats, result.bias + column, count) : Splat(0);
    for (int64_t r = 0; r < rows; ++r) hn::Store(bias, kFloats, sums + r * width + column);
  }
}

void GateSums(const Activation& gate, float* sums, const float* factors, int64_t count) {
  Activate(gate, sums, count);
  for (WholeVector at = {0}; at.index < count; at.index += kLanes) {
    at.Store(hn::Mul(at.Load(sums), at.Load(factors)), sums);
  }
}

void StoreSums(const float* sums, int64_t rows, int64_t width, const BlockResult& result) {
  for (int64_t r = 0; r < rows; ++r) {
    ForEachVector(result.columns, [source = sums + r * width, target = result.values + r * result.stride](auto at)
                                      HWY_ATTR { at.Store(at.Load(source), target); });
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(StartSums);
HWY_EXPORT(GateSums);
HWY_EXPORT(StoreSums);

// A task's sums, of this many rows of all its panels together, stay in the first-level cache.
constexpr int64_t kTaskSums = 128;
constexpr int64_t kMostRows = kTaskSums / 2;
constexpr int64_t kMostStreams = 4;

class Int4Kernel final : public Kernel {
 public:
  Status Pack(const Node& node, WeightStore& weights) {
    FRIT_ASSIGN(format_, ops::BlockFormat::Read(node.attributes));
    depth_ = node.attributes.GetInt("depth");
    if (node.attributes.Has("gate")) {
      gate_ = {static_cast<Activation::Kind>(node.attributes.GetInt("gate")), node.attributes.GetFloat("alpha")};
    }
    for (size_t levels = ops::kLevels; node.input(levels) != nullptr; levels += kInputsPerProduct) {
      FRIT_ASSIGN(matrices_.emplace_back(), BlockMatrix::Pack(node, levels, weights));
      packed_bytes_ += matrices_.back().bytes();
      if (!is_gated() || matrices_.size() == 1) panels_ += matrices_.back().panels();
    }
    return OkStatus();
  }

  bool HasPacked(size_t input) const override { return matrices_[0].defined() && IsBlockWeight(input); }
  size_t packed_bytes() const override { return packed_bytes_; }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const Schedule schedule = Plan(context.input(ops::kActivations).count() / depth_, context.threads());
    const size_t groups = context.ReserveScratch(schedule.rows * group_count() * sizeof(ByteGroup));
    const WorkerScratch<float> sums(context, kTaskSums * kernels_->panel_columns);
    return [=, this](const RunContext& run) {
      Quantize(run, schedule, run.scratch<ByteGroup>(groups));
      const auto multiply = [&](int64_t task, int worker) {
        RunTask(run, schedule, task, run.scratch<ByteGroup>(groups), sums.Get(run, worker));
      };
      if (schedule.is_parallel) {
        run.pool().ForEach(schedule.tasks(), multiply);
      } else {
        for (int64_t task = 0; task < schedule.tasks(); ++task) multiply(task, 0);
      }
      return OkStatus();
    };
  }

 private:
  // Task t of a block of rows takes the panels t, t + stream_panels, and so on, with their partners if they are gated.
  struct Schedule {
    int64_t blocks() const { return CeilDiv(rows, block_rows); }
    int64_t tasks() const { return blocks() * stream_panels; }
    int64_t RowsFrom(int64_t first_row) const { return std::min(block_rows, rows - first_row); }

    int64_t rows, block_rows, stream_panels;
    bool is_parallel;
  };

  bool is_gated() const { return gate_.kind != Activation::Kind::kNone; }
  int64_t group_count() const { return format_.blocks(depth_) * format_.block_size / ByteGroup::Size(format_); }

  Schedule Plan(int64_t rows, int threads) const {
    // Smaller products do not repay a parallel loop.
    constexpr double kMinParallelMultiplications = 1 << 16;
    const double results = static_cast<double>(rows) * static_cast<double>(panels_ * kernels_->panel_columns);
    Schedule schedule = {rows, RoundUp(CeilDiv(rows, CeilDiv(rows, kMostRows)), kernels_->tile_rows), panels_,
                         results * static_cast<double>(depth_) >= kMinParallelMultiplications};
    // As many streams as cost the busiest thread no more than a twentieth.
    const int64_t most = std::min(kMostStreams, kTaskSums / schedule.block_rows) / (is_gated() ? 2 : 1);
    const auto share = [&](int64_t streams) {
      return CeilDiv(schedule.blocks() * CeilDiv(panels_, streams), threads) * streams;
    };
    for (int64_t streams = 2; streams <= most; ++streams) {
      if (20 * share(streams) <= 21 * share(1)) schedule.stream_panels = CeilDiv(panels_, streams);
    }
    return schedule;
  }

  // The groups of each block of rows lie together.
  void Quantize(const RunContext& run, const Schedule& schedule, ByteGroup* groups) const {
    const int64_t count = group_count(), size = ByteGroup::Size(format_);
    const int64_t cost = 16 * size * schedule.RowsFrom(0);
    run.pool().ForRanges(schedule.blocks() * count, cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t block = begin / count; block * count < end; ++block) {
        const int64_t row = block * schedule.block_rows;
        const float* x = run.input<float>(ops::kActivations) + row * depth_;
        QuantizeGroups({x, schedule.RowsFrom(row), depth_, size, groups + row * count},
                       std::max<int64_t>(0, begin - block * count), std::min(count, end - block * count));
      }
    });
  }

  void RunTask(const RunContext& run, const Schedule& schedule, int64_t task, const ByteGroup* groups,
               float* sums) const {
    const int64_t row = task / schedule.stream_panels * schedule.block_rows, rows = schedule.RowsFrom(row);
    const int64_t width = kernels_->panel_columns, panel_sums = rows * width;
    std::array<BlockPanel, kMostStreams> panels;
    std::array<BlockResult, kMostStreams> results;
    size_t count = 0;
    const auto take = [&](size_t product, int64_t panel) {
      const int64_t columns = matrices_[product].columns(), column = panel * width;
      const auto* bias = run.input<float>(ops::kColumnBias + product * kInputsPerProduct);
      panels[count] = matrices_[product].panel(panel);
      results[count] = {run.output<float>(is_gated() ? 0 : product) + row * columns + column, columns,
                        std::min(width, columns - column), bias != nullptr ? bias + column : nullptr};
      HWY_DYNAMIC_DISPATCH(StartSums)(results[count], rows, width, sums + count * panel_sums);
      ++count;
    };
    const int64_t first = task % schedule.stream_panels;
    for (int64_t index = first; index < panels_; index += schedule.stream_panels) {
      size_t product = 0;
      int64_t panel = index;
      for (; panel >= matrices_[product].panels(); ++product) panel -= matrices_[product].panels();
      take(product, panel);
    }
    const size_t stored = count;
    for (int64_t index = first; is_gated() && index < panels_; index += schedule.stream_panels) take(1, index);
    kernels_->multiply({panels.data(), count}, groups + row * group_count(), rows, sums);
    if (is_gated()) HWY_DYNAMIC_DISPATCH(GateSums)(gate_, sums, sums + stored * panel_sums, stored * panel_sums);
    for (size_t i = 0; i < stored; ++i) HWY_DYNAMIC_DISPATCH(StoreSums)(sums + i * panel_sums, rows, width, results[i]);
  }

  const Int4Microkernels* kernels_ = CurrentMicrokernels().int4;
  ops::BlockFormat format_{};
  int64_t depth_ = 0;
  Activation gate_;
  std::vector<BlockMatrix> matrices_;
  int64_t panels_ = 0;  // Of all results.
  size_t packed_bytes_ = 0;
};

}  // namespace

StatusOr<std::unique_ptr<Kernel>> CreateInt4Product(const Node& node, WeightStore& weights) {
  auto kernel = std::make_unique<Int4Kernel>();
  FRIT_TRY(kernel->Pack(node, weights));
  return kernel;
}

}  // namespace frit::cpu
#endif
