#include <algorithm>
#include <cstring>

#include "providers/cpu/kernels/concat.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/strided_copy.h"

// Kernels that are one strided copy or a few.
namespace frit::cpu {
namespace {

Step ReadThrough(const PrepareContext& context, const StridedView& view) {
  return [copy = StridedCopy(context.input(0).dtype, view)](const RunContext& run) {
    copy.Run(run.input(0), run.output(0), run.pool());
    return OkStatus();
  };
}

StatusOr<Step> PrepareTranspose(PrepareContext& context) {
  const Shape& shape = context.input(0).shape;
  return ReadThrough(context, TransposeView(shape, Permutation(context.attributes(), shape.size())));
}

StatusOr<Step> PrepareSlice(PrepareContext& context) {
  return ReadThrough(
      context, SliceView(context.input(0).shape, context.ints(1), context.ints(2), context.ints(3), context.ints(4)));
}

StatusOr<Step> PrepareExpand(PrepareContext& context) {
  return ReadThrough(context, ExpandView(context.input(0).shape, context.output(0).shape));
}

StatusOr<Step> PrepareTile(PrepareContext& context) {
  return ReadThrough(context, TileView(context.input(0).shape, context.ints(1)));
}

// Fills the margins of one axis of `view` from its positions [begin, end), which are written already.
void RepeatIntoMargins(DataType dtype, std::string_view mode, const StridedView& view, size_t axis, int64_t begin,
                       int64_t end, std::vector<StridedCopy>& copies) {
  const int64_t extent = view.shape[axis];
  // Grows the written range by up to `reach` on either side, reading from `low` and `high` outwards by `step`.
  const auto grow = [&](int64_t reach, int64_t low, int64_t high, int64_t step) {
    const int64_t before = std::min(reach, begin);
    const int64_t after = std::min(reach, extent - end);
    begin -= before;
    copies.emplace_back(dtype, view.Narrowed(axis, low - step * (before - 1), before, step),
                        view.Narrowed(axis, begin, before));
    copies.emplace_back(dtype, view.Narrowed(axis, high, after, step), view.Narrowed(axis, end, after));
    end += after;
  };
  int64_t period = end - begin;
  if (mode == "edge" || period == 1) return grow(extent, begin, end - 1, 0);
  if (mode == "reflect") {
    grow(period - 1, begin + 1, end - 2, -1);
    period = 2 * (period - 1);
  }
  while (end - begin < extent) {
    const int64_t shift = (end - begin) / period * period;
    grow(shift, begin - 1 + shift, end - shift, 1);
  }
}

StatusOr<Step> PreparePad(PrepareContext& context) {
  const DataType dtype = context.input(0).dtype;
  const Shape& padded = context.output(0).shape;
  const std::string& mode = context.attributes().GetString("mode");
  const Margins margins = PadMargins(padded.size(), context.ints(1), context.ints(3));

  StridedView kept = StridedView::Dense(context.input(0).shape);
  StridedView middle = StridedView::Dense(padded);
  Shape begins;
  for (size_t axis = 0; axis < padded.size(); ++axis) {
    const int64_t begin = std::clamp<int64_t>(margins.before[axis], 0, padded[axis]);
    const int64_t extent = std::max<int64_t>(padded[axis] - begin - std::max<int64_t>(margins.after[axis], 0), 0);
    kept = kept.Narrowed(axis, extent > 0 ? begin - margins.before[axis] : 0, extent);
    middle = middle.Narrowed(axis, begin, extent);
    begins.push_back(begin);
  }

  // From the last axis to the first, the written box grows to the full extent.
  std::vector<StridedCopy> borders;
  StridedView box = middle;
  for (size_t axis = padded.size(); axis-- > 0;) {
    const int64_t begin = begins[axis];
    const int64_t end = begin + box.shape[axis];
    box = box.Narrowed(axis, end > begin ? -begin : 0, padded[axis]);
    if (mode == "constant") {
      borders.push_back(StridedCopy::Fill(dtype, box.Narrowed(axis, 0, begin)));
      borders.push_back(StridedCopy::Fill(dtype, box.Narrowed(axis, end, padded[axis] - end)));
    } else {
      RepeatIntoMargins(dtype, mode, box, axis, begin, end, borders);
    }
  }

  return [dtype, is_constant = mode == "constant", copy = StridedCopy(dtype, kept, middle),
          borders = std::move(borders)](const RunContext& run) {
    copy.Run(run.input(0), run.output(0), run.pool());
    const void* fill = run.input(2) != nullptr ? run.input(2) : ZeroElement(dtype);
    for (const StridedCopy& border : borders) border.Run(is_constant ? fill : run.output(0), run.output(0), run.pool());
    return OkStatus();
  };
}

void ZeroElements(DataType dtype, void* target, int64_t count) {
  if (dtype == kString) {
    std::fill_n(static_cast<std::string*>(target), count, std::string());
  } else {
    std::memset(target, 0, count * ElementSize(dtype));
  }
}

StatusOr<Step> PrepareTrilu(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  const int64_t rows = x.shape[x.rank() - 2];
  const int64_t columns = x.shape.back();
  const int64_t k = context.has_input(1) ? std::clamp(context.ints(1)[0], -rows, columns) : 0;
  return [=, dtype = x.dtype, all_rows = x.count() / columns, size = static_cast<int64_t>(ElementSize(x.dtype)),
          upper = context.attributes().GetBool("upper")](const RunContext& run) {
    run.pool().ForRanges(all_rows, columns * size, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t border = std::clamp<int64_t>(row % rows + k + (upper ? 0 : 1), 0, columns);
        const int64_t kept = (row * columns + (upper ? border : 0)) * size;
        const int64_t blanked = (row * columns + (upper ? 0 : border)) * size;
        CopyElements(dtype, run.input<std::byte>(0) + kept, run.output<std::byte>(0) + kept,
                     upper ? columns - border : border);
        ZeroElements(dtype, run.output<std::byte>(0) + blanked, upper ? border : columns - border);
      }
    });
    return OkStatus();
  };
}

