#include <algorithm>
#include <cmath>
#include <cstring>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/table_limit.h"
#include "providers/cpu/vision/separable.h"

namespace frit::cpu {
namespace {

using CopyRow = void (*)(const RowFilters&, DataType, const std::byte*, std::byte*);

template <size_t kPixelBytes>
void CopySmallPixels(const RowFilters& filters, DataType /*dtype*/, const std::byte* source, std::byte* target) {
  for (const AxisFilter::Taps& taps : filters.along.taps) {
    std::memcpy(target, source + taps.first * kPixelBytes, kPixelBytes);
    target += kPixelBytes;
  }
}

void CopyAnyPixels(const RowFilters& filters, DataType dtype, const std::byte* source, std::byte* target) {
  const size_t bytes = filters.pixel * ElementSize(dtype);
  for (const AxisFilter::Taps& taps : filters.along.taps) {
    CopyElements(dtype, source + taps.first * bytes, target, filters.pixel);
    target += bytes;
  }
}

int64_t NearestRow(const RowFilters& filters, int64_t row) {
  int64_t source = 0;
  int64_t stride = 1;
  for (auto filter = filters.across.rbegin(); filter != filters.across.rend(); ++filter) {
    const int64_t position = row % filter->output;
    source += stride * (filter->taps.empty() ? position : filter->taps[position].first);
    stride *= filter->input;
    row /= filter->output;
  }
  return source;
}

Step NearestStep(DataType dtype, RowFilters rows) {
  const auto pixel_bytes = static_cast<int64_t>(rows.pixel * ElementSize(dtype));
  const CopyRow copy = pixel_bytes == 1   ? CopySmallPixels<1>
                       : pixel_bytes == 2 ? CopySmallPixels<2>
                       : pixel_bytes == 4 ? CopySmallPixels<4>
                                          : CopyAnyPixels;
  return [=, filters = std::move(rows)](const RunContext& run) {
    const int64_t row_bytes = filters.along.output * pixel_bytes;
    run.pool().ForRanges(filters.rows, 2 * row_bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
      int64_t previous = -1;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t source = NearestRow(filters, row);
        std::byte* target = run.output<std::byte>(0) + row * row_bytes;
        if (source == previous) {
          CopyElements(dtype, target - row_bytes, target, filters.along.output * filters.pixel);
        } else {
          copy(filters, dtype, run.input<std::byte>(0) + source * filters.along.input * pixel_bytes, target);
        }
        previous = source;
      }
    });
    return OkStatus();
  };
}

// Cubic weights overshoot, so integers saturate.
template <class T>
void RoundToIntegers(DataType dtype, Span<T> values) {
  const bool is_signed = kSignedTypes.contains(dtype);
  const T limit = std::ldexp(T{1}, StoredBits(dtype) - (is_signed ? 1 : 0));
  const T highest = std::floor(std::nextafter(limit, T{0}));
  for (T& value : values) value = std::clamp(std::nearbyint(value), is_signed ? -limit : T{0}, highest);
}

template <class T>
Step InterpolatingStep(PrepareContext& context, std::vector<AxisFilter> filters) {
  const SeparableFilter filter(context, std::move(filters), SeparableFilter::Combine::kWeightedSum,
                               context.attributes().GetFloat("extrapolation_value"));
  const Converted<T> input(context, context.input(0));
  const Converted<T> output(context, context.output(0));
  return [=, dtype = context.output(0).dtype, count = context.output(0).count()](const RunContext& run) {
    filter.Apply(run, kDataTypeOf<T>, input.Read(run, 0), output.Target(run));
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
    return NearestStep(dtype, RowFilters(std::move(filters)));
  }
  if (dtype == kFloat32 || kHalfTypes.contains(dtype)) return InterpolatingStep<float>(context, std::move(filters));
  return InterpolatingStep<double>(context, std::move(filters));
}

}  // namespace

void AddResize(KernelTable& table) { table.Add("Resize", kAllTypes, PrepareResize); }

}  // namespace frit::cpu
