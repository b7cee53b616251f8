// NEON's own ways to multiply bytes, and its extensions for dot products. Arm's servers with SVE have no more
// multipliers for it than for NEON, so there are no kernels for SVE.

#include "src/base/system/system.h"

#ifdef __aarch64__
#include "providers/cpu/microkernels/neon/int4_tile.h"
#include "providers/cpu/microkernels/neon/integer_tile.h"
#include "providers/cpu/microkernels/neon/square_sums.h"
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/microkernels/arm.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/float_tile-inl.h"
#include "providers/cpu/microkernels/int4_tile-inl.h"
#include "providers/cpu/microkernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

#if HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON_WITHOUT_AES
namespace {

template <class Products>
struct Int4Tiles {
  template <bool kIsOneRow>
  static HWY_INLINE void Multiply(const int4::PackedGroup& packed, bool is_long, const Floats (&scales)[int4::kVectors],
                                  const ByteGroup* groups, int64_t rows, float* totals) {
    const float32x4x2_t both = {scales[0].raw, scales[1].raw};
    if (HWY_LIKELY(is_long))
      return neon::Int4Group<Products, int4::kMaxSteps>(packed.words, both).AddTo(groups, rows, totals);
    neon::Int4Group<Products, int4::kMinSteps>(packed.words, both).AddTo(groups, rows, totals);
  }
};

template <class Products>
constexpr Int4Microkernels kInt4 = {int4::kColumns, int4::kRows, int4::Multiply<Int4Tiles<Products>>};

struct PairFormat : tiles::Float32Format {
  static HWY_INLINE void AddProduct(float a, Floats b, Floats& sum) { neon::AddPairDot<0>(sum.raw, b.raw, a); }
  template <int kLane>
  static HWY_INLINE void AddLaneProduct(Floats a, Floats b, Floats& sum) {
    neon::AddPairDot<kLane>(sum.raw, b.raw, a.raw);
  }
};

constexpr int kSquareRows = 6, kSquareWords = 4;  // Of a step.

HWY_NOINLINE void MultiplySquares(const float* left, int64_t left_stride, const uint32_t* panel, int64_t depth,
                                  float* result) {
  neon::SquareSums<float32x4_t, kSquareRows, kTileColumns, kTileColumns> sums;
  const uint8_t* rows[kSquareRows];
  neon::Unroll<kSquareRows>([&](int r) { rows[r] = reinterpret_cast<const uint8_t*>(left + r * left_stride); });
  for (int64_t k = 0; k < depth; k += kSquareWords) sums.Add<16>(rows, k * sizeof(float), panel + k * kTileColumns);
  neon::Unroll<kSquareRows * kTileVectors>(
      [&](int i) { vst1q_f32(result + i * kLanes, sums.Get(i / kTileVectors, i % kTileVectors)); });
}

// Squares are twice as fast as dots, but want a column's words side by side. Enough rows repay a copy in that order.
void MultiplyPairs(int64_t rows, const float* left, int64_t left_stride, const Tile& tile) {
  const bool has_squares = rows >= 2 * kSquareRows && tile.depth % kSquareWords == 0 && tile.depth <= kBlockDepth &&
                           PanelWidth(tile.columns) == kTileColumns;
  int64_t done = 0;
  if (has_squares) {
    alignas(kAlignment) uint32_t panel[kBlockDepth * kTileColumns];
    for (int64_t k = 0; k < tile.depth; k += 2) {
      const auto* words = reinterpret_cast<const uint32_t*>(tile.panel + k * tile.panel_stride);
      for (int64_t c = 0; c < kTileColumns; c += kLanes) {
        const uint32x4x2_t pair = {vld1q_u32(words + c), vld1q_u32(words + tile.panel_stride + c)};
        vst2q_u32(panel + k * kTileColumns + 2 * c, pair);
      }
    }
    for (; done + kSquareRows <= rows; done += kSquareRows) {
      alignas(kAlignment) float sums[kSquareRows * kTileColumns];
      MultiplySquares(left + done * left_stride, left_stride, panel, tile.depth, sums);
      tiles::FinishSums(tile, done, kSquareRows, sums);
    }
  }
  tiles::MultiplyRowsWith(tiles::ChooseTile<PairFormat>, rows - done, left + done * left_stride, left_stride,
                          tile.From(done));
}

FloatMicrokernels PairMicrokernels() {
  FloatMicrokernels kernels = tiles::Float32Microkernels();
  kernels.depth_per_word = 2;
  kernels.depth_step = kSquareWords;
  kernels.multiply = MultiplyPairs;
  return kernels;
}

}  // namespace

// Every processor that has i8mm or bf16 has the dot product.
void AddArmExtensions(std::vector<Microkernels>& tables) {
  tables.back().int4 = &kInt4<neon::WideningProducts>;
  tables.back().integers = &neon::kWideningIntegers;
  if (!os::MayUse(os::Extension::kArmDotProduct)) return;
  Microkernels& dot = Extend(tables, "NEON-DotProd");
  dot.int4 = &kInt4<neon::DotProducts>;
  dot.integers = &neon::kDotIntegers;
  if (os::MayUse(os::Extension::kArmI8mm)) Extend(tables, "NEON-I8MM").integers = &neon::kSquareIntegers;
  static const FloatMicrokernels kPairs = PairMicrokernels();
  if (os::MayUse(os::Extension::kArmBFloat16)) Extend(tables, "NEON-BF16").bfloat16_pairs = &kPairs;
}

#else

void AddArmExtensions(std::vector<Microkernels>& /*tables*/) {}

#endif

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
