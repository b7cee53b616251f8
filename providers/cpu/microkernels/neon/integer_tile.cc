// NEON multiplies by one lane of a register, so a tile loads 16 bytes of each row at once and broadcasts nothing. Those
// bytes and 6 x 16 sums leave two registers for the panel.
//
// A way to multiply is a class with:
//
//   kColumnBytes  What a column has in one step of the panel.
//   kLeastBytes   The least of a row that it multiplies. Segments are padded to that.
//   kHeight       The most rows of a tile.
//   kBias         What it takes from each level of the left operand.
//   Sums          A tile, with Add and Get as SquareSums has them.

#ifdef __aarch64__

#include "providers/cpu/microkernels/neon/integer_tile.h"

#include "providers/cpu/microkernels/neon/square_sums.h"

namespace frit::cpu::neon {
namespace {

// One or two rows have registers for a whole panel, which they then read once and in order.
constexpr int TileColumns(int rows) { return rows <= 2 ? kIntegerPanelColumns : 16; }

template <int kRows>
struct PlainSums {
  [[gnu::always_inline]] int32x4_t Get(int row, int vector) const { return sums[row][vector]; }

  static constexpr int kVectors = TileColumns(kRows) / 4;
  int32x4_t sums[kRows][kVectors] = {};
};

// Dot::kWords. The shifts that widen the panel run beside the multiplications, on the other port.
struct Widening {
  static constexpr int kColumnBytes = 2, kLeastBytes = 4, kHeight = 4, kBias = 0;

  template <int kRows>
  struct Sums : PlainSums<kRows> {
    template <int kBytes>
    [[gnu::always_inline]] void Add(const uint8_t* const (&rows)[kRows], int64_t offset, const int8_t* panel) {
      int16x8_t left[kRows];
      Unroll<kRows>([&](int r) { left[r] = vreinterpretq_s16_u8(LoadBytes<kBytes>(rows[r] + offset)); });
      Unroll<kBytes / 4>([&](auto group) {
        Unroll<Sums::kVectors / 2>([&](int v) {
          const int16x8_t pairs = vreinterpretq_s16_s8(vld1q_s8(panel + 2 * (group * kIntegerPanelColumns + 8 * v)));
          AddLane<2 * group>(left, vshrq_n_s16(vshlq_n_s16(pairs, 8), 8), 2 * v);
          AddLane<2 * group + 1>(left, vshrq_n_s16(pairs, 8), 2 * v);
        });
      });
    }

    // As assembly, or GCC spreads each lane into a register first.
    template <int kLane>
    [[gnu::always_inline]] void AddLane(const int16x8_t (&left)[kRows], int16x8_t right, int v) {
      Unroll<kRows>([&](int r) {
        asm volatile("smlal %0.4s, %2.4h, %3.h[%4]\n\tsmlal2 %1.4s, %2.8h, %3.h[%4]"
                     : "+&w"(this->sums[r][v]), "+w"(this->sums[r][v + 1])
                     : "w"(right), "x"(left[r]), "i"(kLane));
      });
    }
  };
};

// Dot::kBytes. The instruction takes two signed operands, so the left one loses 128.
struct SignedDot {
  static constexpr int kColumnBytes = 4, kLeastBytes = 4, kHeight = 6, kBias = 128;

  template <int kRows>
  struct Sums : PlainSums<kRows> {
    template <int kBytes>
    [[gnu::always_inline]] void Add(const uint8_t* const (&rows)[kRows], int64_t offset, const int8_t* panel) {
      uint8x16_t bias, left[kRows];
      asm volatile("movi %0.16b, %1" : "=w"(bias) : "i"(kBias));  // Anew, as it has no register to stay in.
      Unroll<kRows>([&](int r) { left[r] = veorq_u8(LoadBytes<kBytes>(rows[r] + offset), bias); });
      Unroll<kBytes / 4>([&](auto group) {
        Unroll<Sums::kVectors>([&](int v) {
          const int8x16_t right = vld1q_s8(panel + 4 * (group * kIntegerPanelColumns + 4 * v));
          Unroll<kRows>([&](int r) { AddDot<group>(this->sums[r][v], right, left[r]); });
        });
      });
    }
  };
};

// Dot::kLongBytes.
struct Squares {
  static constexpr int kColumnBytes = 8, kLeastBytes = 8, kHeight = 6, kBias = 0;

