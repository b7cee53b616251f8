#include <algorithm>
#include <cmath>

#include "providers/cuda/operators/families.h"
#include "src/ops/reduce/reduced_axes.h"

namespace frit::cuda {
namespace {

// What a reduction over nothing gives.
void SetInitial(ReduceArgs& args) {
  if (args.operation == Operation::kAdd) return;
  if (args.operation == Operation::kMul) {
    args.initial = 1;
    args.integer_initial = 1;
    return;
  }
  const bool highest = args.operation == Operation::kMin;
  args.initial = highest ? HUGE_VALF : -HUGE_VALF;
  const int64_t limit = args.type == Element::kInt64 ? INT64_MAX : args.type == Element::kBool ? 1 : INT32_MAX;
  args.integer_initial = highest ? limit : args.type == Element::kBool ? 0 : -limit - 1;
}

Step Reduce(const TensorSpec& x, const Shape& axes, ReduceArgs planned) {
  Shape kept = x.shape;
  Shape reduced(x.rank(), 1);
  for (const int64_t axis : axes) std::swap(kept[axis], reduced[axis]);
  planned.type = ElementOf(x.dtype);
  planned.kept = MakeWalk<1>(kept, {Strides(x.shape)});
  planned.reduced = MakeWalk<1>(reduced, {Strides(x.shape)});
  // An integer mean of nothing is zero.
  planned.mean = planned.mean && (IsFloat(planned.type) || planned.reduced.count > 0);
  SetInitial(planned);
  // Neighbouring threads should read neighbouring elements, provided that there are results enough to occupy them.
  const bool keeps_last = planned.kept.rank > 0 && planned.kept.strides[planned.kept.rank - 1][0] == 1;
  const bool is_shared =
      planned.reduced.count >= kWarpSize && (!keeps_last || planned.kept.count < planned.reduced.count);
  const Team team = is_shared ? TeamFor(planned.kept.count, planned.reduced.count) : Team::kThread;
  return [planned, kernel = ReduceKernel(planned.type, team)](const RunContext& run) {
    ReduceArgs args = planned;
    args.input = run.input(0);
    args.output = run.output(0);
    return Launch(run, kernel, args.kept.count, args);
  };
}

StatusOr<Step> PrepareReduce(const PrepareContext& context, Operation operation) {
  FRIT_ASSIGN(const Shape axes, ReducedAxes(context.attributes(), context.ints(1), context.input(0).rank()));
  return Reduce(context.input(0), axes, {.operation = operation, .mean = context.node().is("ReduceMean")});
}

StatusOr<Step> PrepareArgExtremum(PrepareContext& context) {
  const Attributes& attributes = context.attributes();
  FRIT_ASSIGN(const Shape axes, ReducedAxes(attributes, {attributes.GetInt("axis")}, context.input(0).rank()));
  return Reduce(context.input(0), axes,
                {.operation = context.node().is("ArgMax") ? Operation::kMax : Operation::kMin,
                 .finds_index = true,
                 .last_index = attributes.GetBool("select_last_index")});
}

StatusOr<Step> PrepareCumSum(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.ints(1)[0], x.rank()));
  const AccumulateArgs planned{.type = ElementOf(x.dtype),
                               .exclusive = context.attributes().GetBool("exclusive"),
                               .reverse = context.attributes().GetBool("reverse"),
                               .rows = x.count() / x.shape[axis],
                               .size = x.shape[axis],
                               .inner = Strides(x.shape)[axis]};
  return [planned](const RunContext& run) {
    AccumulateArgs args = planned;
    args.input = run.input(0);
    args.output = run.output(0);
    return Launch(run, AccumulateKernel(args.type), args.rows, args);
  };
}

}  // namespace

void AddReductions(KernelTable& table) {
  for (const auto& [op, operation] : {std::pair{"ReduceMax", Operation::kMax},
                                      {"ReduceMean", Operation::kAdd},
                                      {"ReduceMin", Operation::kMin},
                                      {"ReduceProd", Operation::kMul},
                                      {"ReduceSum", Operation::kAdd}}) {
    table.Add(op, kAllTypes, [operation](PrepareContext& context) { return PrepareReduce(context, operation); });
  }
  table.Add("ArgMax", kAllTypes, PrepareArgExtremum);
  table.Add("ArgMin", kAllTypes, PrepareArgExtremum);
  table.Add("CumSum", kAllTypes, PrepareCumSum);
}

}  // namespace frit::cuda
