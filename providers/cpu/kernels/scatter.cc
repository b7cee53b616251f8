#include <algorithm>
#include <functional>
#include <type_traits>

#include "providers/cpu/kernels/addressing.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/strided_copy.h"

namespace frit::cpu {
namespace {

// Row i of `values` belongs at offsets[i].
struct Updates {
  const void* values;
  const int64_t* offsets;
  int64_t count;
  int64_t row;
};

// Applies, in order, those parts of the updates that fall in the elements [begin, end) of the result.
using ApplyFunction = void (*)(Updates updates, void* result, int64_t begin, int64_t end);

struct Overwrite {};
// NaN wins in these two.
struct Larger {
  auto operator()(auto a, auto b) const { return a < b || b != b ? b : a; }
};
struct Smaller {
  auto operator()(auto a, auto b) const { return b < a || b != b ? b : a; }
};

template <class T, class Combine>
void Apply(Updates updates, void* result, int64_t begin, int64_t end) {
  const T* from = static_cast<const T*>(updates.values);
  for (int64_t i = 0; i < updates.count; ++i, from += updates.row) {
    const int64_t offset = updates.offsets[i];
    const int64_t first = std::max<int64_t>(begin - offset, 0);
    const int64_t last = std::min(end - offset, updates.row);
    T* to = static_cast<T*>(result) + offset;
    if constexpr (!std::is_same_v<Combine, Overwrite>) {
      for (int64_t j = first; j < last; ++j) to[j] = static_cast<T>(Combine()(to[j], from[j]));
    } else if (last - first == 1) {
      to[first] = from[first];
    } else if (first < last) {
      std::copy(from + first, from + last, to + first);
    }
  }
}

constexpr TypeSet kReducibleTypes = kFloat32 | kFloat64 | kIntegerTypes | kBool;

StatusOr<ApplyFunction> ChooseApply(std::string_view reduction, DataType dtype) {
  if (reduction == "none")
    return DispatchElement(dtype, []<class T>() -> ApplyFunction { return Apply<T, Overwrite>; });
  if (dtype == kBool) return reduction == "add" || reduction == "max" ? Apply<bool, Larger> : Apply<bool, Smaller>;
  return Dispatch<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      dtype, [&]<class T>() -> StatusOr<ApplyFunction> {
        // Integers wrap around.
        using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
        if (reduction == "add") return Apply<T, std::plus<Sum>>;
        if (reduction == "mul") return Apply<T, std::multiplies<Sum>>;
        return reduction == "max" ? Apply<T, Larger> : Apply<T, Smaller>;
      });
}

StatusOr<Step> ScatterStep(PrepareContext& context, const Addressing& addressing) {
  const TensorSpec& data = context.input(0);
  FRIT_ASSIGN(const ApplyFunction apply, ChooseApply(context.attributes().GetString("reduction"), data.dtype));
  // Each thread owns a part of the result and reads all the offsets, so repeated indices keep their order. That
  // pays only where rows are long.
  const int64_t parts = addressing.row() >= 16 && context.input(2).count() >= 1 << 15 ? context.threads() : 1;
  const size_t offsets_at = context.ReserveScratch(addressing.count() * sizeof(int64_t));
  return [=, part = CeilDiv(data.count(), parts),
          copy = StridedCopy(data.dtype, StridedView::Dense(data.shape))](const RunContext& run) {
    auto* offsets = run.scratch<int64_t>(offsets_at);
    FRIT_TRY(addressing.Resolve(run, offsets));
    if (run.input(0) != run.output(0)) copy.Run(run.input(0), run.output(0), run.pool());
    run.pool().ForEach(parts, [&](int64_t task, int /*worker*/) {
      apply({run.input(2), offsets, addressing.count(), addressing.row()}, run.output(0), task * part,
            (task + 1) * part);
    });
    return OkStatus();
  };
}

StatusOr<Step> PrepareScatterElements(PrepareContext& context) {
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), context.input(0).rank()));
  return ScatterStep(context, Addressing::OfElements(context, axis));
}

