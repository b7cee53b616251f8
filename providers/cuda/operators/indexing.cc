#include <algorithm>

#include "providers/cuda/operators/planned_sort.h"
#include "providers/cuda/operators/view_copy.h"
#include "providers/cuda/supported.h"

namespace frit::cuda {
namespace {

// How a gather or a scatter pairs the rows of a dense tensor with rows of the data. Strides of the data count rows.
struct Indexing {
  Shape extents, index_strides, data_strides;  // Of the walk over the dense tensor's rows.
  Shape sizes, strides;                        // Of the axes of the data that the parts of an index name.
  int64_t row = 1;
  bool negative_gives_zero = false;
  Lines rivals;  // Of the dense tensor's rows. Only those in one line can name the same row of the data.
};

int64_t CountOf(const Shape& shape, size_t begin, size_t end) {
  return ElementCount(Span<const int64_t>(shape).subspan(begin, end - begin));
}

StatusOr<Indexing> AlongAxis(const PrepareContext& context) {
  const Shape& data = context.input(0).shape;
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), data.size()));
  return Indexing{.extents = {CountOf(data, 0, axis), context.input(1).count()},
                  .index_strides = {0, 1},
                  .data_strides = {data[axis], 0},
                  .sizes = {data[axis]},
                  .strides = {1},
                  .row = CountOf(data, axis + 1, data.size())};
}

StatusOr<Indexing> ByElement(const PrepareContext& context) {
  const Shape& data = context.input(0).shape;
  const Shape& indices = context.input(1).shape;
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), data.size()));
  Indexing indexing{indices, Strides(indices), Strides(data), {data[axis]}};
  indexing.strides = {std::exchange(indexing.data_strides[axis], 0)};
  indexing.rivals = LinesAlong(indices, axis);
  return indexing;
}

StatusOr<Indexing> ByTuple(const PrepareContext& context) {
  const Shape& data = context.input(0).shape;
  const Shape& indices = context.input(1).shape;
  const int64_t batch_axes = context.node().is("GatherND") ? context.attributes().GetInt("batch_dims") : 0;
  const int64_t depth = indices.back();
  const int64_t tuples = CountOf(indices, batch_axes, indices.size() - 1);
  const Shape sizes(data.begin() + batch_axes, data.begin() + batch_axes + depth);
  return Indexing{.extents = {CountOf(data, 0, batch_axes), tuples},
                  .index_strides = {tuples * depth, depth},
                  .data_strides = {ElementCount(sizes), 0},
                  .sizes = sizes,
                  .strides = Strides(sizes),
                  .row = CountOf(data, batch_axes + depth, data.size()),
                  .rivals = {.count = CountOf(data, 0, batch_axes), .extent = tuples}};
}

StatusOr<Indexing> ByPlace(const PrepareContext& context) {
  const Shape& packed = context.input(0).shape;
  return Indexing{.extents = {context.input(1).count()},
                  .index_strides = {1},
                  .data_strides = {0},
                  .sizes = {packed[1]},
                  .strides = {1},
                  .row = packed[2],
                  .negative_gives_zero = true};
}

// The arguments but for the addresses, for rows of `units` items.
IndexArgs ArgsOf(Indexing indexing, int64_t units) {
  IndexArgs args{.negative_gives_zero = indexing.negative_gives_zero, .depth = static_cast<int>(indexing.sizes.size())};
  for (int part = 0; part < args.depth; ++part) {
    args.sizes[part] = indexing.sizes[part];
    args.strides[part] = indexing.strides[part] * units;
  }
  for (int64_t& stride : indexing.data_strides) stride *= units;
  indexing.extents.push_back(units);
  indexing.index_strides.push_back(0);
  indexing.data_strides.push_back(1);
  args.walk = MakeWalk<2>(indexing.extents, {indexing.index_strides, indexing.data_strides});
  return args;
}

StatusOr<Step> PrepareIndexing(const PrepareContext& context, const Indexing& indexing) {
  const TensorSpec& data = context.input(0);
  const StridedView whole = StridedView::Dense(data.shape);
  return [indexing, scatters = context.has_input(2), copy = ViewCopy(data.dtype, whole, whole),
          row_bytes = static_cast<int64_t>(indexing.row * ElementSize(data.dtype)),
          index_type = ElementOf(context.input(1).dtype)](const RunContext& run) {
    if (scatters && run.input(0) != run.output(0)) copy.Run(run, run.input(0), run.output(0));
    const void* source = run.input(scatters ? 2 : 0);
    const int width = std::min(AlignmentOf(row_bytes), AddressAlignment(source, run.output(0)));
    IndexArgs args = ArgsOf(indexing, row_bytes / width);
    args.source = source;
    args.indices = run.input(1);
    args.target = run.output(0);
    args.fault = DeviceStream::Of(run).fault();
    args.index_type = index_type;
    args.scatters = scatters;
    return args.walk.count > 0 ? Launch(run, IndexKernel(width), args.walk.count, args) : OkStatus();
  };
}

