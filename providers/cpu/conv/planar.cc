#include "providers/cpu/conv/planar.h"

#include <algorithm>
#include <array>
#include <utility>

#include "providers/cpu/conv/interval.h"
#include "providers/cpu/conv/planar_plan.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "src/base/part.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/conv/planar.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// A tile is up to four filters by as many vectors of positions as give twelve sums. One filter alone waits for its
// loads, so more than eight vectors would not help it.
constexpr int kTileFilters = 4;
constexpr int TileVectors(int filters) { return std::min(12 / filters, 8); }
constexpr int64_t kWidestTile = TileVectors(1) * kLanes;

// sums[f, p] = start + the sum over the terms of weights[f, term.weight] * pixels[term.pixel + p]
struct Accumulation {
  Span<const PlanarTerm> terms;
  const float* pixels;
  const float* weights;
  int64_t filter_stride;
  const float* bias;  // The start; null to go on from the sums.
  float* sums;
  int64_t sums_stride, positions;
  bool ends_exactly;  // The last tile overlaps its neighbour, rather than passing the end.
  // If set, results to fetch meanwhile, as many as there are sums.
  const float* ahead;
  int64_t ahead_stride;
};

template <int Filters>
void Accumulate(const Accumulation& given) {
  const Accumulation job = given;  // Which no store can change.
  constexpr int kVectors = TileVectors(Filters);
  constexpr int64_t kWidth = kVectors * kLanes;
  const float* weights[Filters];
#pragma GCC unroll 4
  for (int f = 0; f < Filters; ++f) weights[f] = job.weights + f * job.filter_stride;
  for (int64_t next = 0; next < job.positions; next += kWidth) {
    const int64_t first = job.ends_exactly ? std::min(next, job.positions - kWidth) : next;
    const float* pixels = job.pixels + first;
    Floats sums[Filters * kVectors];
#pragma GCC unroll 4
    for (int f = 0; f < Filters; ++f) {
      const float* row = job.sums + f * job.sums_stride + first;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v)
        sums[f * kVectors + v] = job.bias != nullptr ? Splat(job.bias[f]) : hn::LoadU(kFloats, row + v * kLanes);
    }
#pragma GCC unroll 4
    for (int f = 0; f < Filters; ++f) {
      if (job.ahead == nullptr) break;
      // An integer, because it may run past the end of the result.
      const uintptr_t row = reinterpret_cast<uintptr_t>(job.ahead) + (f * job.ahead_stride + first) * sizeof(float);
#pragma GCC unroll 8
      for (size_t byte = 0; byte < kWidth * sizeof(float); byte += kAlignment)
        __builtin_prefetch(reinterpret_cast<const void*>(row + byte));  // NOLINT(performance-no-int-to-ptr)
    }
    for (const PlanarTerm& term : job.terms) {
      // The shorter side of the tile is held in registers, and the longer one passes through the one that is left.
      constexpr bool kHoldsWeights = Filters <= kVectors;
      constexpr int kHeld = kHoldsWeights ? Filters : kVectors;
      constexpr int kPassing = kHoldsWeights ? kVectors : Filters;
      const auto weight = [&](int f) HWY_ATTR { return Splat(weights[f][term.weight]); };
      const auto pixel = [&](int v) HWY_ATTR { return hn::LoadU(kFloats, pixels + term.pixel + v * kLanes); };
      Floats held[kHeld];
#pragma GCC unroll 4
      for (int i = 0; i < kHeld; ++i) held[i] = kHoldsWeights ? weight(i) : pixel(i);
#pragma GCC unroll 8
      for (int j = 0; j < kPassing; ++j) {
        const Floats passing = kHoldsWeights ? pixel(j) : weight(j);
#pragma GCC unroll 4
        for (int i = 0; i < kHeld; ++i) {
          Floats& sum = sums[kHoldsWeights ? i * kVectors + j : j * kVectors + i];
          sum = hn::MulAdd(held[i], passing, sum);
        }
      }
    }
#pragma GCC unroll 4
    for (int f = 0; f < Filters; ++f) {
      float* row = job.sums + f * job.sums_stride + first;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[f * kVectors + v], kFloats, row + v * kLanes);
    }
  }
}

// Rows are too short for a call of memcpy. The last vector overlaps its neighbour.
HWY_INLINE void CopyRow(const float* source, int64_t stride, int64_t count, float* target) {
  int64_t done = 0;
  if (stride == 1 && count >= kLanes) {
    for (; done + kLanes < count; done += kLanes) hn::StoreU(hn::LoadU(kFloats, source + done), kFloats, target + done);
    return hn::StoreU(hn::LoadU(kFloats, source + count - kLanes), kFloats, target + count - kLanes);
  }
  if (stride == 2 && count > kLanes) {
    for (; done + kLanes < count; done += kLanes) {
      const float* pairs = source + 2 * done;
      hn::StoreU(hn::ConcatEven(kFloats, hn::LoadU(kFloats, pairs + kLanes), hn::LoadU(kFloats, pairs)), kFloats,
                 target + done);
    }
    // The float after the last one may not exist.
    const float* pairs = source + 2 * (count - kLanes) - 1;
    return hn::StoreU(hn::ConcatOdd(kFloats, hn::LoadU(kFloats, pairs + kLanes), hn::LoadU(kFloats, pairs)), kFloats,
                      target + count - kLanes);
  }
#pragma GCC unroll 4
  for (; done < count; ++done) target[done] = source[done * stride];
}

