#include "providers/cpu/reduce/short_rows.h"

#include <cstring>

#include "hwy/highway.h"

// Wider vectors shuffle no faster across their 128-bit blocks, so this is compiled for the baseline alone.
HWY_BEFORE_NAMESPACE();
namespace frit::cpu {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Quad = hn::Vec<hn::Full128<float>>;
constexpr hn::Full128<float> kQuad;

template <size_t kWidth>
void TransposeElements(const std::byte* x, int64_t x_stride, int64_t rows, int64_t columns, std::byte* y,
                       int64_t y_stride) {
  for (int64_t column = 0; column < columns; ++column) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(y + (column * y_stride + row) * kWidth, x + (row * x_stride + column) * kWidth, kWidth);
    }
  }
}

// In each of these, the last step overlaps the one before.
void TransposeQuads(const float* x, int64_t x_stride, int64_t rows, int64_t columns, float* y, int64_t y_stride) {
  for (int64_t i = 0; i < rows; i += 4) {
    for (int64_t j = 0; j < columns; j += 4) {
      const int64_t row = std::min(i, rows - 4);
      const int64_t column = std::min(j, columns - 4);
      const float* from = x + row * x_stride + column;
      const Quad a = hn::LoadU(kQuad, from), b = hn::LoadU(kQuad, from + x_stride);
      const Quad c = hn::LoadU(kQuad, from + 2 * x_stride), d = hn::LoadU(kQuad, from + 3 * x_stride);
      const Quad ac_low = hn::InterleaveLower(kQuad, a, c), ac_high = hn::InterleaveUpper(kQuad, a, c);
      const Quad bd_low = hn::InterleaveLower(kQuad, b, d), bd_high = hn::InterleaveUpper(kQuad, b, d);
      float* to = y + column * y_stride + row;
      hn::StoreU(hn::InterleaveLower(kQuad, ac_low, bd_low), kQuad, to);
      hn::StoreU(hn::InterleaveUpper(kQuad, ac_low, bd_low), kQuad, to + y_stride);
      hn::StoreU(hn::InterleaveLower(kQuad, ac_high, bd_high), kQuad, to + 2 * y_stride);
      hn::StoreU(hn::InterleaveUpper(kQuad, ac_high, bd_high), kQuad, to + 3 * y_stride);
    }
  }
}

template <int kColumns>
void Deinterleave(const float* x, int64_t rows, float* y, int64_t y_stride) {
  for (int64_t i = 0; i < rows; i += 4) {
    const int64_t row = std::min(i, rows - 4);
    Quad a, b, c;
    if constexpr (kColumns == 2) {
      hn::LoadInterleaved2(kQuad, x + 2 * row, a, b);
    } else {
      hn::LoadInterleaved3(kQuad, x + 3 * row, a, b, c);
      hn::StoreU(c, kQuad, y + 2 * y_stride + row);
    }
    hn::StoreU(a, kQuad, y + row);
    hn::StoreU(b, kQuad, y + y_stride + row);
  }
}

template <int kRows>
void Interleave(const float* x, int64_t x_stride, int64_t columns, float* y) {
  for (int64_t i = 0; i < columns; i += 4) {
    const int64_t column = std::min(i, columns - 4);
    const Quad a = hn::LoadU(kQuad, x + column), b = hn::LoadU(kQuad, x + x_stride + column);
    if constexpr (kRows == 2) {
      hn::StoreInterleaved2(a, b, kQuad, y + 2 * column);
    } else {
      hn::StoreInterleaved3(a, b, hn::LoadU(kQuad, x + 2 * x_stride + column), kQuad, y + 3 * column);
    }
  }
}

}  // namespace

void TransposeBatch(const void* source, int64_t source_stride, int64_t rows, int64_t columns, int64_t width,
                    void* target, int64_t target_stride) {
  if (width == 4 && std::max(rows, columns) >= 4 && std::min(rows, columns) >= 2) {
    const auto* x = static_cast<const float*>(source);
    auto* y = static_cast<float*>(target);
    if (std::min(rows, columns) >= 4) return TransposeQuads(x, source_stride, rows, columns, y, target_stride);
    if (columns < 4 && source_stride == columns) {
      return (columns == 2 ? Deinterleave<2> : Deinterleave<3>)(x, rows, y, target_stride);
    }
    if (rows < 4 && target_stride == rows)
      return (rows == 2 ? Interleave<2> : Interleave<3>)(x, source_stride, columns, y);
  }
  const auto transpose = width == 1 ? TransposeElements<1> : width == 4 ? TransposeElements<4> : TransposeElements<8>;
  transpose(static_cast<const std::byte*>(source), source_stride, rows, columns, static_cast<std::byte*>(target),
            target_stride);
}

}  // namespace frit::cpu
HWY_AFTER_NAMESPACE();
