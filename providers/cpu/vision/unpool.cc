#include <algorithm>
#include <cstring>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/vision/tap_rows.h"

// Operators that spread the positions of a window back over an image.
namespace frit::cpu {
namespace {

// Indices count the elements of the natural output, which sits in the first corner of a larger output_shape.
StatusOr<Step> PrepareMaxUnpool(PrepareContext& context) {
  const Dims x = ToDims(context.input(0).shape);
  const Dims kernel = ToDims(context.attributes().GetInts("kernel_shape"));
  FRIT_ASSIGN(const Dims extents, TransposedWindowExtents(context.attributes(), Spatial(x), kernel));
  FRIT_REQUIRE(ToShape(extents), "the size of the unpooled image overflows");
  const Shape natural = *ToShape(ImageShape(x[0], x[1], extents));
  const Shape strides = Strides(context.output(0).shape);
  const size_t width = ElementSize(context.input(0).dtype);
  return [=, count = context.input(0).count(), total = context.output(0).count()](const RunContext& run) {
    std::memset(run.output(0), 0, total * width);
    const int64_t limit = ElementCount(natural);
    for (int64_t i = 0; i < count; ++i) {
      int64_t index = run.input<int64_t>(1)[i];
      FRIT_REQUIRE(index >= 0 && index < limit, "index ", index, " is out of range for ", limit, " elements");
      int64_t target = limit == total ? std::exchange(index, 0) : 0;
      for (size_t axis = natural.size() - 1; index > 0; index /= natural[axis--]) {
        target += index % natural[axis] * strides[axis];
      }
      std::memcpy(run.output<std::byte>(0) + target * width, run.input<std::byte>(0) + i * width, width);
    }
    return OkStatus();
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
            for (int64_t i = 0; i < count; ++i) image[target + i * rows.step] += column[position + i];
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
