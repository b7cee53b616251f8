// Transpositions in registers, for block_copy.cc.

#if defined(FRIT_KERNELS_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_KERNELS_TRANSPOSE_INL_H
#undef FRIT_KERNELS_TRANSPOSE_INL_H
#else
#define FRIT_KERNELS_TRANSPOSE_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "hwy/highway.h"
#include "providers/cpu/kernels/block_copy.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Lane>
inline constexpr int64_t kWidthOf = sizeof(Lane);
// Shuffles are cheap within a block of this size.
inline constexpr int64_t kBlockBytes = 16;
// Two blocks at most: unaligned, a wider vector would straddle two cache lines every time.
template <class Lane>
using MoveTag = hn::CappedTag<Lane, 2 * kBlockBytes / sizeof(Lane)>;
inline constexpr int64_t kMoveBytes = hn::MaxLanes(MoveTag<uint8_t>());

template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadBytes(Tag tag, const std::byte* from) {
  return hn::BitCast(tag, hn::LoadU(hn::Repartition<uint8_t, Tag>(), reinterpret_cast<const uint8_t*>(from)));
}

template <class Tag>
HWY_INLINE void StoreBytes(hn::Vec<Tag> vector, Tag /*tag*/, std::byte* to) {
  const hn::Repartition<uint8_t, Tag> bytes;
  hn::StoreU(hn::BitCast(bytes, vector), bytes, reinterpret_cast<uint8_t*>(to));
}

template <int64_t kWidth>
HWY_NOINLINE void CopyOneByOne(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  if (columns.extent < std::min<int64_t>(rows.extent, 8)) std::swap(rows, columns);
  for (int64_t row = 0; row < rows.extent; ++row) {
    const std::byte* from = source + row * rows.source;
    std::byte* to = target + row * rows.target;
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns.extent; ++column) {
      std::memcpy(to + column * columns.target, from + column * columns.source, kWidth);
    }
  }
}

// Transposes one square in each block of the vectors: a block's worth from as many source lines as a vector has lanes.
// Each round of interleaving rotates an element's index by one bit.
template <class Tag>
HWY_INLINE void TransposeSquares(Tag tag, const std::byte* source, int64_t source_stride, std::byte* target,
                                 int64_t target_stride) {
  constexpr size_t kSide = kBlockBytes / sizeof(hn::TFromD<Tag>);
  constexpr int kRounds = std::countr_zero(kSide);
  const hn::Full128<hn::TFromD<Tag>> block;
  hn::Vec<Tag> now[kSide];
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i) {
    const auto lower = LoadBytes(block, source + static_cast<int64_t>(i) * source_stride);
    if constexpr (hn::MaxLanes(Tag()) == kSide) {
      now[i] = lower;
    } else {
      now[i] = hn::Combine(tag, LoadBytes(block, source + static_cast<int64_t>(i + kSide) * source_stride), lower);
    }
  }
