#include <algorithm>
#include <functional>

#include "providers/cpu/kernels/combine_row.h"
#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/strided_copy.h"
#include "providers/cpu/vision/tap_rows.h"

// Operators that spread the positions of a window back over an image.
namespace frit::cpu {
namespace {

// On one thread, as the last of two equal indices wins.
template <class T>
Status PlaceMaxima(const RunContext& run, int64_t count, const StridedView& natural, bool is_larger) {
  const T* maxima = run.input<T>(0);
  const auto* indices = run.input<int64_t>(1);
  T* image = run.output<T>(0);
  const int64_t limit = ElementCount(natural.shape);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices[i];
    FRIT_REQUIRE(index >= 0 && index < limit, "index ", indices[i], " is out of range for ", limit, " elements");
    image[is_larger ? natural.OffsetOf(index) : index] = maxima[i];
  }
  return OkStatus();
}

// Indices count the elements of the natural output, which sits in the first corner of a larger output_shape.
StatusOr<Step> PrepareMaxUnpool(PrepareContext& context) {
  const Dims x = ToDims(context.input(0).shape);
  const Dims kernel = ToDims(context.attributes().GetInts("kernel_shape"));
  FRIT_ASSIGN(const Dims extents, TransposedWindowExtents(context.attributes(), Spatial(x), kernel));
  FRIT_REQUIRE(ToShape(extents), "the size of the unpooled image overflows");
  const TensorSpec& result = context.output(0);
  const StridedView natural = {*ToShape(ImageShape(x[0], x[1], extents)), Strides(result.shape)};
  const auto place = DispatchWidth(ElementSize(result.dtype), []<class T>() { return &PlaceMaxima<T>; });
  return
      [=, count = context.input(0).count(), is_larger = natural.shape != result.shape, zero = ZeroElement(result.dtype),
       fill = StridedCopy::Fill(result.dtype, StridedView::Dense(result.shape))](const RunContext& run) {
        fill.Run(zero, run.output(0), run.pool());
        return place(run, count, natural, is_larger);
      };
}

template <class T>
Step Col2ImStep(PrepareContext& context, const TapRows& rows) {
  const Converted<T> input(context, context.input(0));
  const Converted<T> output(context, context.output(0));
  return [=, planes = context.output(0).count() / rows.inputs](const RunContext& run) {
    const T* columns = input.Read(run, 0);
    run.pool().ForRanges(planes, 8 * rows.outputs * rows.taps, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t plane = begin; plane < end; ++plane) {
        T* image = output.Target(run) + plane * rows.inputs;
        std::fill_n(image, rows.inputs, T{0});
        for (int64_t tap = 0; tap < rows.taps; ++tap) {
          const T* column = columns + (plane * rows.taps + tap) * rows.outputs;
          rows.ForEach(tap, [&](int64_t position, int64_t target, int64_t count) {
            const int64_t step = rows.step;
            if (step == 1) return CombineRow<T, std::plus<>>(column + position, image + target, count);
            for (int64_t i = 0; i < count; ++i) image[target + i * step] += column[position + i];
          });
        }
      }
    });
    output.Finish(run);
    return OkStatus();
  };
}

StatusOr<Step> PrepareCol2Im(PrepareContext& context) {
  const Shape image = context.ints(1);
  const Shape block = context.ints(2);
  FRIT_ASSIGN(const Dims positions, WindowExtents(context.attributes(), ToDims(image), ToDims(block)));
  const TapRows rows(ResolveWindow(context.attributes(), image, block, *ToShape(positions)));
  const DataType dtype = context.input(0).dtype;
  if (kIntegerTypes.contains(dtype)) return Col2ImStep<uint64_t>(context, rows);
  return dtype == kFloat64 ? Col2ImStep<double>(context, rows) : Col2ImStep<float>(context, rows);
}

}  // namespace

void AddUnpool(KernelTable& table) {
  table.Add("MaxUnpool", kFloatTypes, PrepareMaxUnpool);
  table.Add("Col2Im", kNumberTypes, PrepareCol2Im);
}

}  // namespace frit::cpu