// May write up to a vector more.
HWY_INLINE void FillZeros(float* target, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::StoreU(Splat(0), kFloats, target + i);
    hwy::PreventElision(i);  // Keeps it from becoming a call of memset.
  }
}

class Planar {
 public:
  explicit Planar(PrepareContext& context)
      : plan_(context, kWidestTile),
        sheets_(context, plan_.chunk * plan_.channel_size + kWidestTile),
        sums_(context,
              plan_.sums_size * (Waits() ? std::ssize(plan_.terms) * CeilDiv(plan_.filters, plan_.filter_shares)
                                         : std::ssize(plan_.axes[2].phases) * kTileFilters)) {}

  void Run(const RunContext& run) const {
    run.pool().ForRanges(plan_.tasks(), plan_.task_cost, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        const Task task = TaskAt(index);
        for (int64_t channel = 0; channel < plan_.channels; channel += plan_.chunk) {
          const Interval channels = {channel, std::min(channel + plan_.chunk, plan_.channels)};
          CopySheets(run.input<float>(0), task, channels, sheets_.Get(run, worker));
          ComputeChunk(run, task, channels, sheets_.Get(run, worker), sums_.Get(run, worker));
        }
      }
    });
  }

 private:
  struct Task {
    Part filters, columns, rows;
    int64_t z;
    int64_t image;  // Counts the groups of all items.
  };

  // Whether sums wait for further chunks.
  bool Waits() const { return plan_.chunk < plan_.channels; }

  Task TaskAt(int64_t index) const {
    const auto& [depth, height, width] = plan_.axes;
    const auto next = [&](int64_t count) { return std::exchange(index, index / count) % count; };
    return {Part(plan_.filters, plan_.filter_shares, next(plan_.filter_shares)),
            Part(width.positions, width.pieces, next(width.pieces)),
            Part(height.positions, height.pieces, next(height.pieces)), next(depth.pieces), index};
  }

  void CopySheets(const float* images, const Task& task, const Interval& channels, float* sheets) const {
    const auto& [depth, height, width] = plan_.axes;
    const int64_t plane = depth.input * height.input * width.input;
    const int64_t pitch = width.extent();
    const float* image = images + (task.image * plan_.channels + channels.first) * plane;
    for (const PlanarAxis::Sheet& layer : depth.sheets) {
      const int64_t z = task.z * depth.stride + layer.offset;
      for (const PlanarAxis::Sheet& down : height.sheets) {
        const int64_t top = task.rows.first * height.stride + down.offset;
        const int64_t row_count = task.rows.size + down.halo;
        const Interval rows = Inside(top, height.stride, z >= 0 && z < depth.input ? row_count : 0, height.input);
        for (const PlanarAxis::Sheet& across : width.sheets) {
          const int64_t left = task.columns.first * width.stride + across.offset;
          const Interval columns = Inside(left, width.stride, task.columns.size + across.halo, width.input);
          const int64_t end_row = columns.size() > 0 ? rows.end : rows.first;
          for (int64_t channel = 0; channel < channels.size(); ++channel) {
            float* sheet = sheets + channel * plan_.channel_size;
            int64_t filled = 0;
            for (int64_t row = rows.first; row < end_row; ++row) {
              const int64_t start = row * pitch + columns.first;
              const int64_t source = (z * height.input + top + row * height.stride) * width.input + left;
              FillZeros(sheet + filled, start - filled);
              CopyRow(image + (channel * plane + source + columns.first * width.stride), width.stride, columns.size(),
                      sheet + start);
              filled = start + columns.size();
            }
            FillZeros(sheet + filled, row_count * pitch - filled);
          }
          sheets += plan_.sheet_size;
        }
      }
    }
  }

  void ComputeChunk(const RunContext& run, const Task& task, const Interval& channels, const float* sheets,
                    float* sums) const {
    static constexpr std::array kAccumulators = {Accumulate<1>, Accumulate<2>, Accumulate<3>, Accumulate<4>};
    static constexpr float kNoBias[kTileFilters] = {};
    const auto& [depth, height, width] = plan_.axes;
    const int64_t across = std::ssize(width.phases);
    const int64_t down = std::ssize(height.phases);
    const int64_t plane = depth.output * height.output * width.output;
    const int64_t group = task.image % plan_.groups;
    const float* weights = run.input<float>(1) + channels.first * plan_.channel_stride +
                           group * plan_.filters * plan_.channels * depth.kernel * height.kernel * width.kernel;
    const float* end = run.output<float>(0) + plan_.batch * plan_.groups * plan_.filters * plane;
    Accumulation job = {.pixels = sheets,
                        .filter_stride = plan_.filter_stride,
                        .positions = (task.rows.size - 1) * width.extent() + task.columns.size};
    // Sums that are laid out like the result go straight there.
    const bool is_dense = plan_.terms.size() == 1 && (task.rows.size == 1 || (width.pieces == 1 && width.halo == 0));
    job.ends_exactly = is_dense && !Waits() && job.positions >= kWidestTile;
    job.ahead_stride = plane;
    job.sums_stride = job.ends_exactly ? plane : across * plan_.sums_size;

    for (int64_t phase = 0; phase < std::ssize(plan_.terms) / across; ++phase) {
      const int64_t z = depth.origin + task.z * std::ssize(depth.phases) + phase / down;
      const int64_t top = height.origin + task.rows.first * down + phase % down;
      const Interval rows = Inside(top, down, z >= 0 && z < depth.output ? task.rows.size : 0, height.output);
      for (int64_t done = 0; done < task.filters.size && rows.size() > 0; done += kTileFilters) {
        const int64_t filter = task.filters.first + done;
        const int64_t filters = std::min<int64_t>(kTileFilters, task.filters.size - done);
        float* result = run.output<float>(0) + (task.image * plan_.filters + filter) * plane +
                        (z * height.output + top + rows.first * down) * width.output;
        const float* bias = run.input(2) != nullptr ? run.input<float>(2) + group * plan_.filters + filter : kNoBias;
        job.bias = channels.first == 0 ? bias : nullptr;
        job.weights = weights + filter * plan_.filter_stride;
        for (int64_t x = 0; x < across; ++x) {
          const std::vector<PlanarTerm>& terms = plan_.terms[phase * across + x];
          job.terms = {terms.data(), static_cast<size_t>(terms.size() / plan_.chunk * channels.size())};
          job.sums = job.ends_exactly ? result + task.columns.first : sums + x * plan_.sums_size;
          // The results that come next, if they lie together: those of the next filters, or of these.
          const int64_t part = (phase % down * across + x) * job.positions - phase % down * width.output;
          const bool are_together = width.pieces == 1 && channels.first == 0 && part >= 0 && part < end - result;
          job.ahead = job.ends_exactly ? (done + filters < task.filters.size ? job.sums + filters * plane : nullptr)
                      : are_together   ? result + part
                                       : nullptr;
          kAccumulators[filters - 1](job);
        }
        for (int64_t f = 0; f < filters && channels.end == plan_.channels && !job.ends_exactly; ++f) {
          Deliver(sums + f * job.sums_stride + rows.first * width.extent(), rows.size(), task.columns,
                  result + f * plane);
        }
        if (Waits()) sums += filters * job.sums_stride;
      }
    }
  }

  // Interleaves the phases along some rows, and drops the halo between those.
  void Deliver(const float* sums, int64_t rows, const Part& columns, float* result) const {
    const PlanarAxis& width = plan_.axes[2];
    const int64_t phases = std::ssize(width.phases);
    const int64_t pitch = width.extent();
    const int64_t row_step = std::ssize(plan_.axes[1].phases) * width.output;
    const int64_t left = width.origin + columns.first * phases;
    if (phases == 1) {
      for (int64_t row = 0; row < rows; ++row)
        CopyRow(sums + row * pitch, 1, columns.size, result + row * row_step + left);
      return;
    }
    // The positions at which vectors can take both of two phases.
    Interval paired = {Inside(left, phases, columns.size, width.output).first,
                       Inside(left + 1, phases, columns.size, width.output).end};
    if (phases != 2 || paired.size() < kLanes) paired = {columns.size, columns.size};
    for (int64_t row = 0; row < rows && paired.size() > 0; ++row) {
      for (int64_t next = paired.first; next < paired.end; next += kLanes) {
        const int64_t at = std::min(next, paired.end - kLanes);
        const float* even = sums + row * pitch + at;
        hn::StoreInterleaved2(hn::LoadU(kFloats, even), hn::LoadU(kFloats, even + plan_.sums_size), kFloats,
                              result + (row * row_step + left + 2 * at));
      }
    }
    for (int64_t phase = 0; phase < phases; ++phase, sums += plan_.sums_size) {
      const Interval inside = Inside(left + phase, phases, columns.size, width.output);
      for (const Interval& rest :
           {Interval{inside.first, std::min(inside.end, paired.first)}, {paired.end, inside.end}}) {
        for (int64_t row = 0; row < rows && rest.size() > 0; ++row) {
          for (int64_t at = rest.first; at < rest.end; ++at)
            result[row * row_step + left + phase + at * phases] = sums[row * pitch + at];
        }
      }
    }
  }

  PlanarPlan plan_;
  WorkerScratch<float> sheets_, sums_;
};

Step PreparePlanar(PrepareContext& context) {
  return [planar = Planar(context)](const RunContext& run) {
    planar.Run(run);
    return OkStatus();
  };
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(PreparePlanar);

Step PlanarStep(PrepareContext& context) { return HWY_DYNAMIC_DISPATCH(PreparePlanar)(context); }

}  // namespace frit::cpu
#endif
