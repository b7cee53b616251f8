#include "providers/cuda/operators/families.h"

namespace frit::cuda {
namespace {

StatusOr<Step> PrepareCheckOverflow(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  const bool is_packed = context.has_input(1);
  const OverflowArgs planned{.value = context.attributes().GetString("value").c_str(),
                             .count = x.count(),
                             .row_length = is_packed ? x.shape.back() : x.count()};
  return [planned, sequences = is_packed ? context.input(1).count() - 1 : 0](const RunContext& run) {
    OverflowArgs args = planned;
    args.input = run.input(0);
    args.rows = run.input<int64_t>(1) + sequences;
    args.fault = DeviceStream::Of(run).fault();
    const bool vectors = args.row_length % kHalvesPerVector == 0 && AddressAlignment(args.input) == kVectorBytes;
    const int64_t items = vectors ? args.count / kHalvesPerVector : args.count;
    return items > 0 ? Launch(run, CheckOverflowKernel(vectors), items, args) : OkStatus();
  };
}

}  // namespace

void AddCheckOverflow(KernelTable& table) { table.Add("frit.CheckOverflow", kAllTypes, PrepareCheckOverflow); }

}  // namespace frit::cuda
