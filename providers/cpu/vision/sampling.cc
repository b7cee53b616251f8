#include <algorithm>
#include <array>
#include <cmath>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "src/ops/vision/sampling.h"
#include "src/ops/window.h"

// Operators that read an image at fractional coordinates.
namespace frit::cpu {
namespace {

// Positions are taken in blocks, so that their samples are located once for all channels.
constexpr int64_t kBlock = 32;
constexpr size_t kMaxAxes = 5;

using Sample = GridRule::Tap<double>;
using Point = std::array<double, kMaxAxes>;

struct Sampler {
  // The most samples that one point has.
  int64_t capacity() const { return static_cast<int64_t>(std::pow(rule.taps, extents.size())); }

  // Writes the samples of the point that are inside the image, and returns how many there are.
  int64_t Locate(const Point& point, Sample* samples) const {
    samples[0] = {0, 1};
    int64_t count = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      Sample along[4];
      rule.Locate(point[axis], extents[axis], along);
      const int64_t found = std::remove_if(along, along + rule.taps, [](Sample tap) { return tap.index < 0; }) - along;
      for (int64_t t = found - 1; t >= 0; --t) {
        for (int64_t i = 0; i < count; ++i) {
          samples[t * count + i] = {samples[i].index * extents[axis] + along[t].index,
                                    samples[i].weight * along[t].weight};
        }
      }
      count *= found;
    }
    return count;
  }

  Shape extents;
  GridRule rule;
};

StatusOr<Sampler> LinearSampler(const Shape& image) {
  if (image.size() > kMaxAxes + 2) return Unsupported("the input has more than ", kMaxAxes, " spatial axes");
  return Sampler{.extents = Shape(image.begin() + 2, image.end())};
}

template <class T>
T Interpolate(const T* plane, const Sample* samples, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += samples[i].weight * plane[samples[i].index];
  return static_cast<T>(sum);
}

template <class T>
Step GridSampleStep(PrepareContext& context, const Sampler& sampler) {
  const Converted<T> image(context, context.input(0));
  const Converted<T> grid(context, context.input(1));
  const Converted<T> result(context, context.output(0));
  const Shape& shape = context.output(0).shape;
  const int64_t positions = ElementCount(Spatial(shape));
  const int64_t capacity = sampler.capacity();
  const WorkerScratch<Sample> located(context, kBlock * capacity);

  return [=, batch = shape[0], channels = shape[1]](const RunContext& run) {
    const T* images = image.Read(run, 0);
    const T* points = grid.Read(run, 1);
    const int64_t blocks = CeilDiv(positions, kBlock);
    const size_t axes = sampler.extents.size();
    const int64_t cost = 8 * kBlock * capacity * (channels + 8);
    run.pool().ForRanges(batch * blocks, cost, [&](int64_t begin, int64_t end, int worker) {
      Sample* samples = located.Get(run, worker);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t item = task / blocks;
        const int64_t first = task % blocks * kBlock;
        const int64_t size = std::min(kBlock, positions - first);
        std::array<int64_t, kBlock> counts;
        for (int64_t i = 0; i < size; ++i) {
          Point point;
          for (size_t axis = 0; axis < axes; ++axis) {
            // The grid lists the last axis first. Ties in nearest mode follow arithmetic in the image's own type.
            const T unit = points[(item * positions + first + i + 1) * axes - 1 - axis];
            point[axis] = sampler.rule.ToPixels(unit, sampler.extents[axis]);
          }
          counts[i] = sampler.Locate(point, samples + i * capacity);
        }
        for (int64_t plane = item * channels; plane < (item + 1) * channels; ++plane) {
          const T* source = images + plane * ElementCount(sampler.extents);
          T* target = result.Target(run) + plane * positions + first;
          for (int64_t i = 0; i < size; ++i) target[i] = Interpolate(source, samples + i * capacity, counts[i]);
        }
      }
    });
    result.Finish(run);
    return OkStatus();
  };
}

StatusOr<Step> PrepareGridSample(PrepareContext& context) {
  FRIT_ASSIGN(Sampler sampler, LinearSampler(context.input(0).shape));
  sampler.rule = GridRuleOf(context.attributes());
  if (context.input(0).dtype == kFloat32) return GridSampleStep<float>(context, sampler);
  return GridSampleStep<double>(context, sampler);
}

StatusOr<Step> PrepareAffineGrid(PrepareContext& context) {
  const Shape shape = context.output(0).shape;
  const bool align_corners = context.attributes().GetBool("align_corners");
  const Converted<double> theta(context, context.input(0));
  const Converted<double> grid(context, context.output(0));
  const int64_t axes = shape.back();
  return [=, points = ElementCount(shape) / axes](const RunContext& run) {
    const double* matrices = theta.Read(run, 0);
    run.pool().ForRanges(points, 128, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t point = begin; point < end; ++point) {
        std::array<double, 3> unit;  // The last axis first.
        int64_t rest = point;
        for (int64_t axis = 0; axis < axes; rest /= shape[axes - axis++]) {
          unit[axis] = UnitCoordinate<double>(rest % shape[axes - axis], shape[axes - axis], align_corners);
        }
        for (int64_t row = 0; row < axes; ++row) {
          const double* coefficients = matrices + (rest * axes + row) * (axes + 1);
          double sum = coefficients[axes];
          for (int64_t axis = 0; axis < axes; ++axis) sum += coefficients[axis] * unit[axis];
          grid.Target(run)[point * axes + row] = sum;
        }
      }
    });
    grid.Finish(run);
    return OkStatus();
  };
}

