// Packs panels of 32-bit words: float32, or pairs of bfloat16. Sources are read as bytes, since they may be unaligned.

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/microkernels/word_panel.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int64_t kBlockWords = 4;  // In the 128 bits within which shuffles are cheap.

template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadUnaligned(Tag tag, const uint8_t* source) {
  return hn::BitCast(tag, hn::LoadU(hn::Repartition<uint8_t, Tag>(), source));
}

// The first `count` lanes, and zeros.
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadUnaligned(Tag tag, const uint8_t* source, int64_t count) {
  return hn::BitCast(tag, hn::LoadN(hn::Repartition<uint8_t, Tag>(), source, count * sizeof(hn::TFromD<Tag>)));
}

// Block b of the result comes from rows[kBlockWords * b].
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadBlocks(Tag tag, const uint8_t* const* rows, int64_t offset) {
  if constexpr (hn::MaxLanes(Tag()) == kBlockWords) {
    return LoadUnaligned(tag, *rows + offset);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, LoadBlocks(half, rows + hn::MaxLanes(half), offset), LoadBlocks(half, rows, offset));
  }
}

// Turns `columns` stored rows of `depth` words, `stride` bytes apart, into the columns of a panel. The loads put each
// 4 x 4 square into the block where it belongs, which leaves only a transpose within the blocks.
void TransposeWords(const uint8_t* source, int64_t stride, int64_t columns, int64_t depth, float* panel) {
  const int64_t width = PanelWidth(columns);
  const hn::Repartition<double, FloatTag> pairs;
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t count = std::min(kLanes, columns - column);
    const auto wanted = hn::FirstN(kFloats, count);
    const uint8_t* rows[kLanes];
#pragma GCC unroll 16
    for (int64_t c = 0; c < kLanes; ++c) rows[c] = source + (column + std::min(c, count - 1)) * stride;
    float* target = panel + column;
    const auto store = [&](auto words) HWY_ATTR {
      hn::StoreU(hn::IfThenElseZero(wanted, hn::BitCast(kFloats, words)), kFloats, target);
      target += width;
    };
    int64_t k = 0;
    for (; k + kBlockWords <= depth; k += kBlockWords) {
      const int64_t at = k * kWordBytes;
      const Floats a = LoadBlocks(kFloats, rows, at), b = LoadBlocks(kFloats, rows + 1, at);
      const Floats c = LoadBlocks(kFloats, rows + 2, at), d = LoadBlocks(kFloats, rows + 3, at);
      const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(kFloats, a, b));
      const auto cd_low = hn::BitCast(pairs, hn::InterleaveLower(kFloats, c, d));
      const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(kFloats, a, b));
      const auto cd_high = hn::BitCast(pairs, hn::InterleaveUpper(kFloats, c, d));
      store(hn::InterleaveLower(pairs, ab_low, cd_low));
      store(hn::InterleaveUpper(pairs, ab_low, cd_low));
      store(hn::InterleaveLower(pairs, ab_high, cd_high));
      store(hn::InterleaveUpper(pairs, ab_high, cd_high));
    }
    for (; k < depth; ++k, target += width) {
      hn::StoreU(Splat(0), kFloats, target);
      for (int64_t c = 0; c < count; ++c) std::memcpy(target + c, rows[c] + k * kWordBytes, kWordBytes);
    }
  }
}

void PackPairs(const MatrixView& source, int64_t first_row, int64_t depth, int64_t first_column, float* panel) {
  constexpr int64_t kHalfBytes = 2;
  const auto* data = static_cast<const uint8_t*>(source.data);
  const int64_t stride = source.stride * kHalfBytes;
  const int64_t columns = std::min(kTileColumns, source.columns - first_column), width = PanelWidth(columns);
  // Its depth is even, and its pairs are words already.
  if (source.transposed) {
    return TransposeWords(data + first_column * stride + first_row * kHalfBytes, stride, columns, depth / 2, panel);
  }
  const hn::RebindToUnsigned<FloatTag> words;
  const hn::Rebind<uint16_t, FloatTag> halves;
  const auto load = [&](int64_t k, int64_t c) HWY_ATTR {
    if (k >= source.depth) return hn::Zero(words);
    const uint8_t* at = data + k * stride + (first_column + c) * kHalfBytes;
    return hn::PromoteTo(words,
                         c + kLanes <= columns ? LoadUnaligned(halves, at) : LoadUnaligned(halves, at, columns - c));
  };
  for (int64_t k = first_row; k < first_row + depth; k += 2, panel += width) {
    for (int64_t c = 0; c < columns; c += kLanes) {
      hn::StoreU(hn::BitCast(kFloats, hn::Or(load(k, c), hn::ShiftLeft<16>(load(k + 1, c)))), kFloats, panel + c);
    }
  }
}

}  // namespace

void PackPanel(const MatrixView& source, int64_t first_row, int64_t depth, int64_t first_column, float* panel) {
  if (depth == 0) return;
  if (source.dtype == kBFloat16) return PackPairs(source, first_row, depth, first_column, panel);
  const auto* data = static_cast<const uint8_t*>(source.data);
  const int64_t stride = source.stride * kWordBytes;
  const int64_t columns = std::min(kTileColumns, source.columns - first_column), width = PanelWidth(columns);
  if (source.transposed) {
    return TransposeWords(data + first_column * stride + first_row * kWordBytes, stride, columns, depth, panel);
  }
  data += first_row * stride + first_column * kWordBytes;
  for (int64_t k = 0; k < depth; ++k, panel += width) {
    const uint8_t* row = data + k * stride;
#pragma GCC unroll 4
    for (int64_t c = 0; c < kTileColumns; c += kLanes) {
      if (c + kLanes <= columns) {
        hn::StoreU(LoadUnaligned(kFloats, row + c * kWordBytes), kFloats, panel + c);
      } else if (c < columns) {
        hn::StoreU(LoadUnaligned(kFloats, row + c * kWordBytes, columns - c), kFloats, panel + c);
      }
    }
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
