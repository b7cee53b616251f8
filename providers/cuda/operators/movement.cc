#include <algorithm>

#include "providers/cuda/operators/view_copy.h"
#include "providers/cuda/supported.h"

namespace frit::cuda {
namespace {

struct Part {
  size_t input, output;
  ViewCopy copy;
};

Step CopyParts(std::vector<Part> parts) {
  return [parts = std::move(parts)](const RunContext& run) {
    for (const Part& part : parts) part.copy.Run(run, run.input(part.input), run.output(part.output));
    return OkStatus();
  };
}

Step ReadView(const PrepareContext& context, const StridedView& view) {
  return CopyParts({{0, 0, ViewCopy(context.input(0).dtype, view, StridedView::Dense(view.shape))}});
}

StatusOr<Step> PrepareTranspose(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  return ReadView(context, TransposeView(x.shape, Permutation(context.attributes(), x.rank())));
}

StatusOr<Step> PrepareSlice(PrepareContext& context) {
  return ReadView(
      context, SliceView(context.input(0).shape, context.ints(1), context.ints(2), context.ints(3), context.ints(4)));
}

StatusOr<Step> PrepareExpand(PrepareContext& context) {
  return ReadView(context, ExpandView(context.input(0).shape, context.output(0).shape));
}

StatusOr<Step> PrepareTile(PrepareContext& context) {
  return ReadView(context, TileView(context.input(0).shape, context.ints(1)));
}

// Each axis that may be repeated is walked as two.
bool IsWalkableTile(const Node& node) {
  const size_t rank = node.input(0)->rank();
  const std::optional<Dims>& repeats = node.input(1)->fact.elements;
  return 2 * rank - (repeats ? std::ranges::count(*repeats, Dim(1)) : 0) <= kMaxRank;
}

StatusOr<Step> PrepareConcat(PrepareContext& context) {
  const TensorSpec& result = context.output(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), result.rank()));
  std::vector<Part> parts;
  Shape origin(result.rank(), 0);
  for (size_t n = 0; n < context.input_count(); ++n) {
    const TensorSpec& part = context.input(n);
    if (part.count() == 0) continue;
    parts.push_back({n, 0, CopyOverlap(result.dtype, part.shape, result.shape, origin)});
    origin[axis] += part.shape[axis];
  }
  return CopyParts(std::move(parts));
}

StatusOr<Step> PrepareSplit(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), x.rank()));
  const Shape sizes = context.ints(1);
  std::vector<Part> parts;
  Shape origin(x.rank(), 0);
  for (size_t n = 0; n < context.output_count(); ++n) {
    if (context.has_output(n)) parts.push_back({0, n, CopyOverlap(x.dtype, x.shape, context.output(n).shape, origin)});
    origin[axis] -= sizes.empty() ? CeilDiv(x.shape[axis], context.output_count()) : sizes[n];
  }
  return CopyParts(std::move(parts));
}

// `start` and `step` hold one number each.
Step Count(const TensorSpec& result, const Tensor& start, const Tensor& step) {
  RangeArgs planned{.type = ElementOf(result.dtype), .count = result.count()};
  if (kRealTypes.contains(result.dtype)) {
    planned.start = start.ToDoubles()[0];
    planned.step = step.ToDoubles()[0];
  } else {
    planned.integer_start = start.ToInts()[0];
    planned.integer_step = step.ToInts()[0];
  }
  return [planned](const RunContext& run) {
    RangeArgs args = planned;
    args.target = run.output(0);
    return Launch(run, RangeKernel(), args.count, args);
  };
}

StatusOr<Step> PrepareRange(PrepareContext& context) {
  return Count(context.output(0), context.input(0).contents, context.input(2).contents);
}

StatusOr<Step> PrepareConstantOfShape(PrepareContext& context) {
  const Attributes& attributes = context.attributes();
  const Tensor zero = Tensor::Scalar(0, kInt64);
  return Count(context.output(0), attributes.Has("value") ? attributes.GetTensor("value") : zero, zero);
}

}  // namespace

void AddMovement(KernelTable& table) {
  table.Add("Concat", kAllTypes, PrepareConcat);
  table.Add("ConstantOfShape", kAllTypes, PrepareConstantOfShape);
  table.Add("Expand", kAllTypes, PrepareExpand);
  table.Add("Range", kAllTypes, PrepareRange);
  table.Add("Slice", kAllTypes, PrepareSlice);
  table.Add("Split", kAllTypes, PrepareSplit);
  table.Add("Tile", kAllTypes, PrepareTile).accepts = IsWalkableTile;
  table.Add("Transpose", kAllTypes, PrepareTranspose);
}

}  // namespace frit::cuda
