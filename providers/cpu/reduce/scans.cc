// CumSum and CumProd. Floats run up their totals in double.

#include "providers/cpu/kernels/converted.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/reduce/lines.h"
#include "providers/cpu/reduce/walk.h"

namespace frit::cpu {
namespace {

// Threads that write parts of the same rows prefetch each other's cache lines, and are slower than one alone. So rows
// are shared out only if they are this long.
constexpr int64_t kLongRowBytes = 16 * Lines::kStripBytes;

// Otherwise a few slices are cut into pieces. One loop adds up each piece, and a second walks it from the total of
// those before. That is for sums whose order hardly shows: of integers, and of float32 in double.
int64_t PieceCount(const Lines& lines, DataType type, bool product) {
  const int64_t piece_rows = std::max<int64_t>(8192 / lines.inner, 32);
  const int64_t pieces = std::min<int64_t>(lines.size / piece_rows, 256) / 4 * 4;
  const bool has_enough_tasks = lines.outer >= 8 || lines.inner * ElementSize(type) >= kLongRowBytes;
  return product || type == kFloat64 || has_enough_tasks || pieces < 8 ? 1 : pieces;
}

class Cumulative {
 public:
  Cumulative(PrepareContext& context, const Lines& lines, DataType type, bool product)
      : source_(context, context.input(0), type),
        target_(context, context.output(0), type),
        lines_(lines),
        pieces_(PieceCount(lines, type, product)),
        width_(static_cast<int64_t>(ElementSize(type))),
        total_width_(type == kFloat32 ? 8 : width_),
        exclusive_(context.attributes().GetBool("exclusive")),
        reverse_(context.attributes().GetBool("reverse")),
        walk_(FindWalk(type, product)),
        walk_totals_(FindWalk(type == kFloat32 ? kFloat64 : type, product)) {
    if (pieces_ == 1) return;
    sums_ = context.ReserveScratch(lines.outer * pieces_ * lines.inner * total_width_);
    starts_ = context.ReserveScratch(lines.outer * pieces_ * lines.inner * total_width_);
  }

  Status operator()(const RunContext& run) const {
    const std::byte* x = source_.Read(run, 0);
    if (pieces_ == 1) {
      WalkPieces(run, x, target_.Target(run), nullptr, nullptr);
    } else {
      auto* sums = run.scratch<std::byte>(sums_);
      auto* starts = run.scratch<std::byte>(starts_);
      WalkPieces(run, x, nullptr, nullptr, sums);
      const Lines totals = {lines_.outer, pieces_, lines_.inner};
      ForEachStrip(run, totals, total_width_, [&](int64_t slice, int64_t column, int64_t columns) {
        const int64_t offset = (slice * pieces_ * lines_.inner + column) * total_width_;
        walk_totals_({sums + offset, starts + offset, pieces_, lines_.inner, columns, 1, /*exclusive=*/true});
      });
      WalkPieces(run, x, target_.Target(run), starts, sums);
    }
    target_.Finish(run);
    return OkStatus();
  }

 private:
  static void ForEachStrip(const RunContext& run, const Lines& lines, int64_t width,
                           absl::FunctionRef<void(int64_t, int64_t, int64_t)> body) {
    ThreadPool caller_alone(1);
    const bool shares = lines.outer > 1 || lines.inner * width >= kLongRowBytes;
    lines.ForEachStrip(shares ? run.pool() : caller_alone, width, 4 * width, body);
  }

  // `before` and `after` are [outer, pieces, inner], with the pieces in the order of the walk.
  void WalkPieces(const RunContext& run, const std::byte* x, std::byte* y, const std::byte* before,
                  std::byte* after) const {
    const int64_t steps = lines_.size / pieces_;
    const int64_t stride = reverse_ ? -lines_.inner : lines_.inner;
    // From step `first` of the slice of piece `index`.
    const auto walk = [&](int64_t index, int64_t column, int64_t first, int64_t count, int64_t lines,
                          int64_t line_stride, const std::byte* from) {
      const int64_t row = index / pieces_ * lines_.size + (reverse_ ? lines_.size - 1 - first : first);
      const auto shift = [](auto* base, int64_t bytes) { return base == nullptr ? nullptr : base + bytes; };
      const int64_t start = (row * lines_.inner + column) * width_;
      const int64_t total = (index * lines_.inner + column) * total_width_;
      walk_({x + start, shift(y, start), count, stride, lines, line_stride, exclusive_, shift(from, total),
             shift(after, total)});
    };
    // The last piece goes on over the steps that are left.
    const auto finish = [&](int64_t index, int64_t column, int64_t columns) {
      const int64_t left = lines_.size - pieces_ * steps;
      if (left > 0 && (index + 1) % pieces_ == 0) walk(index, column, pieces_ * steps, left, columns, 1, after);
    };
    const Lines pieces = {lines_.outer * pieces_, steps, lines_.inner};
    if (lines_.inner > 1) {
      return ForEachStrip(run, pieces, width_, [&](int64_t index, int64_t column, int64_t columns) {
        walk(index, column, index % pieces_ * steps, steps, columns, 1, before);
        finish(index, column, columns);
      });
    }
    const int64_t bundle = steps < 64 ? 64 : 4;
    run.pool().ForRanges(CeilDiv(pieces.outer, bundle), 32 * bundle * steps, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin * bundle; index < end * bundle; index += bundle) {
        const int64_t lines = std::min(bundle, pieces.outer - index);
        walk(index, 0, index % pieces_ * steps, steps, lines, pieces_ == 1 ? steps : steps * stride, before);
        finish(index + lines - 1, 0, 1);
      }
    });
  }

  ConvertedElements source_, target_;
  Lines lines_;
  int64_t pieces_;
  int64_t width_, total_width_;
  bool exclusive_, reverse_;
  WalkFunction walk_, walk_totals_;
  size_t sums_ = 0, starts_ = 0;
};

StatusOr<Step> PrepareCumulative(PrepareContext& context) {
  const TensorSpec& input = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.ints(1)[0], input.rank()));
  return Cumulative(context, Lines::Along(input.shape, axis), kHalfTypes.contains(input.dtype) ? kFloat32 : input.dtype,
                    context.node().is("CumProd"));
}

}  // namespace

void AddScans(KernelTable& table) {
  constexpr TypeSet kTypes = kFloatTypes | kIndexTypes | kUint32 | kUint64;
  for (const char* op : {"CumSum", "CumProd"}) table.Add(op, kTypes, PrepareCumulative);
}

}  // namespace frit::cpu