StatusOr<Step> PrepareReverseSequence(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  const bool time_first = context.attributes().GetInt("time_axis") == 0;
  const int64_t steps = x.shape[time_first ? 0 : 1];
  const int64_t batch = x.shape[time_first ? 1 : 0];
  const int64_t row = x.count() / (steps * batch);
  return [=, dtype = x.dtype, row_bytes = static_cast<int64_t>(row * ElementSize(x.dtype))](const RunContext& run) {
    const Span<const int64_t> lengths(run.input<int64_t>(1), batch);
    for (const int64_t length : lengths) {
      FRIT_REQUIRE(length >= 0 && length <= steps, "a sequence length is ", length, ", but must be from 0 to ", steps);
    }
    run.pool().ForRanges(steps * batch, row_bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t time = time_first ? i / batch : i % steps;
        const int64_t length = lengths[time_first ? i % batch : i / steps];
        const int64_t source = time < length ? i + (length - 1 - 2 * time) * (time_first ? batch : 1) : i;
        CopyElements(dtype, run.input<std::byte>(0) + source * row_bytes, run.output<std::byte>(0) + i * row_bytes,
                     row);
      }
    });
    return OkStatus();
  };
}

}  // namespace

void AddMovement(KernelTable& table) {
  table.Add("Transpose", kAllTypes, PrepareTranspose);
  table.Add("Slice", kAllTypes, PrepareSlice);
  table.Add("Expand", kAllTypes, PrepareExpand);
  table.Add("Tile", kAllTypes, PrepareTile);
  table.Add("Concat", kAllTypes, PrepareConcat);
  table.Add("Split", kAllTypes, PrepareSplit);
  table.Add("Pad", kAllTypes, PreparePad);
  table.Add("Trilu", kAllTypes, PrepareTrilu);
  table.Add("ReverseSequence", kAllTypes, PrepareReverseSequence);
}

}  // namespace frit::cpu
