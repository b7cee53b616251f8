#include <algorithm>
#include <cmath>
#include <limits>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/table_limit.h"
#include "providers/cpu/quantized/byte_pool.h"
#include "providers/cpu/vision/separable.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

Window PoolWindow(const PrepareContext& context) {
  Window window = ResolveWindow(context.attributes(), Image(context.node(), context.input(0).shape).extents,
                                context.attributes().GetInts("kernel_shape"),
                                Image(context.node(), context.output(0).shape).extents);
  if (context.input(0).count() > 0) return window;
  // Every window holds padding alone, so the image's other extents, which may be vast, do not matter.
  for (WindowAxis& axis : window) axis = {.input = 0, .output = axis.output};
  return window;
}

StatusOr<SeparableFilter> Pooling(PrepareContext& context, SeparableFilter::Combine combine, double fill) {
  const Image x(context.node(), context.input(0).shape);
  const int64_t outer = x.channels_last ? x.batch : x.batch * x.channels;
  std::vector<AxisFilter> filters = {{.input = outer, .output = outer}};
  for (const WindowAxis& axis : PoolWindow(context)) {
    FRIT_TRY(CheckTableFits(axis.output, sizeof(AxisFilter::Taps)));
    filters.push_back(PoolFilter(context.attributes(), axis));
  }
  if (x.channels_last) filters.push_back({.input = x.channels, .output = x.channels});
  return SeparableFilter(context, std::move(filters), combine, fill);
}

int64_t ToColumnMajor(const Window& window, int64_t index) {
  int64_t result = 0;
  for (auto axis = window.rbegin(); axis != window.rend(); ++axis) {
    result = result * axis->input + index % axis->input;
    index /= axis->input;
  }
  return result;
}

// The first of equal maxima wins, and a NaN beats any number. A window of padding alone has index -1.
struct Maximum {
  double value = -std::numeric_limits<double>::infinity();
  int64_t index = -1;
};

// Visits only the taps inside the image, as a window may be far larger. `outer` is the index along the axes before.
void FindMaximum(Span<const WindowAxis> window, const int64_t* position, const double* image, int64_t outer,
                 Maximum& best) {
  const WindowAxis& axis = window.front();
  const int64_t origin = outer * axis.input + axis.start(*position);
  for (int64_t tap = axis.first_tap(*position), end = axis.end_tap(*position); tap < end; ++tap) {
    const int64_t index = origin + tap * axis.dilation;
    if (window.size() > 1) {
      FindMaximum(window.subspan(1), position + 1, image, index, best);
    } else if (best.index < 0 || image[index] > best.value || std::isnan(image[index])) {
      best = {image[index], index};
    }
  }
}

Step LocatingMaxPoolStep(PrepareContext& context) {
  const Window window = PoolWindow(context);
  const int64_t inputs = ElementCount(Spatial(context.input(0).shape));
  const int64_t outputs = ElementCount(Spatial(context.output(0).shape));
  int64_t taps = 1;
  for (const WindowAxis& axis : window) taps *= std::min(axis.kernel, axis.input);
  const Converted<double> input(context, context.input(0));
  const Converted<double> output(context, context.output(0));
  const bool column_major = context.attributes().GetBool("storage_order");
  return [=, planes = context.output(0).count() / outputs](const RunContext& run) {
    const double* images = input.Read(run, 0);
    double* maxima = output.Target(run);
    auto* indices = run.output<int64_t>(1);
    run.pool().ForRanges(planes, 8 * outputs * taps, [&](int64_t begin, int64_t end, int /*worker*/) {
      Shape position(window.size());
      for (int64_t plane = begin; plane < end; ++plane) {
        for (int64_t i = plane * outputs; i < (plane + 1) * outputs; ++i) {
          Maximum best;
          FindMaximum(window, position.data(), images + plane * inputs, 0, best);
          for (size_t axis = window.size(); axis-- > 0;) {
            if (++position[axis] < window[axis].output) break;
            position[axis] = 0;
          }
          maxima[i] = best.value;
          if (indices == nullptr) continue;
          indices[i] =
              best.index < 0 ? -1 : plane * inputs + (column_major ? ToColumnMajor(window, best.index) : best.index);
        }
      }
    });
    output.Finish(run);
    return OkStatus();
  };
}

StatusOr<Step> PrepareMaxPool(PrepareContext& context) {
  if (SuitsBytePool(context)) return BytePoolStep(context);
  if (context.has_output(1) || context.input(0).dtype == kFloat64) return LocatingMaxPoolStep(context);
  const Converted<float> input(context, context.input(0));
  const Converted<float> output(context, context.output(0));
  FRIT_ASSIGN(const SeparableFilter filter,
              Pooling(context, SeparableFilter::Combine::kMaximum, -std::numeric_limits<double>::infinity()));
  return [=](const RunContext& run) {
    filter.Apply(run, kFloat32, input.Read(run, 0), output.Target(run));
    output.Finish(run);
    return OkStatus();
  };
}

StatusOr<Step> PrepareAveragePool(PrepareContext& context) {
  FRIT_ASSIGN(const SeparableFilter filter, Pooling(context, SeparableFilter::Combine::kWeightedSum, 0));
  return [filter, dtype = context.input(0).dtype](const RunContext& run) {
    filter.Apply(run, dtype, run.input(0), run.output(0));
    return OkStatus();
  };
}

template <class T>
void RaiseMagnitudes(ThreadPool& pool, const T* x, int64_t count, T power, T* y) {
  pool.ForRanges(count, 32, [=](int64_t begin, int64_t end, int /*worker*/) {
    std::transform(x + begin, x + end, y + begin, [=](T value) {
      return power == 2 ? value * value : power == 0.5 ? std::sqrt(value) : std::pow(std::abs(value), power);
    });
  });
}

StatusOr<Step> PrepareLpPool(PrepareContext& context) {
  FRIT_ASSIGN(const SeparableFilter filter, Pooling(context, SeparableFilter::Combine::kWeightedSum, 0));
  const int64_t inputs = context.input(0).count();
  const int64_t outputs = context.output(0).count();
  return Dispatch<float, double>(context.input(0).dtype, [&]<class T>() -> StatusOr<Step> {
    const auto p = static_cast<T>(context.attributes().GetInt("p"));
    return [=, powers = context.ReserveScratch(inputs * sizeof(T))](const RunContext& run) {
      RaiseMagnitudes(run.pool(), run.input<T>(0), inputs, p, run.scratch<T>(powers));
      filter.Apply(run, kDataTypeOf<T>, run.scratch(powers), run.output(0));
      RaiseMagnitudes(run.pool(), run.output<T>(0), outputs, 1 / p, run.output<T>(0));
      return OkStatus();
    };
  });
}

}  // namespace

void AddPool(KernelTable& table) {
  table.Add("MaxPool", kFloat32 | kFloat64 | kInt8 | kUint8, PrepareMaxPool);
  table.Add("AveragePool", kFloat32 | kFloat64, PrepareAveragePool);
  table.Add("LpPool", kFloat32 | kFloat64, PrepareLpPool);
  table.Add("last.MaxPool", kFloat32 | kInt8 | kUint8, PrepareMaxPool);
  table.Add("last.AveragePool", kFloat32, PrepareAveragePool);
  table.Add("last.LpPool", kFloat32, PrepareLpPool);
}

}  // namespace frit::cpu
