// The extensions of AVX2 and AVX-512 for dot products. Their instructions are written as assembly, because a Highway
// target for each would compile every kernel of the provider once more.

#include "providers/cpu/product/matrix_unit.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/microkernels/x86.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/microkernels/float_tile-inl.h"
#include "providers/cpu/microkernels/int4_tile-inl.h"
#include "providers/cpu/microkernels/integer_tile-inl.h"
#include "providers/cpu/microkernels/table-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
namespace {

// Adds the products of four unsigned and four signed bytes to each int32.
struct Vnni {
  template <class Vector>
  static HWY_INLINE Vector AddDot(Vector unsigned_bytes, Vector signed_bytes, Vector sum) {
#if HWY_TARGET == HWY_AVX2
    // Without the prefix, the assembler would choose AVX-512's encoding.
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#endif
    return sum;
  }
};

void AddVnni(std::vector<Microkernels>& tables, std::string_view name) {
  Microkernels& table = Extend(tables, name);
  table.int4 = &int4::kMicrokernels<int4::WordDot<Vnni>>;
  table.integers = &integer_tile::kByteMicrokernels<Vnni>;
}

}  // namespace
#endif

#if HWY_TARGET == HWY_AVX2

void AddX86Extensions(std::vector<Microkernels>& tables) {
  if (__builtin_cpu_supports("avxvnni")) AddVnni(tables, "AVX-VNNI");
}

#elif HWY_TARGET == HWY_AVX3
namespace {

// Adds the products of two pairs of bfloat16 to each float. Subnormal numbers count as zero.
struct PairFormat : tiles::Float32Format {
  static HWY_INLINE void AddProduct(Floats a, Floats b, Floats& sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
};

void MultiplyPairs(int64_t rows, const float* left, int64_t left_stride, const Tile& tile) {
  tiles::MultiplyRowsWith(tiles::ChooseTile<PairFormat>, rows, left, left_stride, tile);
}

void MultiplyPairsOnMatrixUnit(int64_t rows, const float* left, int64_t left_stride, const Tile& tile) {
  static_assert(kTileColumns == kMatrixUnitColumns, "FinishSums reads the matrix unit's rows");
  if (tile.depth % kMatrixUnitStep != 0 || !CanUseMatrixUnit()) return MultiplyPairs(rows, left, left_stride, tile);
  MultiplyOnMatrixUnit({.kind = GroupProduct::Groups::kBFloat16,
                        .rows = rows,
                        .groups = tile.depth,
                        .columns = tile.columns,
                        .left = left,
                        .left_stride = left_stride,
                        .panel = tile.panel,
                        .panel_stride = tile.panel_stride,
                        .prefetch = tile.prefetch,
                        .prefetch_bytes = tile.prefetch_bytes},
                       [&](int64_t first_row, int64_t count, const void* sums)
                           HWY_ATTR { tiles::FinishSums(tile, first_row, count, static_cast<const float*>(sums)); });
}

FloatMicrokernels PairMicrokernels() {
  FloatMicrokernels kernels = tiles::Float32Microkernels();
  kernels.depth_per_word = 2;
  kernels.multiply = MultiplyPairs;
  return kernels;
}

FloatMicrokernels MatrixUnitPairMicrokernels() {
  FloatMicrokernels kernels = PairMicrokernels();
  kernels.gemv_panels = {1, 1};
  kernels.depth_step = kMatrixUnitStep;
  kernels.waits_for_weights = true;
  kernels.multiply = MultiplyPairsOnMatrixUnit;
  return kernels;
}

void AddBFloat16(std::vector<Microkernels>& tables) {
  static const FloatMicrokernels kPairs = PairMicrokernels();
  Extend(tables, "AVX512-BF16").bfloat16_pairs = &kPairs;
}

// Asking Linux for the matrix unit enlarges every signal frame of the process, so an entry does so only when it is
// used, by CanUseMatrixUnit(). If that fails, vector instructions read the same panels.
void AddMatrixUnit(std::vector<Microkernels>& tables) {
  static const FloatMicrokernels kPairs = MatrixUnitPairMicrokernels();
  Microkernels& table = Extend(tables, "AMX");
  table.bfloat16_pairs = &kPairs;
  static constexpr IntegerMicrokernels kIntegers = {Dot::kMatrixBytes, integer_tile::kByteMicrokernels<Vnni>.multiply,
                                                    StreamMatrixBytes};
  table.integers = &kIntegers;
}

}  // namespace

// Every processor that has one of these has those before it.
void AddX86Extensions(std::vector<Microkernels>& tables) {
  if (!__builtin_cpu_supports("avx512vnni")) return;
  AddVnni(tables, "AVX512-VNNI");
  if (__builtin_cpu_supports("avx512bf16")) AddBFloat16(tables);
  if (__builtin_cpu_supports("amx-bf16") && __builtin_cpu_supports("amx-int8")) AddMatrixUnit(tables);
}

#else

void AddX86Extensions(std::vector<Microkernels>& /*tables*/) {}

#endif

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
