// The operators that move elements in ways that a strided copy alone cannot.

#include <algorithm>

#include "providers/cuda/kernels/remap_catalog.h"
#include "providers/cuda/operators/view_copy.h"

namespace frit::cuda {
namespace {

// The widest units in which rows of `row_bytes` can move, `bytes` in all.
Units UnitsOf(const void* source, void* target, int64_t row_bytes, int64_t bytes) {
  const int width = std::min(AlignmentOf(row_bytes), AddressAlignment(source, target));
  return {.source = source, .target = target, .count = bytes / width, .width = width};
}

int64_t BytesOf(const TensorSpec& tensor) { return tensor.count() * ElementSize(tensor.dtype); }

// Of what follows `axis`.
int64_t RowBytesOf(const TensorSpec& tensor, int axis) {
  return Strides(tensor.shape)[axis] * ElementSize(tensor.dtype);
}

Step PadWithConstant(const TensorSpec& x, const TensorSpec& result, const Margins& margins) {
  return [bytes = BytesOf(result),
          fill = ViewCopy(x.dtype, ExpandView({}, result.shape), StridedView::Dense(result.shape)),
          inside = CopyOverlap(x.dtype, x.shape, result.shape, margins.before)](const RunContext& run) {
    run.input(2) != nullptr ? fill.Run(run, run.input(2), run.output(0)) : Zero(run, run.output(0), bytes);
    inside.Run(run, run.input(0), run.output(0));
    return OkStatus();
  };
}

// Negative margins remove positions first, and what is left is repeated.
Step PadByRepeating(const TensorSpec& x, const TensorSpec& result, const Margins& margins, RepeatArgs::Mode mode) {
  std::vector<RepeatArgs::Axis> axes;  // With strides in bytes.
  int64_t offset = 0;
  bool follows_whole_axis = false;
  for (int n = 0; n < x.rank(); ++n) {
    const int64_t before = margins.before[n], after = margins.after[n], stride = RowBytesOf(x, n);
    const bool is_whole = before == 0 && after == 0;
    int64_t extent = result.shape[n];
    // Each axis that is left costs the kernel a division.
    if (is_whole && follows_whole_axis) {
      extent *= axes.back().extent;
      axes.pop_back();
    }
    const int64_t begin = std::max<int64_t>(before, 0);
    axes.push_back({extent, begin, extent - begin - std::max<int64_t>(after, 0), stride});
    offset += (begin - before) * stride;
    follows_whole_axis = is_whole;
  }
  int64_t row_bytes = ElementSize(x.dtype);
  if (follows_whole_axis) {
    row_bytes *= axes.back().extent;
    axes.pop_back();
  }
  return [=, bytes = BytesOf(result)](const RunContext& run) {
    RepeatArgs args{.units = UnitsOf(run.input<std::byte>(0) + offset, run.output(0), row_bytes, bytes), .mode = mode};
    const int width = args.units.width;
    for (const auto& [extent, begin, kept, stride] : axes)
      args.axes[args.rank++] = {extent, begin, kept, stride / width};
    if (const int64_t row = row_bytes / width; row > 1) args.axes[args.rank++] = {row, 0, row, 1};
    return Launch(run, RepeatKernel(), args.units.count, args);
  };
}

StatusOr<Step> PreparePad(PrepareContext& context) {
  using enum RepeatArgs::Mode;
  const TensorSpec& x = context.input(0);
  const Margins margins = PadMargins(x.rank(), context.ints(1), context.ints(3));
  const std::string& mode = context.attributes().GetString("mode");
  if (mode == "constant") return PadWithConstant(x, context.output(0), margins);
  return PadByRepeating(x, context.output(0), margins, mode == "edge" ? kEdge : mode == "wrap" ? kWrap : kReflect);
}

StatusOr<Step> PrepareTrilu(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  const TriangleArgs planned{.units = {.count = x.count(), .width = static_cast<int>(ElementSize(x.dtype))},
                             .rows = x.shape[x.rank() - 2],
                             .columns = x.shape.back(),
                             .diagonal = context.has_input(1) ? context.ints(1)[0] : 0,
                             .upper = context.attributes().GetBool("upper")};
  return [planned](const RunContext& run) {
    TriangleArgs args = planned;
    args.units.source = run.input(0);
    args.units.target = run.output(0);
    return Launch(run, TriangleKernel(), args.units.count, args);
  };
}

StatusOr<Step> PrepareTensorScatter(PrepareContext& context) {
  const TensorSpec& cache = context.input(0);
  const TensorSpec& update = context.input(1);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), cache.rank()));
  const StridedView whole = StridedView::Dense(cache.shape);
  const WriteCacheArgs planned{.sequences = whole.strides[0] / whole.strides[axis - 1],
                               .length = update.shape[axis],
                               .capacity = cache.shape[axis],
                               .circular = context.attributes().GetString("mode") == "circular"};
  return [planned, copy = ViewCopy(cache.dtype, whole, whole), row_bytes = RowBytesOf(cache, axis),
          bytes = BytesOf(update)](const RunContext& run) {
    if (run.input(0) != run.output(0)) copy.Run(run, run.input(0), run.output(0));
    if (bytes == 0) return OkStatus();
    WriteCacheArgs args = planned;
    args.units = UnitsOf(run.input(1), run.output(0), row_bytes, bytes);
    args.starts = run.input<int64_t>(2);
    args.fault = DeviceStream::Of(run).fault();
    args.row = row_bytes / args.units.width;
    return Launch(run, WriteCacheKernel(), args.units.count, args);
  };
}

StatusOr<Step> PrepareReverseSequence(PrepareContext& context) {
  const auto time_axis = static_cast<int>(context.attributes().GetInt("time_axis"));
  const TensorSpec& x = context.input(0);
  return [time_axis, steps = x.shape[time_axis], batch = x.shape[1 - time_axis], bytes = BytesOf(x),
          strides = std::array{RowBytesOf(x, 0), RowBytesOf(x, 1)}](const RunContext& run) {
    const Units units = UnitsOf(run.input(0), run.output(0), strides[1], bytes);
    return Launch(run, ReverseKernel(), units.count,
                  ReverseArgs{.units = units,
                              .lengths = run.input<int64_t>(1),
                              .fault = DeviceStream::Of(run).fault(),
                              .steps = steps,
                              .batch = batch,
                              .step_stride = strides[time_axis] / units.width,
                              .batch_stride = strides[1 - time_axis] / units.width});
  };
}

}  // namespace

void AddRemapping(KernelTable& table) {
  table.Add("Pad", kAllTypes, PreparePad);
  table.Add("ReverseSequence", kAllTypes, PrepareReverseSequence);
  table.Add("TensorScatter", kAllTypes, PrepareTensorScatter);
  table.Add("Trilu", kAllTypes, PrepareTrilu);
}

}  // namespace frit::cuda
