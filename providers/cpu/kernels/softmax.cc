#include <cmath>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/reduce/lines.h"
#include "providers/cpu/reduce/short_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/kernels/softmax.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "hwy/contrib/math/math-inl.h"
#include "providers/cpu/simd/math-inl.h"
#include "providers/cpu/simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// A share too small to be a normal number is zero, like such a power, as Intel's processors are slow to compute one.
HWY_INLINE Floats Share(Floats power, Floats sum, Floats reciprocal) {
  const Floats least = hn::Mul(sum, Splat(std::numeric_limits<float>::min()));
  return hn::Mul(hn::IfThenZeroElse(hn::Lt(power, least), power), reciprocal);
}

// The sum of e^(x - largest) over a row, whose powers go to `y` unless only their logarithms are wanted. Arithmetic
// bounds this loop, so it also fetches the row `ahead`.
template <bool kLogarithm>
HWY_INLINE float SumPowers(const float* x, float* y, int64_t size, Floats largest, int64_t ahead) {
  const auto power = [&](int64_t i) HWY_ATTR {
    const Floats result = ExpOfNonPositive(hn::Sub(hn::LoadU(kFloats, x + i), largest));
    if (!kLogarithm) hn::StoreU(result, kFloats, y + i);
    return result;
  };
  // The last vector overlaps the one before.
  const int64_t rest = (size - 1) / kLanes * kLanes;
  Floats block = hn::IfThenZeroElse(hn::FirstN(kFloats, rest + kLanes - size), power(size - kLanes));
  double sum = 0;
  for (int64_t i = 0; i < rest; block = Splat(0)) {
    for (const int64_t end = std::min(i + 32 * kLanes, rest); i < end; i += kLanes) {
      __builtin_prefetch(x + ahead + i, 0, 2);
      __builtin_prefetch(y + (kLogarithm ? 0 : ahead) + i, 1, 2);
      block = hn::Add(block, power(i));
    }
    sum += hn::ReduceSum(kFloats, block);
  }
  return static_cast<float>(sum);
}

template <bool kLogarithm>
HWY_INLINE void Finish(const float* x, float* y, int64_t size, float largest, float sum) {
  const Floats norm = Splat(kLogarithm ? std::log(sum) : 1 / sum);
  const auto result = [&](int64_t i) HWY_ATTR {
    return kLogarithm ? hn::Sub(hn::Sub(hn::LoadU(kFloats, x + i), Splat(largest)), norm)
                      : Share(hn::LoadU(kFloats, y + i), Splat(sum), norm);
  };
  const Floats last = result(size - kLanes);
  for (int64_t i = 0; i + kLanes < size; i += kLanes) hn::StoreU(result(i), kFloats, y + i);
  hn::StoreU(last, kFloats, y + size - kLanes);
}

// For rows of more than a vector. Each phase takes a few rows, so that one need not wait for its maximum or its sum.
template <bool kLogarithm>
void SoftmaxOfRows(const float* x, float* y, int64_t rows, int64_t size) {
  constexpr int64_t kMostRows = 8;
  const int64_t batch = std::clamp<int64_t>(2048 / size, 1, kMostRows);
  for (int64_t first = 0; first < rows; first += batch) {
    const int64_t count = std::min(batch, rows - first);
    const int64_t ahead = first + 2 * batch <= rows ? batch * size : 0;
    float largest[kMostRows], sums[kMostRows];
    for (int64_t r = 0; r < count; ++r) largest[r] = Largest(x + r * size, size);
    for (int64_t r = 0; r < count; ++r) {
      sums[r] = SumPowers<kLogarithm>(x + r * size, y + r * size, size, Splat(largest[r]), ahead);
    }
    for (int64_t r = 0; r < count; ++r, x += size, y += size) Finish<kLogarithm>(x, y, size, largest[r], sums[r]);
  }
}

// A few long rows, as of a vocabulary, are cut into pieces, and the threads share each phase.
constexpr int64_t kFewRows = 7;
constexpr int64_t kLongRow = 1 << 15;

template <bool kLogarithm>
void SoftmaxOfLongRows(const float* x, float* y, int64_t rows, int64_t size, ThreadPool& pool) {
  constexpr int64_t kMostPieces = 64;
  const int64_t pieces = std::min(size / 4096, kMostPieces);
  const int64_t piece_size = size / pieces / kLanes * kLanes;
  const auto for_each_piece = [&](int64_t cost, absl::FunctionRef<void(int64_t, int64_t, int64_t, int64_t)> body) {
    pool.ForRanges(rows * pieces, piece_size * cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t row = i / pieces, piece = i % pieces;
        body(row, piece, row * size + piece * piece_size, piece + 1 < pieces ? piece_size : size - piece * piece_size);
      }
    });
  };
  float parts[kFewRows][kMostPieces], largest[kFewRows], sums[kFewRows];
  for_each_piece(8, [&](int64_t row, int64_t piece, int64_t start, int64_t count)
                        HWY_ATTR { parts[row][piece] = Largest(x + start, count); });
  for (int64_t row = 0; row < rows; ++row) largest[row] = *std::max_element(parts[row], parts[row] + pieces);
  for_each_piece(16, [&](int64_t row, int64_t piece, int64_t start, int64_t count) HWY_ATTR {
    parts[row][piece] = SumPowers<kLogarithm>(x + start, y + start, count, Splat(largest[row]), 0);
  });
  for (int64_t row = 0; row < rows; ++row)
    sums[row] = static_cast<float>(std::accumulate(parts[row], parts[row] + pieces, 0.0));
  for_each_piece(8, [&](int64_t row, int64_t /*piece*/, int64_t start, int64_t count)
                        HWY_ATTR { Finish<kLogarithm>(x + start, y + start, count, largest[row], sums[row]); });
}