template <class T>
struct DeformConv {
  // Fills columns[channel * taps + tap][i] for a block of positions.
  void Gather(const RunContext& run, int64_t item, int64_t first, int64_t size, T* columns) const {
    const auto axes = static_cast<int64_t>(window.size());
    const int64_t shared = channels / offset_groups;
    const int64_t plane = ElementCount(sampler.extents);
    std::array<Sample, 1 << kMaxAxes> samples;
    for (int64_t field = 0; field < offset_groups * taps; ++field) {
      const int64_t row = item * offset_groups * taps + field;
      for (int64_t i = 0; i < size; ++i) {
        Point point;
        for (int64_t axis = axes - 1, position = first + i, tap = field % taps; axis >= 0; --axis) {
          const WindowAxis& along = window[axis];
          point[axis] =
              static_cast<double>(along.start(position % along.output) + tap % along.kernel * along.dilation) +
              run.input<T>(2)[(row * axes + axis) * positions + first + i];
          position /= along.output;
          tap /= along.kernel;
        }
        const int64_t count = sampler.Locate(point, samples.data());
        const T mask = run.input(4) != nullptr ? run.input<T>(4)[row * positions + first + i] : 1;
        for (int64_t channel = field / taps * shared; channel < (field / taps + 1) * shared; ++channel) {
          const T* source = run.input<T>(0) + (item * channels + channel) * plane;
          columns[(channel * taps + field % taps) * kBlock + i] = mask * Interpolate(source, samples.data(), count);
        }
      }
    }
  }

  Status operator()(const RunContext& run) const {
    const int64_t blocks = CeilDiv(positions, kBlock);
    const int64_t depth = channels / groups * taps;
    run.pool().ForEach(batch * blocks, [&](int64_t task, int worker) {
      const int64_t item = task / blocks;
      const int64_t first = task % blocks * kBlock;
      const int64_t size = std::min(kBlock, positions - first);
      T* columns = gathered.Get(run, worker);
      if (size < kBlock) std::fill_n(columns, channels * taps * kBlock, T{0});
      Gather(run, item, first, size, columns);
      for (int64_t filter = 0; filter < filters; ++filter) {
        std::array<T, kBlock> sums;
        sums.fill(run.input(3) != nullptr ? run.input<T>(3)[filter] : 0);
        const T* column = columns + filter / (filters / groups) * depth * kBlock;
        for (int64_t k = 0; k < depth; ++k) {
          const T weight = run.input<T>(1)[filter * depth + k];
          for (int64_t i = 0; i < kBlock; ++i) sums[i] += weight * column[k * kBlock + i];
        }
        std::copy_n(sums.begin(), size, run.output<T>(0) + (item * filters + filter) * positions + first);
      }
    });
    return OkStatus();
  }

  Sampler sampler;
  Window window;
  int64_t batch, channels, filters, taps, positions, groups, offset_groups;
  WorkerScratch<T> gathered;
};

StatusOr<Step> PrepareDeformConv(PrepareContext& context) {
  const Shape& x = context.input(0).shape;
  const Shape& y = context.output(0).shape;
  const Span<const int64_t> kernel = Spatial(context.input(1).shape);
  FRIT_ASSIGN(const Sampler sampler, LinearSampler(x));
  const int64_t offset_groups = context.attributes().GetInt("offset_group");
  // The shape rule cannot compare a product that overflows.
  FRIT_REQUIRE(context.input(2).shape[1] / ElementCount(kernel) / std::ssize(kernel) == offset_groups,
               "offset_group is ", offset_groups, ", but the offsets have shape ", ToString(context.input(2).shape));
  return Dispatch<float, double>(context.input(0).dtype, [&]<class T>() -> StatusOr<Step> {
    return DeformConv<T>{.sampler = sampler,
                         .window = ResolveWindow(context.attributes(), Spatial(x), kernel, Spatial(y)),
                         .batch = x[0],
                         .channels = x[1],
                         .filters = y[1],
                         .taps = ElementCount(kernel),
                         .positions = ElementCount(Spatial(y)),
                         .groups = context.attributes().GetInt("group"),
                         .offset_groups = offset_groups,
                         .gathered = WorkerScratch<T>(context, x[1] * ElementCount(kernel) * kBlock)};
  });
}

}  // namespace

void AddSampling(KernelTable& table) {
  table.Add("GridSample", kNumberTypes - kHalfTypes, PrepareGridSample);
  table.Add("AffineGrid", kFloatTypes, PrepareAffineGrid);
  table.Add("DeformConv", kFloat32 | kFloat64, PrepareDeformConv);
}

}  // namespace frit::cpu