#pragma GCC unroll 4
  for (int round = 0; round < kRounds; ++round) {
    hn::Vec<Tag> next[kSide];
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      next[2 * i] = hn::InterleaveLower(tag, now[i], now[i + kSide / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(tag, now[i], now[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kSide; ++i) now[i] = next[i];
  }
#pragma GCC unroll 16
  for (size_t i = 0; i < kSide; ++i) StoreBytes(now[i], tag, target + static_cast<int64_t>(i) * target_stride);
}

// Finishes a few rows of the target at a time. The last square of a row or a column overlaps its neighbour.
template <class Tag>
HWY_INLINE void TransposeWith(Tag tag, const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  constexpr int64_t kWidth = sizeof(hn::TFromD<Tag>);
  constexpr int64_t kRows = kBlockBytes / kWidth;
  constexpr int64_t kColumns = hn::MaxLanes(Tag());
  const int64_t last = columns.extent - kColumns;
  for (int64_t r = 0; r < rows.extent; r += kRows) {
    const int64_t row = std::min(r, rows.extent - kRows);
    const std::byte* from = source + row * kWidth;
    std::byte* to = target + row * rows.target;
    for (int64_t c = 0; c < columns.extent; c += kColumns) {
      const int64_t column = std::min(c, last);
      TransposeSquares(tag, from + column * columns.source, columns.source, to + column * kWidth, rows.target);
    }
  }
}

// The source's columns and the target's rows are dense.
template <class Lane>
HWY_NOINLINE void Transpose(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  constexpr int64_t kWidth = kWidthOf<Lane>;
  if (std::min(rows.extent, columns.extent) * kWidth < kBlockBytes) {
    return CopyOneByOne<kWidth>(source, target, rows, columns);
  }
  if (kMoveBytes == kBlockBytes || columns.extent * kWidth < kMoveBytes) {
    return TransposeWith(hn::Full128<Lane>(), source, target, rows, columns);
  }
  TransposeWith(MoveTag<Lane>(), source, target, rows, columns);
}

template <class Lane, int64_t kPlanes>
HWY_NOINLINE void Zip(const std::byte* const* planes, std::byte* pixels, int64_t count) {
  const MoveTag<Lane> tag;
  constexpr int64_t kWidth = kWidthOf<Lane>;
  const int64_t last = count * kWidth - kMoveBytes;
  if (last < 0) {
    for (int64_t i = 0; i < kPlanes; ++i) {
      CopyOneByOne<kWidth>(planes[i], pixels + i * kWidth, {}, {count, kWidth, kPlanes * kWidth});
    }
    return;
  }
  const std::byte *a = planes[0], *b = planes[1], *c = planes[2 % kPlanes], *d = planes[3 % kPlanes];
  for (int64_t next = 0; next < last + kMoveBytes; next += kMoveBytes) {
    const int64_t at = std::min(next, last);
    auto* to = reinterpret_cast<Lane*>(pixels + at * kPlanes);
    const auto first = LoadBytes(tag, a + at), second = LoadBytes(tag, b + at);
    if constexpr (kPlanes == 2) {
      hn::StoreInterleaved2(first, second, tag, to);
    } else if constexpr (kPlanes == 3) {
      hn::StoreInterleaved3(first, second, LoadBytes(tag, c + at), tag, to);
    } else {
      hn::StoreInterleaved4(first, second, LoadBytes(tag, c + at), LoadBytes(tag, d + at), tag, to);
    }
  }
}

template <class Lane, int64_t kPlanes>
HWY_NOINLINE void Unzip(const std::byte* pixels, std::byte* const* planes, int64_t count) {
  const MoveTag<Lane> tag;
  constexpr int64_t kWidth = kWidthOf<Lane>;
  const int64_t last = count * kWidth - kMoveBytes;
  if (last < 0) {
    for (int64_t i = 0; i < kPlanes; ++i) {
      CopyOneByOne<kWidth>(pixels + i * kWidth, planes[i], {}, {count, kPlanes * kWidth, kWidth});
    }
    return;
  }
  std::byte *a = planes[0], *b = planes[1], *c = planes[2 % kPlanes], *d = planes[3 % kPlanes];
  for (int64_t next = 0; next < last + kMoveBytes; next += kMoveBytes) {
    const int64_t at = std::min(next, last);
    const auto* from = reinterpret_cast<const Lane*>(pixels + at * kPlanes);
    hn::Vec<MoveTag<Lane>> parts[kPlanes];
    if constexpr (kPlanes == 2) {
      hn::LoadInterleaved2(tag, from, parts[0], parts[1]);
    } else if constexpr (kPlanes == 3) {
      hn::LoadInterleaved3(tag, from, parts[0], parts[1], parts[2]);
    } else {
      hn::LoadInterleaved4(tag, from, parts[0], parts[1], parts[2], parts[3]);
    }
    StoreBytes(parts[0], tag, a + at);
    StoreBytes(parts[1], tag, b + at);
    if constexpr (kPlanes > 2) StoreBytes(parts[2], tag, c + at);
    if constexpr (kPlanes > 3) StoreBytes(parts[3], tag, d + at);
  }
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
