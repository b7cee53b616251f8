#include <algorithm>
#include <array>
#include <cmath>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/vision/deform_conv.h"
#include "providers/cpu/vision/pixel_blender.h"
#include "providers/cpu/vision/sampler.h"
#include "src/ops/vision/sampling.h"
#include "src/ops/window.h"

// Operators that read an image at fractional coordinates.
namespace frit::cpu {
namespace {

// A point of the grid, which lists the last axis first. Ties in nearest mode follow arithmetic in the image's own type.
template <class T>
int64_t LocateAnywhere(const Sampler& sampler, const T* unit, Sample<T>* samples) {
  const size_t axes = sampler.extents.size();
  Sampler::Point point;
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
      list.EndPoint(LocateInsidePlane(y, x, width, samples));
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
  const bool is_plane = sampler.is_plane() && sampler.rule.taps <= 2;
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

}  // namespace

void AddSampling(KernelTable& table) {
  table.Add("GridSample", kNumberTypes - kHalfTypes, PrepareGridSample);
  table.Add("AffineGrid", kFloatTypes, [](PrepareContext& context) {
    return context.input(0).dtype == kFloat32 ? AffineGridStep<float>(context) : AffineGridStep<double>(context);
  });
  table.Add("DeformConv", kFloat32 | kFloat64, PrepareDeformConv);
}

}  // namespace frit::cpu
