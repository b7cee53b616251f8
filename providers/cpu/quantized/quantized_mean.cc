// cpu.QuantizedMean, on [outer, rows, columns]. Pieces of the rows are summed apart, in 16 bits, and then together.

#include <algorithm>

#include "providers/cpu/quantized/level_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/quantized_mean.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

void SumColumns(const uint8_t* x, int64_t rows, int64_t columns, uint8_t flip, uint16_t* sums) {
  const hn::ScalableTag<uint16_t> pairs;
  const hn::Rebind<uint8_t, decltype(pairs)> bytes;
  for (int64_t c = 0; c < columns; c += 2 * kLanes) {
    auto sum = hn::Zero(pairs);
    for (int64_t row = 0; row < rows; ++row) {
      // All rows but the last few can be read on into the next.
      const int64_t at = row * columns + c;
      const auto levels = hn::PromoteTo(pairs, LoadFirst(bytes, x + at, rows * columns - at));
      sum = hn::Add(sum, hn::Xor(levels, hn::Set(pairs, flip)));
    }
    StoreFirst(sum, pairs, sums + c, columns - c);
  }
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(SumColumns);

constexpr int64_t kMostPieceRows = UINT16_MAX / UINT8_MAX;
// A piece stays in the first-level cache while its columns are summed.
constexpr int64_t kPieceBytes = 24 << 10;
constexpr int64_t kFewestPieceRows = 32;

StatusOr<Step> PrepareMean(PrepareContext& context) {
  const Shape& shape = context.input(0).shape;
  const auto [first, last] = std::ranges::minmax(context.ints(1));
  const int64_t outer = ElementCount(Shape(shape.begin(), shape.begin() + first));
  const int64_t rows = ElementCount(Shape(shape.begin() + first, shape.begin() + last + 1));
  const int64_t columns = context.output(0).count() / outer;
  const int64_t piece_rows = std::clamp(kPieceBytes / columns, kFewestPieceRows, kMostPieceRows);
  const int64_t pieces = CeilDiv(rows, piece_rows);
  const size_t scratch = context.ReserveScratch(outer * pieces * columns * sizeof(uint16_t));
  return [=, dtype = context.input(0).dtype](const RunContext& run) {
    const auto from = LevelArithmetic::Operand::Of(run, 2, dtype);
    auto* sums = run.scratch<uint16_t>(scratch);
    run.pool().ForRanges(outer * pieces, piece_rows * columns, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = i % pieces * piece_rows;
        HWY_DYNAMIC_DISPATCH(SumColumns)
        (run.input<uint8_t>(0) + (i / pieces * rows + row) * columns, std::min(piece_rows, rows - row), columns,
         from.flip, sums + i * columns);
      }
    });
    const double factor = from.scale / static_cast<double>(rows);
    run.pool().ForRanges(outer * columns, 4 * pieces + 4, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin, item = begin / columns; i < end; ++i) {
        if (i == (item + 1) * columns) ++item;
        int64_t total = -rows * from.zero_point;
        for (int64_t piece = 0; piece < pieces; ++piece) total += sums[i + (item * (pieces - 1) + piece) * columns];
        run.output<float>(0)[i] = static_cast<float>(static_cast<double>(total) * factor);
      }
    });
    return OkStatus();
  };
}

}  // namespace

void AddQuantizedMean(KernelTable& table) { table.Add("cpu.QuantizedMean", kInt8 | kUint8, PrepareMean); }

}  // namespace frit::cpu
#endif
