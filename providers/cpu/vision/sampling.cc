#include <algorithm>
#include <array>
#include <cmath>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/vision/pixel_blender.h"
#include "src/ops/vision/sampling.h"
#include "src/ops/window.h"

// Operators that read an image at fractional coordinates.
namespace frit::cpu {
namespace {

// DeformConv takes positions in blocks, whose columns stay in the cache.
constexpr int64_t kBlock = 32;
constexpr size_t kMaxAxes = 5;

using Point = std::array<double, kMaxAxes>;

struct Sampler {
  // The most samples that one point has.
  int64_t capacity() const { return static_cast<int64_t>(std::pow(rule.taps, extents.size())); }

  // Writes the samples of the point that are inside the image, and returns how many there are.
  template <class T>
  int64_t Locate(const Point& point, Sample<T>* samples) const {
    samples[0] = {0, 1};
    int64_t count = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      Sample<double> along[4];
      rule.Locate(point[axis], extents[axis], along);
      const int64_t found = std::remove_if(along, along + rule.taps, [](Sample<double> tap) { return tap.index < 0; }) - along;
      for (int64_t t = found - 1; t >= 0; --t) {
        for (int64_t i = 0; i < count; ++i) {
          samples[t * count + i] = {samples[i].index * extents[axis] + along[t].index,
                                    static_cast<T>(samples[i].weight * along[t].weight)};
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
T Interpolate(const T* plane, const Sample<double>* samples, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += samples[i].weight * plane[samples[i].index];
  return static_cast<T>(sum);
}

// A point of the grid, which lists the last axis first. Ties in nearest mode follow arithmetic in the image's own type.
template <class T>
int64_t LocateAnywhere(const Sampler& sampler, const T* unit, Sample<T>* samples) {
  const size_t axes = sampler.extents.size();
  Point point;
  for (size_t axis = 0; axis < axes; ++axis) {
    point[axis] = sampler.rule.ToPixels(unit[axes - 1 - axis], sampler.extents[axis]);
  }
  return sampler.Locate(point, samples);
}

// Most points of a plane are well inside it, where nearest and linear sampling need no padding.
template <class T>
void LocateOnPlane(const Sampler& sampler, const T* unit, SampleList<T>& points) {
  SampleList<T> list = points;  // Stays in registers.
  const GridRule rule = sampler.rule;
  const int64_t height = sampler.extents[0], width = sampler.extents[1];
  const auto last_row = static_cast<T>(height - 1), last_column = static_cast<T>(width - 1);
  for (; list.has_room(); unit += 2) {
    const T x = rule.ToPixels(unit[0], width), y = rule.ToPixels(unit[1], height);
    Sample<T>* samples = list.next();
    if (!(x >= 0 && x < last_column && y >= 0 && y < last_row)) {
      list.EndPoint(LocateAnywhere(sampler, unit, samples));
    } else if (rule.taps == 1) {
      samples[0] = {static_cast<int64_t>(std::rint(y)) * width + static_cast<int64_t>(std::rint(x)), 1};
      list.EndPoint(1);
    } else {
      const auto row = static_cast<int64_t>(y), column = static_cast<int64_t>(x);
      const T down = y - static_cast<T>(row), right = x - static_cast<T>(column);
      const int64_t corner = row * width + column;
      samples[0] = {corner, (1 - down) * (1 - right)};
      samples[1] = {corner + width, down * (1 - right)};
      samples[2] = {corner + 1, (1 - down) * right};
      samples[3] = {corner + width + 1, down * right};
      list.EndPoint(4);
    }
  }
  points = list;
}

template <class T>
Step GridSampleStep(PrepareContext& context, const Sampler& sampler) {
  const Converted<T> image(context, context.input(0));
  const Converted<T> grid(context, context.input(1));
  const Converted<T> result(context, context.output(0));
  const Shape& shape = context.output(0).shape;
  const int64_t positions = ElementCount(Spatial(shape));
  const int64_t axes = std::ssize(sampler.extents);
  const PixelBlender<T> blender(context, {.images = shape[0],
                                          .channels = shape[1],
                                          .pixels = ElementCount(sampler.extents),
                                          .groups = shape[0],
                                          .points = positions,
                                          .most_samples = sampler.capacity()});
  // A float32 may round a vast extent up.
  const bool is_plane = axes == 2 && sampler.rule.taps <= 2 && std::ranges::max(sampler.extents) <= 1 << 24;
  return [=](const RunContext& run) {
    const T* points = grid.Read(run, 1);
    blender.Run(run, image.Read(run, 0), result.Target(run), [&](SampleList<T>& list, int /*worker*/) {
      list.image = list.group;
      const T* unit = points + (list.group * positions + list.first) * axes;
      if (is_plane) return LocateOnPlane(sampler, unit, list);
      for (; list.has_room(); unit += axes) list.EndPoint(LocateAnywhere(sampler, unit, list.next()));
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

template <class T>
Step AffineGridStep(PrepareContext& context) {
  const Shape shape = context.output(0).shape;
  const bool align_corners = context.attributes().GetBool("align_corners");
  const Converted<double> theta(context, context.input(0));
  const Converted<T> grid(context, context.output(0));
  const int64_t axes = shape.back();
  const int64_t width = shape[axes];
  std::vector<double> columns(width);
  for (int64_t i = 0; i < width; ++i) columns[i] = UnitCoordinate<double>(i, width, align_corners);
  return [=, lines = ElementCount(shape) / (width * axes)](const RunContext& run) {
    const double* matrices = theta.Read(run, 0);
    run.pool().ForRanges(lines, 16 * width * axes, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t line = begin; line < end; ++line) {
        std::array<double, 3> unit;  // The last axis first.
        int64_t rest = line;
        for (int64_t axis = 1; axis < axes; rest /= shape[axes - axis++]) {
          unit[axis] = UnitCoordinate<double>(rest % shape[axes - axis], shape[axes - axis], align_corners);
        }
        for (int64_t row = 0; row < axes; ++row) {
          const double* coefficients = matrices + (rest * axes + row) * (axes + 1);
          const double slope = coefficients[0];
          double start = coefficients[axes];
          for (int64_t axis = 1; axis < axes; ++axis) start += coefficients[axis] * unit[axis];
          T* target = grid.Target(run) + line * width * axes + row;
          for (int64_t i = 0; i < width; ++i) target[i * axes] = static_cast<T>(start + slope * columns[i]);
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
    std::array<Sample<double>, 1 << kMaxAxes> samples;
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
  table.Add("AffineGrid", kFloatTypes, [](PrepareContext& context) {
    return context.input(0).dtype == kFloat32 ? AffineGridStep<float>(context) : AffineGridStep<double>(context);
  });
  table.Add("DeformConv", kFloat32 | kFloat64, PrepareDeformConv);
}

}  // namespace frit::cpu
