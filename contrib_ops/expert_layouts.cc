#include "contrib_ops/expert_layouts.h"

#include <array>

#include "src/ops/lazy_weight.h"

namespace frit::contrib {
namespace {

// CUTLASS cuts each column into stretches of this depth, and lays those of 16 / bits neighbours one after the other.
constexpr int kStretch = 64;

// Where in its stretch the level of each depth lies. Tensor cores take a group of 128 bits as four words, which are
// dealt two depths at a time. A word then holds the first of each of its pairs, followed by the second.
template <int kBits>
constexpr std::array<int, kStretch> CutlassPlaces() {
  constexpr int kPerWord = 32 / kBits, kPerGroup = 4 * kPerWord;
  std::array<int, kStretch> places{};
  for (int depth = 0; depth < kStretch; ++depth) {
    const int pair = depth % kPerGroup / 2;
    places[depth] = depth / kPerGroup * kPerGroup + pair % 4 * kPerWord + depth % 2 * (kPerWord / 2) + pair / 4;
  }
  return places;
}

template <int kBits>
void UndoCutlassLayout(const uint8_t* stored, int64_t columns, int64_t stretches, uint8_t* plain) {
  constexpr int kPerByte = 8 / kBits, kBytes = kStretch / kPerByte, kNeighbours = 16 / kBits;
  constexpr std::array<int, kStretch> kPlaces = CutlassPlaces<kBits>();
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t stretch = 0; stretch < stretches; ++stretch) {
      const uint8_t* source =
          stored + ((column / kNeighbours * stretches + stretch) * kNeighbours + column % kNeighbours) * kBytes;
#pragma GCC unroll 64
      for (int byte = 0; byte < kBytes; ++byte) {
        int levels = 0;
#pragma GCC unroll 4
        for (int i = 0; i < kPerByte; ++i) {
          const int place = kPlaces[byte * kPerByte + i];
          levels |= (source[place / kPerByte] >> (place % kPerByte * kBits) & ((1 << kBits) - 1)) << (i * kBits);
        }
        *plain++ = levels;
      }
    }
  }
}

}  // namespace

StatusOr<Tensor> FromCutlassLayout(const Tensor& stored, int64_t columns, int64_t depth, int64_t bits) {
  FRIT_REQUIRE(depth % kStretch == 0 && columns % (16 / bits) == 0, "weights that are prepacked for CUDA need a depth ",
               "that is a multiple of ", kStretch, " and columns that are one of ", 16 / bits, ", but these have ",
               depth, " and ", columns);
  const int64_t experts = stored.shape()[0];
  const auto undo = bits == 2 ? UndoCutlassLayout<2> : bits == 4 ? UndoCutlassLayout<4> : UndoCutlassLayout<8>;
  const auto fill = [=](const Tensor& source, std::byte* target) -> Status {
    FRIT_ASSIGN(const Tensor copy, source.Clone());
    undo(copy.data<uint8_t>(), experts * columns, depth / kStretch, reinterpret_cast<uint8_t*>(target));
    return OkStatus();
  };
  return ops::LazyWeight(stored, kUint8, {experts, columns, depth * bits / 8}, StrCat("Cutlass", bits, "x", depth),
                         fill);
}

Tensor FromFloat4(const Tensor& stored, int64_t columns, int64_t depth, bool follows_depth) {
  static constexpr std::array<int, 16> kDoubled = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  constexpr int kZeroPoint = 128;
  const int64_t experts = stored.shape()[0];
  const int64_t column_step = follows_depth ? depth : 1, depth_step = follows_depth ? 1 : columns;
  const auto fill = [=](const Tensor& source, std::byte* target) -> Status {
    FRIT_ASSIGN(const Tensor copy, source.Clone());
    const auto* codes = copy.data<uint8_t>();
    for (int64_t row = 0; row < experts * columns; ++row) {
      int64_t place = row / columns * columns * depth + row % columns * column_step;
      for (int64_t k = 0; k < depth; ++k, place += depth_step) {
        *target++ = static_cast<std::byte>(kZeroPoint + kDoubled[codes[place >> 1] >> (place & 1) * 4 & 15]);
      }
    }
    return OkStatus();
  };
  return ops::LazyWeight(stored, kUint8, {experts, columns, depth}, StrCat("Float4x", depth_step), fill);
}

}  // namespace frit::contrib
