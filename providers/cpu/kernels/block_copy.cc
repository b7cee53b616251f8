#include "providers/cpu/kernels/block_copy.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <type_traits>

#include "hwy/cache_control.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/kernels/block_copy.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLineBytes = 64;

// Ways to move a run of bytes. A call to memcpy costs more than a short run does.
template <int64_t kBytes>
struct MoveExactly {
  static HWY_INLINE void Move(const std::byte* from, std::byte* to, int64_t /*bytes*/) {
    std::memcpy(to, from, kBytes);
  }
};

template <int64_t kBytes>
struct MoveBothEnds {
  static HWY_INLINE void Move(const std::byte* from, std::byte* to, int64_t bytes) {
    std::memcpy(to, from, kBytes);
    std::memcpy(to + bytes - kBytes, from + bytes - kBytes, kBytes);
  }
};

struct MoveVectors {
  static HWY_INLINE void Move(const std::byte* from, std::byte* to, int64_t bytes) {
    const MoveTag<uint8_t> tag;
    const int64_t last = bytes - kMoveBytes;
#pragma GCC unroll 2
    for (int64_t at = 0; at < last; at += kMoveBytes) StoreBytes(LoadBytes(tag, from + at), tag, to + at);
    StoreBytes(LoadBytes(tag, from + last), tag, to + last);
  }
};

struct MoveLong {
  static HWY_INLINE void Move(const std::byte* from, std::byte* to, int64_t bytes) { std::memcpy(to, from, bytes); }
};

template <class Body>
HWY_INLINE void DispatchMover(int64_t bytes, const Body& body) {
  if (bytes > 512) return body(MoveLong());
  if (bytes > 32) return body(MoveVectors());
  if (bytes >= 16) return body(MoveBothEnds<16>());
  if (bytes > 8) return body(MoveBothEnds<8>());
  if (bytes == 8) return body(MoveExactly<8>());
  if (bytes > 4) return body(MoveBothEnds<4>());
  if (bytes == 4) return body(MoveExactly<4>());
  if (bytes >= 2) return body(MoveBothEnds<2>());
  if (bytes == 1) return body(MoveExactly<1>());
}

HWY_NOINLINE void CopyRows(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  const int64_t bytes = columns.extent * columns.target;
  DispatchMover(bytes, [=](auto mover) HWY_ATTR {
#pragma GCC unroll 2
    for (int64_t row = 0; row < rows.extent; ++row) {
      mover.Move(source + row * rows.source, target + row * rows.target, bytes);
    }
  });
}

// Each row of the target is dense, and repeats one element.
template <class Lane>
void FillRows(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  const MoveTag<Lane> tag;
  const int64_t last = columns.extent * kWidthOf<Lane> - kMoveBytes;
  if (last < 0) return CopyOneByOne<sizeof(Lane)>(source, target, rows, columns);
  for (int64_t row = 0; row < rows.extent; ++row) {
    Lane element;
    std::memcpy(&element, source + row * rows.source, sizeof(Lane));
    const auto pattern = hn::Set(tag, element);
    std::byte* to = target + row * rows.target;
#pragma GCC unroll 4
    for (int64_t at = 0; at < last; at += kMoveBytes) StoreBytes(pattern, tag, to + at);
    StoreBytes(pattern, tag, to + last);
  }
}

// Each row of the target is dense, and takes every second element of the source, or all in reverse.
template <class Lane, int64_t kStep>
void SampleRows(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  const MoveTag<Lane> tag;
  constexpr int64_t kWidth = kWidthOf<Lane>;
  const int64_t last = columns.extent * kWidth - kMoveBytes;
  if (last <= 0) return CopyOneByOne<kWidth>(source, target, rows, columns);
  for (int64_t row = 0; row < rows.extent; ++row) {
    const std::byte* from = source + row * rows.source;
    std::byte* to = target + row * rows.target;
    if constexpr (kStep < 0) {
      from -= kMoveBytes - kWidth;
      for (int64_t at = 0; at < last; at += kMoveBytes) {
        StoreBytes(hn::Reverse(tag, LoadBytes(tag, from - at)), tag, to + at);
      }
      StoreBytes(hn::Reverse(tag, LoadBytes(tag, from - last)), tag, to + last);
    } else {
      for (int64_t at = 0; at < last; at += kMoveBytes) {
        const std::byte* pairs = from + 2 * at;
        StoreBytes(hn::ConcatEven(tag, LoadBytes(tag, pairs + kMoveBytes), LoadBytes(tag, pairs)), tag, to + at);
      }
      // Nothing may follow the last element.
      const std::byte* pairs = from + 2 * last - kWidth;
      StoreBytes(hn::ConcatOdd(tag, LoadBytes(tag, pairs + kMoveBytes), LoadBytes(tag, pairs)), tag, to + last);
    }
  }
}

