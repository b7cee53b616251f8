#include "providers/cpu/product/matrix_unit.h"

#ifdef __x86_64__

#include <algorithm>
#include <array>

#include "src/base/shape.h"
#include "src/base/system/system.h"

namespace frit::cpu {
namespace {

constexpr int64_t kGroupBytes = 4;
constexpr int64_t kLineBytes = kMatrixUnitStep * kGroupBytes;

// Registers 0 to 3 hold the sums of an upper and a lower tile of the left operand with two tiles of the panel.
enum Register : uint8_t { kUpper = 4, kLower, kFirst, kSecond };

struct alignas(kLineBytes) Configuration {
  bool operator==(const Configuration&) const = default;

  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> row_bytes{};
  std::array<uint8_t, 16> rows{};
};

// Loading a configuration stalls the unit, so a thread keeps its own from one product to the next. The processor is
// asked which that is, as the application may have used the unit in between, and left anything in its registers.
//
// These are assembly because GCC's intrinsics do not tell the compiler which memory they touch.
void Configure(int64_t height) {
  Configuration wanted, current;
  for (int i = 0; i <= kSecond; ++i) {
    wanted.row_bytes[i] = kLineBytes;
    wanted.rows[i] = i < kFirst ? height : kMatrixUnitStep;
  }
  asm volatile("sttilecfg %0" : "=m"(current));
  if (current != wanted) asm volatile("ldtilecfg %0" : : "m"(wanted));
  asm volatile("tilezero %%tmm0; tilezero %%tmm1; tilezero %%tmm2; tilezero %%tmm3" : :);
}

template <int Target>
void Load(const char* source, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(source), "r"(stride), "i"(Target) : "memory");
}

// Leaves the register zero, for the next sums.
template <int Source>
void Drain(char* target) {
  constexpr int64_t kStride = kMatrixUnitColumns * kGroupBytes;
  asm volatile("tilestored %%tmm%c2, (%0,%1,1); tilezero %%tmm%c2"
               :
               : "r"(target), "r"(kStride), "i"(Source)
               : "memory");
}

template <GroupProduct::Groups Kind, int Sums, int Left, int Right>
void AddProducts() {
  if constexpr (Kind == GroupProduct::Groups::kBFloat16) {  // NOLINT(bugprone-branch-clone): the assembly differs.
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  } else {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(Left), "i"(Right));
  }
}

template <GroupProduct::Groups Kind>
void Multiply(const GroupProduct& product, SumsReceiver receive) {
  const int64_t left_stride = product.left_stride * kGroupBytes, panel_stride = product.panel_stride * kGroupBytes;
  const int64_t depth_bytes = product.groups * kGroupBytes, width_bytes = product.columns * kGroupBytes;
  // All tiles have one height, so that none reads past the operand. The last ones overlap.
  const int64_t blocks = CeilDiv(product.rows, 2 * kMatrixUnitStep);
  const int64_t height = CeilDiv(product.rows, 2 * blocks);
  const int64_t steps = blocks * CeilDiv(width_bytes, 2 * kLineBytes) * (depth_bytes / kLineBytes);
  const int64_t prefetch_bytes = CeilDiv(product.prefetch_bytes, std::max<int64_t>(steps, 1));
  auto ahead = reinterpret_cast<uintptr_t>(product.prefetch), prefetched = ahead;

  alignas(kLineBytes) char sums[2 * kMatrixUnitStep][kMatrixUnitColumns * kGroupBytes];
  Configure(height);
  for (int64_t row = 0; row < product.rows; row += 2 * height) {
    const int64_t first = std::max<int64_t>(0, std::min(row, product.rows - 2 * height));
    const int64_t apart = std::min(height, product.rows - height);
    const char* upper = static_cast<const char*>(product.left) + first * left_stride;
    const char* lower = upper + apart * left_stride;
    for (int64_t column = 0; column < width_bytes; column += 2 * kLineBytes) {
      const char* panel = static_cast<const char*>(product.panel) + column;
      const int64_t second = column + kLineBytes < width_bytes ? kLineBytes : 0;
      for (int64_t k = 0; k < depth_bytes; k += kLineBytes, panel += kMatrixUnitStep * panel_stride) {
        Load<kUpper>(upper + k, left_stride);
        Load<kFirst>(panel, panel_stride);
        AddProducts<Kind, 0, kUpper, kFirst>();
        Load<kSecond>(panel + second, panel_stride);
        AddProducts<Kind, 1, kUpper, kSecond>();
        Load<kLower>(lower + k, left_stride);
        AddProducts<Kind, 2, kLower, kFirst>();
        AddProducts<Kind, 3, kLower, kSecond>();
        for (ahead += prefetch_bytes; prefetched < ahead; prefetched += kLineBytes) {
          __builtin_prefetch(reinterpret_cast<const void*>(prefetched), 0, 2);  // NOLINT(performance-no-int-to-ptr)
        }
      }
      Drain<0>(&sums[0][column]);
      Drain<1>(&sums[0][column + kLineBytes]);
      Drain<2>(&sums[apart][column]);
      Drain<3>(&sums[apart][column + kLineBytes]);
    }
    receive(row, std::min(2 * height, product.rows - row), sums[row - first]);
  }
}

}  // namespace

bool CanUseMatrixUnit() {
  static const bool kIsGranted =
      __builtin_cpu_supports("amx-bf16") && __builtin_cpu_supports("amx-int8") && os::MayUse(os::Extension::kAmx);
  return kIsGranted;
}

void MultiplyOnMatrixUnit(const GroupProduct& product, SumsReceiver receive) {
  using enum GroupProduct::Groups;
  if (product.rows > 0) (product.kind == kBFloat16 ? Multiply<kBFloat16> : Multiply<kBytes>)(product, receive);
}

}  // namespace frit::cpu

#endif
