#include <algorithm>
#include <cstring>

#include "providers/cpu/kernels/addressing.h"
#include "providers/cpu/kernels/block_copy.h"
#include "providers/cpu/kernels/families.h"

namespace frit::cpu {
namespace {

// A row that is one move is picked as its index is read, so that both streams of memory are in flight together.
template <size_t kBytes>
Step WordGatherStep(const Addressing& addressing) {
  return [addressing](const RunContext& run) {
    const std::byte* from = run.input<std::byte>(0);
    std::byte* to = run.output<std::byte>(0);
    return addressing.ForEach(run,
                              [=](int64_t i, int64_t offset) { std::memcpy(to + i * kBytes, from + offset, kBytes); });
  };
}

Step GatherStep(const PrepareContext& context, const Addressing& addressing) {
  const int64_t bytes = addressing.row_bytes();
  if (bytes == 4) return WordGatherStep<4>(addressing);
  if (bytes == 8) return WordGatherStep<8>(addressing);
  return [=, pick = ChooseRowPicker(context.input(0).dtype == kString)](const RunContext& run) {
    return addressing.Visit(run, [&](int64_t first, Span<const int64_t> offsets) {
      pick(run.input<std::byte>(0), run.output<std::byte>(0) + first * bytes, {}, offsets.data(), std::ssize(offsets),
           bytes);
    });
  };
}

// Applies the same offsets to each of `slabs` equal parts of the data.
Step SlabGatherStep(PrepareContext& context, const Addressing& addressing, int64_t slabs) {
  const TensorSpec& data = context.input(0);
  const int64_t slab_bytes = data.count() / slabs * static_cast<int64_t>(ElementSize(data.dtype));
  const size_t offsets_at = context.ReserveScratch(addressing.count() * sizeof(int64_t));
  return [=, pick = ChooseRowPicker(data.dtype == kString)](const RunContext& run) {
    auto* offsets = run.scratch<int64_t>(offsets_at);
    FRIT_TRY(addressing.Resolve(run, offsets));
    const int64_t picks = addressing.count();
    const int64_t bytes = addressing.row_bytes();
    run.pool().ForRanges(slabs * picks, bytes + 8, [&](int64_t begin, int64_t end, int /*worker*/) {
      // The rest of one slab, then whole slabs, then the start of another.
      while (begin < end) {
        const int64_t first = begin % picks;
        const int64_t count = std::min(picks - first, end - begin);
        const int64_t together = count == picks ? (end - begin) / picks : 1;
        pick(run.input<std::byte>(0) + begin / picks * slab_bytes, run.output<std::byte>(0) + begin * bytes,
             {together, slab_bytes, picks * bytes}, offsets + first, count, bytes);
        begin += together * count;
      }
    });
    return OkStatus();
  };
}

StatusOr<Step> PrepareGather(PrepareContext& context) {
  const TensorSpec& data = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), data.rank()));
  const Addressing addressing = Addressing::OfAxis(context, axis);
  const int64_t slabs = ElementCount(Span<const int64_t>(data.shape).first(axis));
  return slabs == 1 ? GatherStep(context, addressing) : SlabGatherStep(context, addressing, slabs);
}

StatusOr<Step> PrepareGatherElements(PrepareContext& context) {
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), context.input(0).rank()));
  Step by_element = GatherStep(context, Addressing::OfElements(context, axis).FetchingAhead());
  const std::optional<Addressing> rows = Addressing::OfExpandedElements(context, axis);
  if (!rows) return by_element;
  return [rows = *rows, by_row = GatherStep(context, *rows), by_element = std::move(by_element)](
             const RunContext& run) { return rows.RepeatsAlongRows(run) ? by_row(run) : by_element(run); };
}

StatusOr<Step> PrepareGatherND(PrepareContext& context) {
  return GatherStep(context, Addressing::OfTuples(context, context.attributes().GetInt("batch_dims")));
}

}  // namespace

void AddGather(KernelTable& table) {
  table.Add("Gather", kAllTypes, PrepareGather);
  table.Add("GatherElements", kAllTypes, PrepareGatherElements);
  table.Add("GatherND", kAllTypes, PrepareGatherND);
}

}  // namespace frit::cpu