// Down a strip of a [size, stride] matrix, with one column in each lane. It is swept row by row, in the order of
// memory. `y` may be `x`.
template <bool kLogarithm>
void SoftmaxOfColumns(const float* x, float* y, int64_t columns, int64_t size, int64_t stride) {
  constexpr int64_t kStrip = Lines::kStripBytes / sizeof(float);
  HWY_ALIGN float largest[kStrip], sums[kStrip], excess[kStrip];
  const auto sweep = [&](const auto& body) HWY_ATTR {
    for (int64_t i = 0; i < size * stride; i += stride) {
      ForEachVector(columns, [&](auto at) HWY_ATTR { body(at, WholeVector{at.index}, x + i, y + i); });
    }
  };
  for (WholeVector own = {0}; own.index < columns; own.index += kLanes) {
    own.Store(Splat(kMinusInfinity), largest);
    own.Store(Splat(0), sums);
    own.Store(Splat(0), excess);
  }
  sweep([&](auto at, WholeVector own, const float* from, float* /*to*/)
            HWY_ATTR { own.Store(hn::Max(own.Load(largest), at.Load(from)), largest); });
  sweep([&](auto at, WholeVector own, const float* from, float* to) HWY_ATTR {
    const Floats shifted = hn::Sub(at.Load(from), own.Load(largest));
    const Floats power = ExpOfNonPositive(shifted);
    at.Store(kLogarithm ? shifted : power, to);
    // Kahan's summation, as one lane adds up a whole column.
    const Floats term = hn::Sub(power, own.Load(excess));
    const Floats before = own.Load(sums);
    const Floats after = hn::Add(before, term);
    own.Store(hn::Sub(hn::Sub(after, before), term), excess);
    own.Store(after, sums);
  });
  float* norms = largest;
  for (WholeVector own = {0}; own.index < columns; own.index += kLanes) {
    const Floats sum = own.Load(sums);
    own.Store(kLogarithm ? hn::IfThenElse(hn::IsNaN(sum), sum, hn::Log(kFloats, sum)) : hn::Div(Splat(1), sum), norms);
  }
  sweep([&](auto at, WholeVector own, const float* /*from*/, float* to) HWY_ATTR {
    at.Store(kLogarithm ? hn::Sub(at.Load(to), own.Load(norms)) : Share(at.Load(to), own.Load(sums), own.Load(norms)),
             to);
  });
}

template <bool kLogarithm>
void Softmax(const float* x, float* y, const Lines& lines, ThreadPool& pool) {
  constexpr int64_t kElementCost = 24;
  const int64_t size = lines.size;
  if (lines.inner > 1) {
    return lines.ForEachStrip(pool, sizeof(float), kElementCost, [&](int64_t slice, int64_t column, int64_t columns) {
      const int64_t start = slice * size * lines.inner + column;
      SoftmaxOfColumns<kLogarithm>(x + start, y + start, columns, size, lines.inner);
    });
  }
  if (lines.outer <= kFewRows && size >= kLongRow) return SoftmaxOfLongRows<kLogarithm>(x, y, lines.outer, size, pool);
  const bool by_rows = size >= 32 || (size > kLanes && lines.outer < kLanes);
  pool.ForRanges(lines.outer, size * kElementCost, [&](int64_t begin, int64_t end, int /*worker*/) {
    if (by_rows) return SoftmaxOfRows<kLogarithm>(x + begin * size, y + begin * size, end - begin, size);
    HWY_ALIGN float columns[kBatchBytes / sizeof(float)];
    const int64_t batch = BatchRows(size, sizeof(float));
    for (int64_t row = begin; row < end; row += batch) {
      const int64_t count = std::min(batch, end - row);
      // Zeros fill up the last vector.
      const int64_t padded = RoundUp(count, kLanes);
      for (int64_t i = 0; padded > count && i < size; ++i)
        hn::Store(Splat(0), kFloats, columns + i * batch + padded - kLanes);
      TransposeBatch(x + row * size, size, count, size, sizeof(float), columns, batch);
      SoftmaxOfColumns<kLogarithm>(columns, columns, padded, size, batch);
      TransposeBatch(columns, batch, size, count, sizeof(float), y + row * size, size);
    }
  });
}

void RunSoftmax(const float* x, float* y, const Lines& lines, bool logarithm, ThreadPool& pool) {
  (logarithm ? Softmax<true> : Softmax<false>)(x, y, lines, pool);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(RunSoftmax);

StatusOr<Step> PrepareSoftmax(PrepareContext& context) {
  const Shape& shape = context.input(0).shape;
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), shape.size()));
  return [lines = Lines::Along(shape, axis), logarithm = context.node().is("LogSoftmax")](const RunContext& run) {
    HWY_DYNAMIC_DISPATCH(RunSoftmax)(run.input<float>(0), run.output<float>(0), lines, logarithm, run.pool());
    return OkStatus();
  };
}

}  // namespace

void AddSoftmax(KernelTable& table) {
  table.Add("Softmax", kFloat32, PrepareSoftmax);
  table.Add("LogSoftmax", kFloat32, PrepareSoftmax);
}

}  // namespace frit::cpu
#endif
