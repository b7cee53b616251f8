#pragma once

#include <cstdint>
#include <optional>

#include "providers/cpu/quantized/integer_tile.h"
#include "providers/cpu/quantized/levels.h"

// The epilogue of an integer convolution or product: from its sums, while they are in the first-level cache, to its
// result.
namespace frit::cpu {

// One number for each filter, or one for all.
template <class T>
struct PerFilter {
  const T* values;  // May be null.
  bool is_single;
};

// For filter f, an int32 result is the sum, and a float32 one is
//
//   (sum + addends[f]) * (factor * scales[f] / divisor) + shifts[f] / divisor
//
// within the bounds. A level is that, rounded, then looked up in the table, and then added to the residual.
struct Requantization {
  DataType dtype;
  PerFilter<int32_t> addends;
  PerFilter<float> scales, shifts;
  float factor, divisor;
  Rounding rounding;
  const LevelTable* table;  // May be null.
  const uint8_t* residual;  // May be null. Laid out like the result, and the first operand of `addition`.
  LevelArithmetic addition;
  void* result;  // [positions, filters]
  int64_t filters;
};

// Which filters a block of sums belongs to. Each row may be read to a multiple of kIntegerPanelColumns, or to the end
// of a vector of levels if that is nearer.
struct FilterRange {
  static constexpr int64_t kMost = 64;

  int64_t first, count;
  // The sums lack the image's zero point times the total of each filter's weights.
  int32_t zero_point;
  const int32_t* totals;
};

// The rows of `sums` count from `position`.
void Requantize(const Requantization& to, int64_t position, const FilterRange& filters, const IntegerSums& sums);

// Reads a node's Requantization in each run, as scales and biases need not be constant.
class Requantizer {
 public:
  Requantizer(const PrepareContext& context, int64_t filters);

  // Points into this object.
  Requantization For(const RunContext& run, void* result) const;

 private:
  static constexpr size_t kAbsent = SIZE_MAX;
  struct Input {
    template <class T>
    PerFilter<T> Read(const RunContext& run) const {
      return {run.input<T>(index), is_single};
    }

    size_t index = kAbsent;
    bool is_single = true;
  };

  DataType dtype_;
  int64_t filters_;
  Bounds bounds_;
  Input addends_, scales_, shifts_;
  size_t factor_ = kAbsent, result_scale_ = kAbsent;
  std::optional<LevelTable> table_;
  std::optional<LevelArithmetic::Plan> addition_;
};

}  // namespace frit::cpu