StatusOr<Step> PrepareScatterND(PrepareContext& context) {
  return ScatterStep(context, Addressing::OfTuples(context, 0));
}

bool CanReduce(const Node& node) {
  return node.attributes.GetString("reduction") == "none" || kReducibleTypes.contains(node.input(0)->dtype());
}

StatusOr<Step> PrepareTensorScatter(PrepareContext& context) {
  const TensorSpec& cache = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), cache.rank()));
  const int64_t batch = cache.shape[0];
  const int64_t capacity = cache.shape[axis];
  const int64_t length = context.input(1).shape[axis];
  const int64_t row = Strides(cache.shape)[axis];
  const int64_t sequences = cache.count() / (capacity * row);
  const auto row_bytes = static_cast<int64_t>(row * ElementSize(cache.dtype));
  return [=, dtype = cache.dtype, circular = context.attributes().GetString("mode") == "circular",
          copy = StridedCopy(cache.dtype, StridedView::Dense(cache.shape))](const RunContext& run) {
    const auto* starts = run.input<int64_t>(2);
    for (int64_t b = 0; starts != nullptr && !circular && b < batch; ++b) {
      FRIT_REQUIRE(starts[b] >= 0 && starts[b] <= capacity - length, length, " positions from write index ", starts[b],
                   " do not fit a cache of ", capacity);
    }
    if (run.input(0) != run.output(0)) copy.Run(run.input(0), run.output(0), run.pool());
    run.pool().ForRanges(sequences, length * row_bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t start =
            starts == nullptr ? 0 : (starts[i / (sequences / batch)] % capacity + capacity) % capacity;
        const int64_t before_wrap = std::min(length, capacity - start);
        const std::byte* from = run.input<std::byte>(1) + i * length * row_bytes;
        std::byte* to = run.output<std::byte>(0) + i * capacity * row_bytes;
        CopyElements(dtype, from, to + start * row_bytes, before_wrap * row);
        CopyElements(dtype, from + before_wrap * row_bytes, to, (length - before_wrap) * row);
      }
    });
    return OkStatus();
  };
}

// frit.AppendCache. In place, it writes the added tokens and nothing else.
StatusOr<Step> PrepareAppendCache(PrepareContext& context) {
  const TensorSpec& present = context.output(0);
  const int64_t batch = present.shape[0];
  const int64_t heads = present.shape[1];
  const int64_t capacity = present.shape[2];
  const int64_t stored = context.input(0).shape[2];
  const int64_t added = context.input(1).shape[2];
  const auto token = static_cast<int64_t>(present.shape[3] * ElementSize(present.dtype));
  return [=](const RunContext& run) {
    const auto* starts = run.input<int64_t>(2);
    for (int64_t b = 0; b < batch; ++b) {
      FRIT_REQUIRE(starts[b] >= 0 && starts[b] <= std::min(stored, capacity - added), added, " tokens after ",
                   starts[b], " do not fit a cache that grows from ", stored, " to ", capacity);
    }
    const bool in_place = stored == capacity && run.input(0) == run.output(0);
    const int64_t bytes = (in_place ? added : capacity) * token;
    run.pool().ForRanges(batch * heads, bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t start = starts[i / heads];
        std::byte* to = run.output<std::byte>(0) + i * capacity * token;
        std::copy_n(run.input<std::byte>(1) + i * added * token, added * token, to + start * token);
        if (in_place) continue;
        std::copy_n(run.input<std::byte>(0) + i * stored * token, start * token, to);
        std::fill(to + (start + added) * token, to + capacity * token, std::byte());
      }
    });
    return OkStatus();
  };
}

}  // namespace

void AddScatter(KernelTable& table) {
  table.Add("ScatterElements", kAllTypes, PrepareScatterElements).accepts = CanReduce;
  table.Add("ScatterND", kAllTypes, PrepareScatterND).accepts = CanReduce;
  table.Add("TensorScatter", kAllTypes, PrepareTensorScatter);
  table.Add("frit.AppendCache", kAllTypes, PrepareAppendCache);
}

}  // namespace frit::cpu
