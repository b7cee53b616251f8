#include <algorithm>
#include <functional>
#include <type_traits>

#include "providers/cpu/kernels/addressing.h"
#include "providers/cpu/kernels/combine_row.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/strided_copy.h"

namespace frit::cpu {
namespace {

// Row i of `values` belongs at offsets[i].
struct Updates {
  const std::byte* values;
  const int64_t* offsets;
  int64_t count;
  int64_t row_bytes;
};

// Applies, in order, those parts of the updates that fall in the bytes [begin, end) of the result. That range matters
// only to rows of several elements.
using ApplyFunction = void (*)(Updates updates, std::byte* result, int64_t begin, int64_t end);

struct Overwrite {};
// NaN wins in these two.
struct Larger {
  auto operator()(auto a, auto b) const { return a < b || b != b ? b : a; }
};
struct Smaller {
  auto operator()(auto a, auto b) const { return b < a || b != b ? b : a; }
};

template <class T, class Combine>
void Apply(Updates updates, std::byte* result, int64_t begin, int64_t end) {
  constexpr bool kOverwrites = std::is_same_v<Combine, Overwrite>;
  constexpr int64_t kWidth = sizeof(T);
  if (updates.row_bytes == kWidth) {
    const T* from = reinterpret_cast<const T*>(updates.values);
    for (int64_t i = 0; i < updates.count; ++i) {
      T& element = *reinterpret_cast<T*>(result + updates.offsets[i]);
      if constexpr (kOverwrites) {
        element = from[i];
      } else {
        element = static_cast<T>(Combine()(element, from[i]));
      }
    }
    return;
  }
  for (int64_t i = 0; i < updates.count; ++i) {
    const int64_t offset = updates.offsets[i];
    const int64_t first = std::max<int64_t>(begin - offset, 0);
    const int64_t count = (std::min(end - offset, updates.row_bytes) - first) / kWidth;
    if (count <= 0) continue;
    const T* from = reinterpret_cast<const T*>(updates.values + i * updates.row_bytes + first);
    T* to = reinterpret_cast<T*>(result + offset + first);
    if constexpr (kOverwrites) {
      std::copy_n(from, count, to);
    } else {
      CombineRow<T, Combine>(from, to, count);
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

// Repeated indices must keep their order. So threads share the updates only where those cannot meet. Otherwise each
// owns a part of the result and reads all the offsets, which pays only where rows are long.
StatusOr<Step> ScatterStep(PrepareContext& context, const Addressing& addressing, size_t offsets_at) {
  const TensorSpec& data = context.input(0);
  FRIT_ASSIGN(const ApplyFunction apply, ChooseApply(context.attributes().GetString("reduction"), data.dtype));
  const auto width = static_cast<int64_t>(ElementSize(data.dtype));
  const int64_t row_bytes = addressing.row_bytes();
  const int64_t runs = std::max<int64_t>(addressing.disjoint_runs(), 1);
  const bool has_owners = runs < context.threads() && row_bytes >= 16 * width && context.input(2).count() >= 1 << 15;
  return [=, owners = context.threads(), count = data.count(),
          copy = StridedCopy(data.dtype, StridedView::Dense(data.shape))](const RunContext& run) {
    auto* offsets = run.scratch<int64_t>(offsets_at);
    FRIT_TRY(addressing.Resolve(run, offsets));
    if (run.input(0) != run.output(0)) copy.Run(run.input(0), run.output(0), run.pool());
    const auto* values = run.input<std::byte>(2);
    auto* result = run.output<std::byte>(0);
    if (has_owners) {
      const int64_t part = CeilDiv(count, owners) * width;
      run.pool().ForEach(owners, [&](int64_t owner, int /*worker*/) {
        apply({values, offsets, addressing.count(), row_bytes}, result, owner * part, (owner + 1) * part);
      });
    } else {
      const int64_t length = addressing.count() / runs;
      run.pool().ForRanges(runs, length * (row_bytes + 8), [&](int64_t begin, int64_t end, int /*worker*/) {
        apply({values + begin * length * row_bytes, offsets + begin * length, (end - begin) * length, row_bytes},
              result, 0, count * width);
      });
    }
    return OkStatus();
  };
}

size_t ReserveOffsets(PrepareContext& context, const Addressing& addressing) {
  return context.ReserveScratch(addressing.count() * sizeof(int64_t));
}

StatusOr<Step> PrepareScatterElements(PrepareContext& context) {
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), context.input(0).rank()));
  const Addressing elements = Addressing::OfElements(context, axis);
  const size_t offsets_at = ReserveOffsets(context, elements);
  FRIT_ASSIGN(Step by_element, ScatterStep(context, elements, offsets_at));
  const std::optional<Addressing> rows = Addressing::OfExpandedElements(context, axis);
  if (!rows) return by_element;
  FRIT_ASSIGN(Step by_row, ScatterStep(context, *rows, offsets_at));
  return [rows = *rows, by_row = std::move(by_row), by_element = std::move(by_element)](const RunContext& run) {
    return rows.RepeatsAlongRows(run) ? by_row(run) : by_element(run);
  };
}

StatusOr<Step> PrepareScatterND(PrepareContext& context) {
  const Addressing tuples = Addressing::OfTuples(context, 0);
  return ScatterStep(context, tuples, ReserveOffsets(context, tuples));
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