// A stride that is a multiple of a large power of two puts the source's lines in a few sets of the cache, where they
// evict each other between the visits of a transposition. So they are first copied side by side.
template <class Lane>
void TransposeStaged(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  constexpr int64_t kWidth = kWidthOf<Lane>;
  constexpr int64_t kRuns = 64;
  constexpr int64_t kRunBytes = 4 * kLineBytes;
  constexpr int64_t kPitch = kRunBytes + kLineBytes;
  alignas(kLineBytes) std::byte staged[kRuns * kPitch];
  for (int64_t row = 0; row < rows.extent; row += kRunBytes / kWidth) {
    const int64_t height = std::min(rows.extent - row, kRunBytes / kWidth);
    for (int64_t column = 0; column < columns.extent; column += kRuns) {
      const int64_t runs = std::min(columns.extent - column, kRuns);
      CopyRows(source + column * columns.source + row * kWidth, staged, {runs, columns.source, kPitch},
               {height, kWidth, kWidth});
      Transpose<Lane>(staged, target + row * rows.target + column * kWidth, {height, kWidth, rows.target},
                      {runs, kPitch, kWidth});
    }
  }
}

template <class Lane, int64_t kPlanes>
void ZipColumns(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  const std::byte* planes[kPlanes];
  for (int64_t i = 0; i < kPlanes; ++i) planes[i] = source + i * columns.source;
  Zip<Lane, kPlanes>(planes, target, rows.extent);
}

template <class Lane, int64_t kPlanes>
void UnzipRows(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  std::byte* planes[kPlanes];
  for (int64_t i = 0; i < kPlanes; ++i) planes[i] = target + i * rows.target;
  Unzip<Lane, kPlanes>(source, planes, columns.extent);
}

template <class Body>
auto DispatchLane(int64_t width, const Body& body) {
  // NOLINTBEGIN(bugprone-branch-clone): the types differ.
  return width == 1   ? body(uint8_t())
         : width == 2 ? body(uint16_t())
         : width == 4 ? body(uint32_t())
                      : body(uint64_t());
  // NOLINTEND(bugprone-branch-clone)
}

template <class Lane>
BlockCopy ChooseForDenseTarget(const CopyAxis& rows, const CopyAxis& columns) {
  constexpr int64_t kWidth = kWidthOf<Lane>;
  const auto is_pixel = [](int64_t planes, int64_t stride, int64_t pixels) HWY_ATTR {
    return planes >= 2 && planes <= kMostPlanes && stride == planes * kWidth && pixels * kWidth >= kMoveBytes;
  };
  if (rows.source == kWidth && is_pixel(columns.extent, rows.target, rows.extent)) {
    return columns.extent == 2 ? ZipColumns<Lane, 2> : columns.extent == 3 ? ZipColumns<Lane, 3> : ZipColumns<Lane, 4>;
  }
  if (rows.source == kWidth && is_pixel(rows.extent, columns.source, columns.extent)) {
    return rows.extent == 2 ? UnzipRows<Lane, 2> : rows.extent == 3 ? UnzipRows<Lane, 3> : UnzipRows<Lane, 4>;
  }
  if (columns.source == 0) return FillRows<Lane>;
  if (columns.source == -kWidth) return SampleRows<Lane, -1>;
  if (columns.source == 2 * kWidth) return SampleRows<Lane, 2>;
  if (rows.source != kWidth) return CopyOneByOne<kWidth>;
  return columns.source % 512 == 0 && columns.extent > 8 ? TransposeStaged<Lane> : Transpose<Lane>;
}

BlockCopy FindBlockCopy(int64_t width, const CopyAxis& rows, const CopyAxis& columns) {
  if (columns.source == width && columns.target == width) return CopyRows;
  if (width == 16) return CopyOneByOne<16>;
  return DispatchLane(width, [&]<class Lane>(Lane) HWY_ATTR -> BlockCopy {
    return columns.target == width ? ChooseForDenseTarget<Lane>(rows, columns) : CopyOneByOne<sizeof(Lane)>;
  });
}

BlockCopy FindTransposition(int64_t width) {
  return DispatchLane(width, []<class Lane>(Lane) HWY_ATTR -> BlockCopy { return Transpose<Lane>; });
}

Zipper FindZipper(int64_t width, int64_t planes) {
  return DispatchLane(width, [&]<class Lane>(Lane) HWY_ATTR -> Zipper {
    if (planes == 2) return {Zip<Lane, 2>, Unzip<Lane, 2>};
    if (planes == 3) return {Zip<Lane, 3>, Unzip<Lane, 3>};
    return {Zip<Lane, 4>, Unzip<Lane, 4>};
  });
}

