#include "providers/cuda/operators/planned_sort.h"

namespace frit::cuda {
namespace {

StatusOr<Step> PrepareTopK(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), x.rank()));
  FRIT_ASSIGN(const PlannedSort sort, PlannedSort::Plan(context, x.dtype, LinesAlong(x.shape, axis), context.ints(1)[0],
                                                        context.attributes().GetBool("largest")));
  return [sort](const RunContext& run) {
    sort.Run(run, run.input(0), run.output(0), run.output<int64_t>(1));
    return OkStatus();
  };
}

}  // namespace

void AddSelection(KernelTable& table) { table.Add("TopK", kAllTypes, PrepareTopK); }

}  // namespace frit::cuda
