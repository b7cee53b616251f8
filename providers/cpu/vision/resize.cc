#include <algorithm>
#include <cmath>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/table_limit.h"
#include "providers/cpu/vision/nearest.h"
#include "providers/cpu/vision/separable.h"

namespace frit::cpu {
namespace {

// Cubic weights overshoot, so integers saturate.
template <class T>
void RoundToIntegers(DataType dtype, Span<T> values) {
  const bool is_signed = kSignedTypes.contains(dtype);
  const T limit = std::ldexp(T{1}, StoredBits(dtype) - (is_signed ? 1 : 0));
  const T highest = std::floor(std::nextafter(limit, T{0}));
  for (T& value : values) value = std::clamp(std::nearbyint(value), is_signed ? -limit : T{0}, highest);
}

SeparableFilter Interpolation(PrepareContext& context, DataType dtype, std::vector<AxisFilter> filters) {
  return {context, dtype, std::move(filters), Combine::kWeightedSum,
          context.attributes().GetFloat("extrapolation_value")};
}

// For the types that the filter does not read itself.
template <class T>
Step ConvertingStep(PrepareContext& context, std::vector<AxisFilter> filters) {
  const SeparableFilter filter = Interpolation(context, kDataTypeOf<T>, std::move(filters));
  const Converted<T> input(context, context.input(0));
  const Converted<T> output(context, context.output(0));
  return [=, dtype = context.output(0).dtype, count = context.output(0).count()](const RunContext& run) {
    filter.Apply(run, input.Read(run, 0), output.Target(run));
    if (kIntegerTypes.contains(dtype)) RoundToIntegers(dtype, Span<T>(output.Target(run), count));
    output.Finish(run);
    return OkStatus();
  };
}

StatusOr<Step> PrepareResize(PrepareContext& context) {
  const Attributes& attributes = context.attributes();
  const auto contents = [&](size_t input) {
    return context.has_input(input) ? context.input(input).contents : Tensor();
  };
  for (const int64_t extent : context.output(0).shape) FRIT_TRY(CheckTableFits(extent, sizeof(AxisFilter::Taps)));
  std::vector<AxisFilter> filters =
      ResizeFilters(attributes, context.input(0).shape, context.output(0).shape, contents(1), contents(2), contents(3));
  const DataType dtype = context.input(0).dtype;
  if (attributes.GetString("mode") == "nearest" &&
      attributes.GetString("coordinate_transformation_mode") != "tf_crop_and_resize") {
    return NearestStep(context, RowFilters(std::move(filters)));
  }
  if (kHalfTypes.contains(dtype)) return ConvertingStep<float>(context, std::move(filters));
  if (!(kFloat32 | kFloat64 | kInt8 | kUint8).contains(dtype))
    return ConvertingStep<double>(context, std::move(filters));
  return [filter = Interpolation(context, dtype, std::move(filters))](const RunContext& run) {
    filter.Apply(run, run.input(0), run.output(0));
    return OkStatus();
  };
}

}  // namespace

void AddResize(KernelTable& table) { table.Add("Resize", kAllTypes, PrepareResize); }

}  // namespace frit::cpu