// Picks from slabs so small that one shuffle serves several, such as pixels. Returns how many it has done.
int64_t ShuffleSlabs(const std::byte* source, std::byte* target, CopyAxis slabs, const int64_t* offsets, int64_t count,
                     int64_t bytes) {
  const hn::Full128<uint8_t> tag;
  const int64_t together = kBlockBytes / std::max(slabs.source, slabs.target);
  uint8_t order[kBlockBytes] = {};
  for (int64_t i = 0; i < together * slabs.target; ++i) {
    order[i] = i / slabs.target * slabs.source + offsets[i / bytes % count] + i % bytes;
  }
  const auto shuffle = hn::LoadU(tag, order);
  // A vector reaches into the slabs that follow, so the last few are left.
  int64_t slab = 0;
  for (; slab + kBlockBytes <= slabs.extent; slab += together) {
    StoreBytes(hn::TableLookupBytes(LoadBytes(tag, source + slab * slabs.source), shuffle), tag,
               target + slab * slabs.target);
  }
  return slab;
}

void PickRows(const std::byte* source, std::byte* target, CopyAxis slabs, const int64_t* offsets, int64_t count,
              int64_t bytes) {
  const bool shuffles = HWY_TARGET != HWY_SSE2 && slabs.extent >= 256 && slabs.target == count * bytes &&
                        std::max(slabs.source, slabs.target) <= kBlockBytes;
  const int64_t done = shuffles ? ShuffleSlabs(source, target, slabs, offsets, count, bytes) : 0;
  DispatchMover(bytes, [=]<class Mover>(Mover) HWY_ATTR {
    for (int64_t slab = done; slab < slabs.extent; ++slab) {
      const std::byte* from = source + slab * slabs.source;
      std::byte* to = target + slab * slabs.target;
      if constexpr (std::is_same_v<Mover, MoveVectors> || std::is_same_v<Mover, MoveLong>) {
        // The processor cannot foresee the start of a row, nor look past the many moves of those before it.
        constexpr int64_t kAhead = 8;
        const int64_t head = std::min(bytes, 4 * kLineBytes);
        for (int64_t i = 0; i < count; ++i, to += bytes) {
          const std::byte* later = from + offsets[std::min(i + kAhead, count - 1)];
          for (int64_t at = 0; at < head; at += kLineBytes) hwy::Prefetch(later + at);
          Mover::Move(from + offsets[i], to, bytes);
        }
      } else {
#pragma GCC unroll 2
        for (int64_t i = 0; i < count; ++i, to += bytes) Mover::Move(from + offsets[i], to, bytes);
      }
    }
  });
}

RowPicker FindRowPicker() { return PickRows; }

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(FindBlockCopy);
HWY_EXPORT(FindTransposition);
HWY_EXPORT(FindZipper);
HWY_EXPORT(FindRowPicker);

void PickStrings(const std::byte* source, std::byte* target, CopyAxis slabs, const int64_t* offsets, int64_t count,
                 int64_t bytes) {
  constexpr int64_t kWidth = sizeof(std::string);
  for (int64_t i = 0; i < count; ++i) {
    CopyStrings(source + offsets[i], target + i * bytes, slabs, {bytes / kWidth, kWidth, kWidth});
  }
}

}  // namespace

BlockCopy ChooseBlockCopy(int64_t width, const CopyAxis& rows, const CopyAxis& columns) {
  return HWY_DYNAMIC_DISPATCH(FindBlockCopy)(width, rows, columns);
}

BlockCopy RowCopy() { return ChooseBlockCopy(1, {}, {1, 1, 1}); }

void CopyStrings(const std::byte* source, std::byte* target, CopyAxis rows, CopyAxis columns) {
  for (int64_t row = 0; row < rows.extent; ++row) {
    for (int64_t column = 0; column < columns.extent; ++column) {
      *reinterpret_cast<std::string*>(target + row * rows.target + column * columns.target) =
          *reinterpret_cast<const std::string*>(source + row * rows.source + column * columns.source);
    }
  }
}

Transposer::Transposer(int64_t width) : width_(width), copy_(HWY_DYNAMIC_DISPATCH(FindTransposition)(width)) {}

Zipper ChooseZipper(int64_t width, int64_t planes) {
  const bool is_lane = width == 1 || width == 2 || width == 4 || width == 8;
  return is_lane && planes >= 2 && planes <= kMostPlanes ? HWY_DYNAMIC_DISPATCH(FindZipper)(width, planes) : Zipper();
}

RowPicker ChooseRowPicker(bool strings) { return strings ? PickStrings : HWY_DYNAMIC_DISPATCH(FindRowPicker)(); }

}  // namespace frit::cpu
#endif
