#include <algorithm>
#include <cmath>
#include <limits>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/quantized/byte_pool.h"
#include "providers/cpu/vision/separable.h"
#include "providers/cpu/vision/tap_rows.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

Window PoolWindow(const PrepareContext& context) {
  return ResolveWindow(context.attributes(), Image(context.node(), context.input(0).shape).extents,
                       context.attributes().GetInts("kernel_shape"),
                       Image(context.node(), context.output(0).shape).extents);
}

SeparableFilter Pooling(PrepareContext& context, SeparableFilter::Combine combine, double fill) {
  const Image x(context.node(), context.input(0).shape);
  const int64_t outer = x.channels_last ? x.batch : x.batch * x.channels;
  std::vector<AxisFilter> filters = {{.input = outer, .output = outer}};
  for (const WindowAxis& axis : PoolWindow(context)) filters.push_back(PoolFilter(context.attributes(), axis));
  if (x.channels_last) filters.push_back({.input = x.channels, .output = x.channels});
  return {context, std::move(filters), combine, fill};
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
void FindMaxima(const TapRows& rows, const double* image, double* maxima, int64_t* indices) {
  std::fill_n(maxima, rows.outputs, -std::numeric_limits<double>::infinity());
  std::fill_n(indices, rows.outputs, -1);
  for (int64_t tap = 0; tap < rows.taps; ++tap) {
    rows.ForEach(tap, [&](int64_t position, int64_t source, int64_t count) {
      for (; count > 0; --count, ++position, source += rows.step) {
        if (indices[position] >= 0 && !(image[source] > maxima[position] || std::isnan(image[source]))) continue;
        maxima[position] = image[source];
        indices[position] = source;
      }
    });
  }
}

Step LocatingMaxPoolStep(PrepareContext& context) {
  const TapRows rows(PoolWindow(context));
  const Converted<double> input(context, context.input(0));
  const Converted<double> output(context, context.output(0));
  const WorkerScratch<int64_t> found(context, rows.outputs);
  const bool column_major = context.attributes().GetBool("storage_order");
  return [=, planes = context.output(0).count() / rows.outputs](const RunContext& run) {
    const double* images = input.Read(run, 0);
    run.pool().ForRanges(planes, 8 * rows.outputs * rows.taps, [&](int64_t begin, int64_t end, int worker) {
      int64_t* indices = found.Get(run, worker);
      for (int64_t plane = begin; plane < end; ++plane) {
        FindMaxima(rows, images + plane * rows.inputs, output.Target(run) + plane * rows.outputs, indices);
        if (run.output(1) == nullptr) continue;
        std::transform(indices, indices + rows.outputs, run.output<int64_t>(1) + plane * rows.outputs, [&](int64_t i) {
          return i < 0 ? i : plane * rows.inputs + (column_major ? ToColumnMajor(rows.window, i) : i);
        });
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
  const SeparableFilter filter =
      Pooling(context, SeparableFilter::Combine::kMaximum, -std::numeric_limits<double>::infinity());
  return [=](const RunContext& run) {
    filter.Apply(run, kFloat32, input.Read(run, 0), output.Target(run));
    output.Finish(run);
    return OkStatus();
  };
}

StatusOr<Step> PrepareAveragePool(PrepareContext& context) {
  return [filter = Pooling(context, SeparableFilter::Combine::kWeightedSum, 0),
          dtype = context.input(0).dtype](const RunContext& run) {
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
  const SeparableFilter filter = Pooling(context, SeparableFilter::Combine::kWeightedSum, 0);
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
