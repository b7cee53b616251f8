#include "providers/cpu/vision/locating_pool.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "providers/cpu/vision/row_pool.h"

namespace frit::cpu {
namespace {

// The first of equal maxima wins, and a NaN beats any number. A window of padding alone has index -1.
// `rows` are the offsets, in rising order, of the input rows under this output row.
template <class T>
void LocateAlongRow(const AxisFilter& along, const std::optional<TapTable>& table, const T* x, Span<const int64_t> rows,
                    T* maxima, int64_t* indices) {
  if constexpr (std::is_same_v<T, float>) {
    if (table && !rows.empty()) return LocateMaxima(*table, x, rows, maxima, indices);
  }
  const int64_t step = along.step;
  for (const AxisFilter::Taps taps : along.taps) {
    T best = -std::numeric_limits<T>::infinity();
    int64_t where = rows.empty() || taps.count == 0 ? -1 : rows[0] + taps.first;
    for (const int64_t row : rows) {
      for (int64_t t = 0, index = row + taps.first; t < taps.count; ++t, index += step) {
        const T value = x[index];
        if (value > best || std::isnan(value)) {
          best = value;
          where = index;
        }
      }
    }
    *maxima++ = best;
    *indices++ = where;
  }
}

// Nothing, if the vector loop cannot serve.
std::optional<TapTable> TableOf(const AxisFilter& along, int64_t elements) {
  if (elements > std::numeric_limits<int32_t>::max()) return std::nullopt;
  TapTable table = {.most_taps = static_cast<int32_t>(MostTaps(along)),
                    .step = static_cast<int32_t>(std::min(along.step, elements))};
  for (const AxisFilter::Taps& taps : along.taps) {
    if (taps.count == 0) return std::nullopt;
    table.first.push_back(static_cast<int32_t>(taps.first));
    table.last.push_back(static_cast<int32_t>(taps.first + (taps.count - 1) * along.step));
  }
  return table;
}

int64_t ToColumnMajor(Span<const int64_t> extents, int64_t index) {
  int64_t result = 0;
  for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
    result = result * *extent + index % *extent;
    index /= *extent;
  }
  return result + index * ElementCount(extents);
}

template <class T>
Step LocatingStep(PrepareContext& context, const RowFilters& filters) {
  const Converted<T> input(context, context.input(0));
  const Converted<T> output(context, context.output(0));
  const int64_t most_rows = filters.MostLayers() * MostTaps(filters.down);
  const WorkerScratch<int64_t> row_lists(context, most_rows);
  const int64_t cost = 8 * filters.along.output * std::min<int64_t>(most_rows * MostTaps(filters.along) + 1, 1 << 16);
  return [=, shape = context.input(0).shape, table = TableOf(filters.along, context.input(0).count()),
          column_major = context.attributes().GetBool("storage_order")](const RunContext& run) {
    const T* x = input.Read(run, 0);
    const AxisFilter& down = filters.down;
    const int64_t length = filters.along.output;
    run.pool().ForRanges(filters.rows, cost, [&](int64_t begin, int64_t end, int worker) {
      int64_t* rows = row_lists.Get(run, worker);
      for (int64_t row = begin; row < end; ++row) {
        const AxisFilter::Taps& taps = down.taps[row % down.output];
        size_t count = 0;
        filters.ForEachLayer(row / down.output, [&](int64_t offset, double /*weight*/) {
          for (int64_t t = 0; t < taps.count; ++t) {
            rows[count++] = offset + (taps.first + t * down.step) * filters.along.input;
          }
        });
        std::sort(rows, rows + count);
        int64_t* indices = run.output<int64_t>(1) + row * length;
        LocateAlongRow(filters.along, table, x, {rows, count}, output.Target(run) + row * length, indices);
        for (int64_t i = 0; column_major && i < length; ++i) {
          if (indices[i] >= 0) indices[i] = ToColumnMajor(Spatial(shape), indices[i]);
        }
      }
    });
    output.Finish(run);
    return OkStatus();
  };
}

}  // namespace

Step LocatingMaxPoolStep(PrepareContext& context, std::vector<AxisFilter> filters) {
  // With taps on the last axis, a pixel is one element.
  if (AxisFilter& last = filters.back(); last.taps.empty()) {
    for (int64_t position = 0; position < last.output; ++position) last.taps.push_back({position, 1});
  }
  const RowFilters rows(std::move(filters));
  return context.input(0).dtype == kFloat64 ? LocatingStep<double>(context, rows) : LocatingStep<float>(context, rows);
}

}  // namespace frit::cpu