  template <int kRows>
  using Sums = SquareSums<int32x4_t, kRows, TileColumns(kRows), kIntegerPanelColumns>;
};

// What the tiles of one product share.
struct Tiling {
  Span<const int64_t> segments;
  int64_t segment_bytes;
  int32_t addends[kIntegerPanelColumns];
  // Each tile fetches its share of the next panel.
  const int8_t* prefetch;
  int64_t prefetch_step;
};

template <class Way, int kRows>
[[gnu::noinline]] void MultiplyTile(const IntegerProduct& p, Tiling& tiling, const uint8_t* const (&starts)[kRows],
                                    int64_t row, int64_t column) {
  constexpr int64_t kPanelBytes = kIntegerPanelColumns * Way::kColumnBytes / Way::kLeastBytes;  // For a byte of a row.
  typename Way::template Sums<kRows> sums;
  const uint8_t* rows[kRows];
  Unroll<kRows>([&](int r) { rows[r] = starts[r]; });
  const int8_t* panel = p.panel.levels + Way::kColumnBytes * column;
  const int8_t* prefetch = tiling.prefetch;
  for (int64_t offset : tiling.segments) {
    const int64_t end = offset + tiling.segment_bytes;
    for (; offset <= end - 16; offset += 16, panel += 16 * kPanelBytes, prefetch += tiling.prefetch_step) {
      __builtin_prefetch(prefetch, 0, 2);
      sums.template Add<16>(rows, offset, panel);
    }
    for (; offset < end; offset += Way::kLeastBytes, panel += Way::kLeastBytes * kPanelBytes) {
      sums.template Add<Way::kLeastBytes>(rows, offset, panel);
    }
  }
  tiling.prefetch = prefetch;
  int32_t* const result = p.result + row * p.result_stride + column;
  const int64_t stride = p.result_stride;
  Unroll<TileColumns(kRows) / 4>([&](int v) {
    const int32x4_t addend = vld1q_s32(tiling.addends + column + 4 * v);
    Unroll<kRows>([&](int r) { vst1q_s32(result + r * stride + 4 * v, vaddq_s32(sums.Get(r, v), addend)); });
  });
}

// The rows from `row` on, in tiles of kRows and then one that is lower.
template <class Way, int kRows>
void MultiplyRows(const IntegerProduct& p, Tiling& tiling, int64_t row) {
  for (; row + kRows <= p.rows; row += kRows) {
    const uint8_t* starts[kRows];
    for (int r = 0; r < kRows; ++r) {
      const int64_t start = p.row_starts != nullptr ? p.row_starts[row + r] : (row + r) * tiling.segment_bytes;
      starts[r] = static_cast<const uint8_t*>(p.left) + start;
    }
    for (int64_t column = 0; column < p.columns; column += TileColumns(kRows)) {
      MultiplyTile<Way>(p, tiling, starts, row, column);
    }
  }
  if constexpr (kRows > 1) MultiplyRows<Way, kRows - 1>(p, tiling, row);
}

template <class Way>
void MultiplyPanel(const IntegerProduct& p) {
  // How far ahead to prefetch from the second- or third-level cache, in bytes.
  constexpr int64_t kCachedLead = 1024, kLineBytes = 64;
  static constexpr int64_t kOneSegment = 0;
  const PanelFormat& format = p.panel.format;
  const int64_t tiles =
      std::max<int64_t>(1, CeilDiv(p.rows, Way::kHeight) * CeilDiv(p.columns, TileColumns(Way::kHeight)));
  Tiling tiling = {
      .segments = {p.segment_starts != nullptr ? p.segment_starts : &kOneSegment, static_cast<size_t>(format.segments)},
      .segment_bytes = format.segment_bytes(),
      .prefetch = p.panel.levels + (p.is_cached ? kCachedLead : format.bytes()),
      .prefetch_step = std::min(kLineBytes, CeilDiv(4 * format.group_size() * kIntegerPanelColumns, tiles))};
  for (int64_t c = 0; c < kIntegerPanelColumns; c += 4) {
    vst1q_s32(tiling.addends + c, vmulq_n_s32(vld1q_s32(&p.panel.tail().sums[c]), Way::kBias - p.zero_point));
  }
  MultiplyRows<Way, Way::kHeight>(p, tiling, 0);
}

}  // namespace

const IntegerMicrokernels kWideningIntegers = {Dot::kWords, MultiplyPanel<Widening>};
const IntegerMicrokernels kDotIntegers = {Dot::kBytes, MultiplyPanel<SignedDot>};
const IntegerMicrokernels kSquareIntegers = {Dot::kLongBytes, MultiplyPanel<Squares>};

}  // namespace frit::cpu::neon

#endif
