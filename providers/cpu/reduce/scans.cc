// Operators that walk along one axis in order.

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/reduce/combine.h"
#include "providers/cpu/reduce/lines.h"
#include "src/ops/reduce/reduced_axes.h"

namespace frit::cpu {
namespace {

// The row of the extreme element of each column, looking from the last row if `backwards`. NaN is the most extreme.
template <class T, bool kMax>
void FindExtremes(const T* x, const Lines& lines, int64_t columns, bool backwards, int64_t* found) {
  const int64_t first = backwards ? lines.size - 1 : 0;
  const int64_t step = backwards ? -1 : 1;
  const auto beats = [](T next, T best) { return !(kMax ? next <= best : next >= best) && !std::isnan(best); };
  std::fill_n(found, columns, first);
  if (lines.inner == 1) {
    T best = x[first];
    for (int64_t row = first, end = first + step * lines.size; row != end; row += step) {
      if (!beats(x[row], best)) [[likely]]
        continue;
      best = x[row];
      *found = row;
    }
    return;
  }
  std::array<T, Lines::kStrip> best;
  std::copy_n(x + first * lines.inner, columns, best.begin());
  for (int64_t row = first + step; row >= 0 && row < lines.size; row += step) {
    for (int64_t i = 0; i < columns; ++i) {
      const T next = x[row * lines.inner + i];
      const bool wins = beats(next, best[i]);
      best[i] = wins ? next : best[i];
      found[i] = wins ? row : found[i];
    }
  }
}

StatusOr<Step> PrepareArgExtremum(PrepareContext& context) {
  const Shape& shape = context.input(0).shape;
  FRIT_ASSIGN(const Shape axes, ReducedAxes(context.attributes(), {context.attributes().GetInt("axis")}, shape.size()));
  const Lines lines = axes.empty() ? Lines{1, 1, 1} : Lines::Along(shape, static_cast<int>(axes[0]));
  const bool backwards = context.attributes().GetBool("select_last_index");
  return DispatchAccumulator(context.input(0).dtype, [&]<class T>() -> Step {
    const auto find = context.node().is("ArgMax") ? FindExtremes<T, true> : FindExtremes<T, false>;
    return [=, source = Converted<T>(context, context.input(0))](const RunContext& run) {
      const T* x = source.Read(run, 0);
      lines.ForEachStrip(run.pool(), [&](int64_t slice, int64_t column, int64_t columns) {
        find(x + slice * lines.size * lines.inner + column, lines, columns, backwards,
             run.output<int64_t>(0) + slice * lines.inner + column);
      });
      return OkStatus();
    };
  });
}

// Walks `rows` rows that are `stride` apart, which may be negative.
template <class T, Fold kFold>
void Accumulate(const T* x, T* y, int64_t rows, int64_t stride, int64_t columns, bool exclusive) {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  std::array<Total, Lines::kStrip> totals;
  std::fill_n(totals.begin(), columns, kFold == Fold::kSum ? 0 : 1);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) {
      const Total next = Combine<kFold, Total>(totals[i], x[row * stride + i]);
      y[row * stride + i] = static_cast<T>(exclusive ? totals[i] : next);
      totals[i] = next;
    }
  }
}

StatusOr<Step> PrepareCumulative(PrepareContext& context) {
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.ints(1)[0], context.input(0).rank()));
  const Lines lines = Lines::Along(context.input(0).shape, axis);
  const bool exclusive = context.attributes().GetBool("exclusive");
  const bool reverse = context.attributes().GetBool("reverse");
  return DispatchAccumulator(context.input(0).dtype, [&]<class T>() -> Step {
    const auto accumulate = context.node().is("CumSum") ? Accumulate<T, Fold::kSum> : Accumulate<T, Fold::kProduct>;
    const Converted<T> source(context, context.input(0));
    const Converted<T> target(context, context.output(0));
    return [=](const RunContext& run) {
      const T* x = source.Read(run, 0);
      lines.ForEachStrip(run.pool(), [&](int64_t slice, int64_t column, int64_t columns) {
        const int64_t start = (slice * lines.size + (reverse ? lines.size - 1 : 0)) * lines.inner + column;
        accumulate(x + start, target.Target(run) + start, lines.size, reverse ? -lines.inner : lines.inner, columns,
                   exclusive);
      });
      target.Finish(run);
      return OkStatus();
    };
  });
}

}  // namespace

void AddScans(KernelTable& table) {
  for (const char* op : {"ArgMax", "ArgMin"}) table.Add(op, kNumberTypes, PrepareArgExtremum);
  for (const char* op : {"CumSum", "CumProd"}) table.Add(op, kNumberTypes, PrepareCumulative);
}

}  // namespace frit::cpu