// kNone for an operator that overwrites, or gathers.
Operation ReductionOf(const Attributes& attributes) {
  using enum Operation;
  for (const auto& [name, operation] : {std::pair{"add", kAdd}, {"mul", kMul}, {"min", kMin}, {"max", kMax}}) {
    if (attributes.Has("reduction") && attributes.GetString("reduction") == name) return operation;
  }
  return kNone;
}

bool CanReduce(const Node& node) {
  constexpr TypeSet kReducibleTypes = kArithmeticTypes | kUint8 | kBool;
  return ReductionOf(node.attributes) == Operation::kNone || kReducibleTypes.contains(node.input(0)->dtype());
}

// Names the row that each index means, sorts those, and folds the updates of each row into it.
StatusOr<Step> PrepareReducingScatter(PrepareContext& context, const Indexing& indexing, Operation operation) {
  const TensorSpec& data = context.input(0);
  const DataType row_type = data.count() / indexing.row <= INT32_MAX ? kInt32 : kInt64;
  NameRowsArgs naming{.index = ArgsOf(indexing, 1), .row_type = ElementOf(row_type)};
  naming.index.index_type = ElementOf(context.input(1).dtype);
  const FoldUpdatesArgs folding{.type = ElementOf(data.dtype),
                                .row_type = naming.row_type,
                                .operation = operation,
                                .items = context.input(2).count(),
                                .row_length = indexing.row,
                                .lines = indexing.rivals};
  FRIT_ASSIGN(const PlannedSort sort,
              PlannedSort::Plan(context, row_type, indexing.rivals, indexing.rivals.extent, /*descending=*/false));
  const int64_t count = naming.index.walk.count;
  const size_t named = context.ReserveScratch(count * ElementSize(row_type));
  const size_t sorted = context.ReserveScratch(count * ElementSize(row_type));
  const size_t positions = context.ReserveScratch(count * sizeof(int64_t));
  const StridedView whole = StridedView::Dense(data.shape);
  return [=, copy = ViewCopy(data.dtype, whole, whole)](const RunContext& run) {
    if (run.input(0) != run.output(0)) copy.Run(run, run.input(0), run.output(0));
    NameRowsArgs names = naming;
    names.index.indices = run.input(1);
    names.index.target = run.scratch(named);
    names.index.fault = DeviceStream::Of(run).fault();
    CommandsOf(run).Launch(NameRowsKernel(), count, names);
    sort.Run(run, run.scratch(named), run.scratch(sorted), run.scratch<int64_t>(positions));
    FoldUpdatesArgs args = folding;
    args.updates = run.input(2);
    args.rows = run.scratch(sorted);
    args.positions = run.scratch<int64_t>(positions);
    args.target = run.output(0);
    return Launch(run, FoldUpdatesKernel(), args.items, args);
  };
}

}  // namespace

void AddIndexing(KernelTable& table) {
  const auto add = [&](std::string_view op, StatusOr<Indexing> (*describe)(const PrepareContext&)) -> auto& {
    return table.Add(op, kAllTypes, [describe](PrepareContext& context) -> StatusOr<Step> {
      FRIT_ASSIGN(const Indexing indexing, describe(context));
      FRIT_REQUIRE(ElementCount(indexing.sizes) > 0, "every index is out of range for an axis of size 0");
      const Operation reduction = ReductionOf(context.attributes());
      if (reduction == Operation::kNone || context.input(2).count() == 0) return PrepareIndexing(context, indexing);
      return PrepareReducingScatter(context, indexing, reduction);
    });
  };
  add("Gather", AlongAxis);
  add("GatherElements", ByElement);
  add("GatherND", ByTuple);
  add("frit.UnpackTokens", ByPlace);
  add("ScatterElements", ByElement).accepts = CanReduce;
  add("ScatterND", ByTuple).accepts = CanReduce;
}

}  // namespace frit::cuda
