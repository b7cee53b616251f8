#include <algorithm>
#include <cmath>
#include <limits>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/table_limit.h"
#include "providers/cpu/quantized/byte_pool.h"
#include "providers/cpu/vision/locating_pool.h"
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

StatusOr<std::vector<AxisFilter>> PoolFilters(const PrepareContext& context) {
  const Image x(context.node(), context.input(0).shape);
  const int64_t outer = x.channels_last ? x.batch : x.batch * x.channels;
  std::vector<AxisFilter> filters = {{.input = outer, .output = outer}};
  for (const WindowAxis& axis : PoolWindow(context)) {
    FRIT_TRY(CheckTableFits(axis.output, sizeof(AxisFilter::Taps)));
    filters.push_back(PoolFilter(context.attributes(), axis));
  }
  if (x.channels_last) filters.push_back({.input = x.channels, .output = x.channels});
  return filters;
}

StatusOr<SeparableFilter> Pooling(PrepareContext& context, Combine combine, double fill) {
  FRIT_ASSIGN(std::vector<AxisFilter> filters, PoolFilters(context));
  const WindowAxis last = PoolWindow(context).back();
  const WindowAxis* window = filters.back().taps.empty() ? nullptr : &last;
  return SeparableFilter(context, context.input(0).dtype, std::move(filters), combine, fill, window);
}

StatusOr<Step> FilterStep(PrepareContext& context, Combine combine, double fill) {
  FRIT_ASSIGN(SeparableFilter pooling, Pooling(context, combine, fill));
  return [filter = std::move(pooling)](const RunContext& run) {
    filter.Apply(run, run.input(0), run.output(0));
    return OkStatus();
  };
}

StatusOr<Step> PrepareMaxPool(PrepareContext& context) {
  if (SuitsBytePool(context)) return BytePoolStep(context);
  if (!context.has_output(1)) return FilterStep(context, Combine::kMaximum, -std::numeric_limits<double>::infinity());
  FRIT_ASSIGN(std::vector<AxisFilter> filters, PoolFilters(context));
  return LocatingMaxPoolStep(context, std::move(filters));
}

StatusOr<Step> PrepareAveragePool(PrepareContext& context) { return FilterStep(context, Combine::kWeightedSum, 0); }

template <class T>
void RaiseMagnitudes(ThreadPool& pool, const T* x, int64_t count, T power, T* y) {
  pool.ForRanges(count, 32, [=](int64_t begin, int64_t end, int /*worker*/) {
    const auto map = [=](auto function) { std::transform(x + begin, x + end, y + begin, function); };
    if (power == 2) return map([](T value) { return value * value; });
    if (power == 1) return map([](T value) { return std::abs(value); });
    if (power == 0.5) return map([](T value) { return std::sqrt(value); });
    map([=](T value) { return std::pow(std::abs(value), power); });
  });
}

StatusOr<Step> PrepareLpPool(PrepareContext& context) {
  FRIT_ASSIGN(const SeparableFilter filter, Pooling(context, Combine::kWeightedSum, 0));
  const int64_t inputs = context.input(0).count();
  const int64_t outputs = context.output(0).count();
  return Dispatch<float, double>(context.input(0).dtype, [&]<class T>() -> StatusOr<Step> {
    const auto p = static_cast<T>(context.attributes().GetInt("p"));
    return [=, powers = context.ReserveScratch(inputs * sizeof(T))](const RunContext& run) {
      RaiseMagnitudes(run.pool(), run.input<T>(0), inputs, p, run.scratch<T>(powers));
      filter.Apply(run, run.scratch(powers), run.output(0));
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
