#include <algorithm>

#include "providers/cpu/conv/planar.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/vision/tap_rows.h"

// Channels-first convolution, straight from its definition. It serves float64, and what the planar kernel leaves.
namespace frit::cpu {
namespace {

template <class T, bool kTransposed>
Step ConvolutionStep(PrepareContext& context) {
  const Shape& x = context.input(0).shape;
  const Shape& y = context.output(0).shape;
  // An empty image adds nothing to the bias, and its other extents may be vast.
  const bool is_empty = ElementCount(x) == 0;
  Window window = is_empty ? Window(1)
                           : (kTransposed ? ResolveTransposedWindow : ResolveWindow)(
                                 context.attributes(), Spatial(x), Spatial(context.input(1).shape), Spatial(y));
  if (kTransposed) {
    for (WindowAxis& axis : window) std::swap(axis.input, axis.output);
  }
  const TapRows rows(window);
  const int64_t groups = context.attributes().GetInt("group");
  const int64_t channels = is_empty ? 0 : x[1] / groups;
  const int64_t filters = y[1] / groups;
  const int64_t x_plane = ElementCount(Spatial(x));
  const int64_t y_plane = ElementCount(Spatial(y));

  return [=, planes = y[0] * y[1]](const RunContext& run) {
    run.pool().ForRanges(planes, 8 * y_plane * channels * rows.taps, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const int64_t filter = plane % (groups * filters);
        T* target = run.output<T>(0) + plane * y_plane;
        std::fill_n(target, y_plane, run.input(2) != nullptr ? run.input<T>(2)[filter] : T{0});
        for (int64_t channel = 0; channel < channels; ++channel) {
          const T* image = run.input<T>(0) + (plane / filters * channels + channel) * x_plane;
          const int64_t kernel = kTransposed ? (filter / filters * channels + channel) * filters + filter % filters
                                             : filter * channels + channel;
          for (int64_t tap = 0; tap < rows.taps; ++tap) {
            const T weight = run.input<T>(1)[kernel * rows.taps + tap];
            rows.ForEach(tap, [&](int64_t position, int64_t source, int64_t count) {
              for (; count > 0; --count, ++position, source += rows.step) {
                target[kTransposed ? source : position] += weight * image[kTransposed ? position : source];
              }
            });
          }
        }
      }
    });
    return OkStatus();
  };
}

template <bool kTransposed>
StatusOr<Step> PrepareConvolution(PrepareContext& context) {
  if (context.input(0).dtype == kFloat64) return ConvolutionStep<double, kTransposed>(context);
  if (HasPlanarKernel(context)) return PlanarStep(context);
  return ConvolutionStep<float, kTransposed>(context);
}

}  // namespace

void AddPlainConv(KernelTable& table) {
  table.Add("Conv", kFloat32 | kFloat64, PrepareConvolution<false>);
  table.Add("ConvTranspose", kFloat32 | kFloat64, PrepareConvolution<true>);
}

}  // namespace frit::cpu
