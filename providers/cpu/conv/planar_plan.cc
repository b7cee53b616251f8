#include "providers/cpu/conv/planar_plan.h"

#include <algorithm>
#include <numeric>

#include "providers/cpu/conv/planar.h"

namespace frit::cpu {
namespace {

// The copies of a chunk, which each filter reads again. Most of the first-level cache.
constexpr int64_t kChunkFloats = 7 << 10;
// With fewer, the copies are read so seldom that they may be twice as large, and the sums short.
constexpr int64_t kManyFilters = 16;
// The sums that wait for the next chunk. Half of the second-level cache.
constexpr int64_t kSumFloats = 64 << 10;
// Rows this long are a stream to the processor, and leave room for a few of them.
constexpr int64_t kLongRow = 512;

void CutPieces(std::array<PlanarAxis, kConvAxes>& axes, int64_t positions, int threads) {
  auto& [depth, height, width] = axes;
  depth.pieces = depth.positions;
  width.pieces = CeilDiv(width.positions, height.positions > 1 ? std::min(positions, kLongRow) : positions);
  if (height.positions == 1 && width.pieces > threads) width.pieces = RoundUp(width.pieces, threads);
  height.pieces = CeilDiv(height.positions, std::max<int64_t>(positions / width.piece(), 1));
  depth.GroupTaps(0);
  height.GroupTaps(height.piece());
  width.GroupTaps(width.piece());
  // The halo between two rows is computed in vain. A sheet for each tap has none.
  if (height.piece() > 1 && width.kernel <= 7 && 2 * width.halo > width.piece()) width.GroupTaps(0);
}

std::vector<PlanarTerm> TermsOf(const PlanarPlan& plan, int64_t phase) {
  std::vector<PlanarTerm> terms;
  const auto& [depth, height, width] = plan.axes;
  const int64_t row_phase = phase / std::ssize(width.phases);
  for (int64_t channel = 0; channel < plan.chunk; ++channel) {
    for (const PlanarAxis::Tap& z : depth.phases[row_phase / std::ssize(height.phases)]) {
      for (const PlanarAxis::Tap& y : height.phases[row_phase % std::ssize(height.phases)]) {
        for (const PlanarAxis::Tap& x : width.phases[phase % std::ssize(width.phases)]) {
          const int64_t sheet = (z.sheet * std::ssize(height.sheets) + y.sheet) * std::ssize(width.sheets) + x.sheet;
          terms.push_back(
              {channel * plan.channel_size + sheet * plan.sheet_size + y.shift * width.extent() + x.shift,
               channel * plan.channel_stride + (z.index * height.kernel + y.index) * width.kernel + x.index});
        }
      }
    }
  }
  return terms;
}

}  // namespace

PlanarAxis::PlanarAxis(const WindowAxis& window, bool transposed)
    : input(window.input),
      output(window.output),
      kernel(window.kernel),
      positions(window.output),
      stride(transposed ? 1 : window.stride),
      phases(transposed ? window.stride : 1) {
  if (!transposed) {
    for (int64_t tap = 0; tap < kernel; ++tap) phases[0].push_back({tap, tap * window.dilation - window.pad_begin});
    return;
  }
  // Pixel i adds tap t to result i * step + t * dilation - pad_begin.
  const int64_t step = window.stride;
  origin = -((window.pad_begin % step + step) % step);
  positions = CeilDiv(output - origin, step);
  for (int64_t tap = 0; tap < kernel; ++tap) {
    const int64_t reach = tap * window.dilation;
    phases[reach % step].push_back({tap, (window.pad_begin + origin) / step - reach / step});
  }
}

void PlanarAxis::GroupTaps(int64_t widest_gap) {
  std::vector<Tap*> taps;
  for (std::vector<Tap>& phase : phases) {
    for (Tap& tap : phase) taps.push_back(&tap);
  }
  const auto residue = [&](int64_t offset) { return (offset % stride + stride) % stride; };
  std::ranges::sort(taps, {}, [&](const Tap* tap) { return std::pair(residue(tap->offset), tap->offset); });
  sheets.clear();
  halo = 0;
  for (Tap* tap : taps) {
    if (sheets.empty() || residue(tap->offset) != residue(sheets.back().offset) ||
        (tap->offset - sheets.back().offset) / stride - sheets.back().halo > widest_gap) {
      sheets.push_back({tap->offset, 0});
    }
    tap->sheet = std::ssize(sheets) - 1;
    tap->shift = sheets.back().halo = (tap->offset - sheets.back().offset) / stride;
    halo = std::max(halo, tap->shift);
  }
}

PlanarPlan::PlanarPlan(const PrepareContext& context, int64_t tile) {
  const bool transposed = context.node().is("ConvTranspose");
  const Shape& x = context.input(0).shape;
  const Shape& w = context.input(1).shape;
  const Shape& y = context.output(0).shape;
  batch = x[0];
  groups = context.attributes().GetInt("group");
  channels = x[1] / groups;
  filters = y[1] / groups;
  const int64_t taps = ElementCount(Spatial(w));
  filter_stride = transposed ? taps : channels * taps;
  channel_stride = transposed ? filters * taps : taps;
  Window window =
      (transposed ? ResolveTransposedWindow : ResolveWindow)(context.attributes(), Spatial(x), Spatial(w), Spatial(y));
  window.insert(window.begin(), kConvAxes - window.size(), WindowAxis());
  int64_t phases = 1;
  for (size_t axis = 0; axis < kConvAxes; ++axis) {
    axes[axis] = PlanarAxis(window[axis], transposed);
    phases *= std::ssize(axes[axis].phases);
  }
  const auto& [depth, height, width] = axes;
  const auto sheets = [&] {
    return std::ssize(axes[0].sheets) * std::ssize(axes[1].sheets) * std::ssize(axes[2].sheets);
  };

  // Pieces shrink until a few channels fit the cache, and the threads have several each. No sum depends on that.
  filter_shares = 1;
  const int64_t plenty = context.threads() > 1 ? 4 * context.threads() : 1;
  const int64_t least_chunk = std::min<int64_t>(channels, filters >= kManyFilters ? CeilDiv(32 * phases, taps) : 6);
  // Three times a power of two is whole tiles of every height.
  for (int64_t positions = 6 << 10;; positions /= 2) {
    CutPieces(axes, positions, context.threads());
    const int64_t piece = height.piece() * width.piece();
    const bool fits = piece * sheets() * least_chunk <= kChunkFloats && piece * phases <= kSumFloats / 4;
    if (positions <= 3 * tile || (fits && (tasks() >= plenty || positions <= 8 * tile))) break;
  }
  // Whole vectors are read and written past the end of each.
  sheet_size = RoundUp(height.extent() * width.extent() + tile / 8, kAlignment / sizeof(float));
  channel_size = sheets() * sheet_size;
  sums_size = RoundUp(height.piece() * width.extent() + tile, kAlignment / sizeof(float));
  chunk =
      CeilDiv(channels,
              CeilDiv(channels, std::max<int64_t>((filters >= kManyFilters ? 1 : 2) * kChunkFloats / channel_size, 1)));

  const int64_t most_filters = chunk < channels ? std::max<int64_t>(kSumFloats / (phases * sums_size), 4) : filters;
  filter_shares = std::max(CeilDiv(filters, most_filters), std::min(CeilDiv(plenty, tasks()), CeilDiv(filters, 16)));
  for (int64_t phase = 0; phase < phases; ++phase) terms.push_back(TermsOf(*this, phase));
  task_cost = CeilDiv(filters, filter_shares) * sums_size * (channels * taps + 8 * phases);
}

bool HasFewPhases(const Node& convolution) {
  constexpr double kMostPhases = 4096;
  const Shape strides = IntsOr(convolution.attributes, "strides", 0, 1);
  return convolution.is("Conv") ||
         std::accumulate(strides.begin(), strides.end(), 1.0, std::multiplies()) <= kMostPhases;
}

bool HasPlanarKernel(const PrepareContext& context) {
  return context.input(0).count() > 0 && context.input(1).count() > 0 && context.input(0).rank() <= kConvAxes + 2 &&
         HasFewPhases(context.node());
}

}  // namespace frit::cpu
