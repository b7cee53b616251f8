#include "providers/cpu/conv/depthwise_plan.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "providers/cpu/conv/cycles.h"

namespace frit::cpu {
namespace {

// A step has about this many results: enough for the tiles of a product, and few enough that one panel of them and of
// their pixels stays in the first-level cache.
constexpr int64_t kStepPixels = 112;
// A band that reads no more pixels is a single step.
constexpr int64_t kSmallBand = 256;
constexpr int64_t kWidestStrip = 128, kNarrowestStrip = 32;

// Rows run along the last axis that has any length.
void DropTrailingUnits(DepthwisePlan& plan) {
  for (size_t turn = 1; turn < kConvAxes; ++turn) {
    const WindowAxis& last = plan.window.back();
    if (last.input != 1 || last.kernel != 1 || last.pad_begin != 0 || plan.placement.back().extent != 1) return;
    std::rotate(plan.window.begin(), plan.window.end() - 1, plan.window.end());
    std::rotate(plan.placement.begin(), plan.placement.end() - 1, plan.placement.end());
  }
}

void CutStrips(DepthwisePlan& plan, int64_t expansion_depth) {
  const auto& [depth, height, width] = plan.window;
  const int64_t stride = std::min<int64_t>(width.stride, 2);
  // The rows under a window should stay in the cache with all their channels.
  const int64_t column = std::max<int64_t>(height.kernel + 1, 1) * stride * plan.channels;
  const int64_t in_cache = std::clamp(cycles::kResident / column, kNarrowestStrip, kWidestStrip / stride);
  // But the columns that two strips share are expanded twice, which should add few products to each pixel.
  constexpr int64_t kMostRepeated = 6;
  const int64_t repeated = (std::min(width.reach(), kWidestStrip) - stride) * expansion_depth / stride;
  const int64_t widest = std::clamp(repeated / kMostRepeated, in_cache, 2 * kWidestStrip);
  plan.strip_width = RoundUp(CeilDiv(width.output, CeilDiv(width.output, widest)), kDepthwisePixels);
  plan.strips = CeilDiv(width.output, plan.strip_width);
}

void ChooseKernel(DepthwisePlan& plan) {
  const WindowAxis& width = plan.window[2];
  if (width.stride > 2 || width.dilation > plan.strip_width) {
    plan.kernel = FindDepthwiseRowKernel(1, 1);
    plan.column_planes = width.kernel;
    plan.column_step = width.stride;
    plan.ring_width = plan.strip_width;
    return;
  }
  if (width.dilation == 1 && FindDepthwiseRowKernel(width.kernel, width.stride) != nullptr) {
    plan.line_taps = width.kernel;
  }
  plan.kernel = FindDepthwiseRowKernel(plan.line_taps, width.stride);
  plan.ring_width = (plan.strip_width - 1) * width.stride + std::max<int64_t>(width.reach(), 1);
}

int64_t RowsUnder(const WindowAxis& height, int64_t rows) {
  return std::max<int64_t>(std::min((rows - 1) * height.stride + height.reach(), height.input), 1);
}

void CutBands(DepthwisePlan& plan, int64_t bands) {
  const WindowAxis& height = plan.window[1];
  const int64_t rows = CeilDiv(height.output, bands);
  const int64_t columns = std::min(plan.strip_width, plan.window[2].output);
  const bool is_small = RowsUnder(height, rows) * columns * std::min<int64_t>(plan.window[2].stride, 2) <= kSmallBand;
  plan.bands = bands;
  plan.step_rows = is_small ? rows : CeilDiv(rows, CeilDiv(rows, CeilDiv(kStepPixels, columns)));
  plan.ring_rows = RowsUnder(height, plan.step_rows);
}

// Bands repeat the expansion of the rows that they share, and each reads all weights. Groups each read all pixels.
double Cycles(const DepthwisePlan& plan, const DepthwiseNeighbours& neighbours, int64_t lanes, int threads) {
  const auto& [depth, height, width] = plan.window;
  const int64_t rows = CeilDiv(height.output, plan.bands);
  const double columns = std::min(plan.strip_width, width.output);
  const double results = rows * columns;
  const double pixels = RowsUnder(height, rows) * columns * std::min<int64_t>(width.stride, 2) * depth.kernel;
  const double channels = std::min(CeilDiv(plan.panels, plan.groups) * plan.panel, RoundUp(plan.channels, lanes));
  const double expansion = neighbours.expansion_depth;
  const double taps = plan.taps();
  // Loading, activating and storing a vector take about as long as this many products.
  constexpr double kHandling = 6;
  double task = cycles::OfProducts(channels * (pixels * (expansion + kHandling) + results * (taps + kHandling)), lanes);
  // A thread's tasks are consecutive, so it fetches a small band once for all its groups.
  const bool band_stays = pixels * expansion <= cycles::kResident;
  const double sharers = band_stays ? std::min(plan.groups, CeilDiv(plan.tasks(), threads)) : 1;
  task += cycles::kFetch * (expansion * (pixels / sharers + channels) + taps * channels);
  // The processor's prefetching runs on into the channels of other groups.
  if (plan.groups > 1) task += cycles::kFetch * (expansion > 0 ? 16 * results : 64 * (pixels + results));
  // Rings that outgrow the cache are written out and read again.
  const double band = plan.runs_tail ? plan.step_rows * columns * channels : 0;
  if (plan.rings() * plan.ring_size() + band > 1.5 * cycles::kResident) {
    task += 2 * cycles::kFetch * channels * (pixels + results);
  }

  const double tail = neighbours.tail_weights;
  if (plan.runs_tail) {
    const double readings = tail > cycles::kResident ? CeilDiv(rows, plan.step_rows) : 1;
    task += cycles::OfProducts(results * tail, lanes) + cycles::kFetch * tail * readings;
  }
  const double loop = cycles::OfLoop(plan.tasks(), task, threads);
  if (plan.runs_tail || tail == 0) return loop;
  const double all = static_cast<double>(plan.items) * height.output * width.output;
  const double later = cycles::OfProducts(all * tail, lanes) + cycles::kFetch * (tail + 2 * all * plan.channels);
  return loop + cycles::OfLoop(4 * threads, later / (4 * threads), threads);
}

}  // namespace

DepthwisePlan::DepthwisePlan(const ConvProblem& problem, const DepthwiseNeighbours& neighbours,
                             const PixelKernels& kernels, int threads)
    : window(problem.window),
      placement(problem.placement),
      channels(problem.groups),
      panel(kernels.panel),
      panels(CeilDiv(channels, panel)),
      items(problem.batch) {
  DropTrailingUnits(*this);
  items *= window[0].output;
  CutStrips(*this, neighbours.expansion_depth);
  ChooseKernel(*this);

  DepthwisePlan trial = *this;
  double fewest = std::numeric_limits<double>::infinity();
  const auto consider = [&](int64_t trial_groups, bool trial_runs_tail) {
    trial.groups = trial_groups;
    trial.runs_tail = trial_runs_tail;
    if (const double time = Cycles(trial, neighbours, kernels.lanes, threads); time < fewest) {
      fewest = time;
      *this = trial;
    }
  };
  for (int64_t part = 1; part <= std::min(trial.panels, cycles::kMostTurns * (threads + 1)); ++part) {
    for (int64_t turns = 1, tried = 0; turns <= cycles::kMostTurns; ++turns) {
      // As many bands as fill so many turns.
      const int64_t count = std::clamp<int64_t>(turns * threads / (items * strips * part), 1, window[1].output);
      if (std::exchange(tried, count) == count) continue;
      CutBands(trial, count);
      if (part == 1 && neighbours.tail_weights > 0) consider(1, true);
      consider(part, false);
    }
  }
}

}  // namespace frit::cpu
