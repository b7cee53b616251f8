#include <bit>
#include <cmath>
#include <cstring>
#include <tuple>
#include <utility>

#include "src/base/convert.h"
#include "test/providers/cuda/harness/block.h"

// The host's side of intrinsics.h. Fragments are laid out as the PTX manual says under "Matrix Fragments for
// mma.m16n8k16 with floating point type", "Matrix Fragments for mma.m16n8k8" and "ldmatrix".
namespace frit::cuda {
namespace {

using test::Block;

constexpr uint32_t kTf32Bits = 0xffffe000;

void RequireAligned(const void* address, size_t bytes = kVectorBytes) {
  Block::Current().Require(reinterpret_cast<uintptr_t>(address) % bytes == 0, "a vector is misaligned");
}

void LoadMatrices(uint32_t (&fragments)[4], const void* shared_row, bool transposed) {
  Block& block = Block::Current();
  block.RequireSharedVector(shared_row);
  // Each lane reads the row that it names, so the instruction sees memory as it is when the warp arrives.
  Block::Offer offer{};
  std::memcpy(offer.elements, shared_row, kVectorBytes);
  const Block::Offers& rows = block.MeetWarp(offer);
  for (int matrix = 0; matrix < 4; ++matrix) {
    uint16_t pair[2];
    for (int i = 0; i < 2; ++i) {
      int row = block.lane() / 4;
      int column = block.lane() % 4 * 2 + i;
      if (transposed) std::swap(row, column);
      std::memcpy(&pair[i], reinterpret_cast<const char*>(rows[matrix * 8 + row].elements) + 2 * column, 2);
    }
    fragments[matrix] = pair[0] | uint32_t{pair[1]} << 16;
  }
}

void Accumulate(float (&c)[4], int lane, int depth, const auto& a_at, const auto& b_at) {
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + i / 2 * 8;
    const int column = lane % 4 * 2 + i % 2;
    for (int k = 0; k < depth; ++k) c[i] += a_at(row, k) * b_at(k, column);
  }
}

void MultiplyAdd(DataType dtype, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  Block& block = Block::Current();
  const uint32_t registers[] = {a[0], a[1], a[2], a[3], b0, b1};
  uint16_t halves[12];  // a0 to a7, then b0 to b3.
  std::memcpy(halves, registers, sizeof(halves));
  Block::Offer offer{};
  ConvertElements(dtype, halves, kFloat32, offer.elements, 12);
  const Block::Offers& lanes = block.MeetWarp(offer);

  const auto a_at = [&](int row, int k) {
    return lanes[row % 8 * 4 + k % 8 / 2].elements[k / 8 * 4 + row / 8 * 2 + k % 2];
  };
  const auto b_at = [&](int k, int column) { return lanes[column * 4 + k % 8 / 2].elements[8 + k / 8 * 2 + k % 2]; };
  Accumulate(c, block.lane(), 16, a_at, b_at);
}

uint32_t RoundPair(DataType dtype, float low, float high) {
  const float values[] = {low, high};
  uint16_t pair[2];
  ConvertElements(kFloat32, values, dtype, pair, 2);
  return pair[0] | uint32_t{pair[1]} << 16;
}

uint32_t MultiplyAddPairs(DataType dtype, uint32_t a, uint32_t b, uint32_t c) {
  const uint32_t words[] = {a, b, c};
  float values[3][2];
  ConvertElements(dtype, words, kFloat32, values, 6);
  const auto result = [&](int half) { return std::fma(values[0][half], values[1][half], values[2][half]); };
  return RoundPair(dtype, result(0), result(1));
}

}  // namespace

int ThreadIndex() { return Block::Current().thread(); }
int64_t BlockIndex() { return Block::Current().index(); }
int64_t BlockCount() { return Block::Current().count(); }
void* SharedMemory() { return Block::Current().shared_memory(); }

void WaitForEarlierKernels() {}

// It reads the ends, so that a range which leaves its operand meets a guard page or a sanitizer.
void Prefetch(const void* address, int64_t bytes, int /*most*/) {
  if (bytes <= 0) return;
  const auto* range = static_cast<const volatile char*>(address);
  std::ignore = range[0] + range[bytes - 1];
}

int Unhoisted(int value) { return value; }

void SyncWarp() { Block::Current().MeetWarp({}); }
void SyncBlock() { Block::Current().MeetBlock(false); }
bool AnyInBlock(bool condition) { return Block::Current().MeetBlock(condition); }
bool Claim(int* flag) { return std::exchange(*flag, 1) == 0; }
uint32_t AddToShared(uint32_t* word, uint32_t value) { return std::exchange(*word, *word + value); }

uint32_t ShuffleXor(uint32_t value, int mask) {
  Block& block = Block::Current();
  return block.MeetWarp({.word = value})[block.lane() ^ mask].word;
}

Vector LoadVector(const void* address) {
  RequireAligned(address);
  Vector value;
  std::memcpy(&value, address, sizeof(value));
  return value;
}

void StoreVector(void* address, Vector value) {
  RequireAligned(address);
  std::memcpy(address, &value, sizeof(value));
}

uint64_t LoadHalfVector(const void* address) {
  RequireAligned(address, sizeof(uint64_t));
  uint64_t value = 0;
  std::memcpy(&value, address, sizeof(value));
  return value;
}

void StoreHalfVector(void* address, uint64_t value) {
  RequireAligned(address, sizeof(value));
  std::memcpy(address, &value, sizeof(value));
}

void CopyAsync(void* shared, const void* global, bool inside) {
  RequireAligned(global);
  Block::Current().RequireSharedVector(shared);
  Block::Current().StartCopy(shared, inside ? global : nullptr);
}

void WaitForCopies() { Block::Current().FinishCopies(); }

void LoadMatrices(uint32_t (&fragments)[4], const void* shared_row) { LoadMatrices(fragments, shared_row, false); }

void LoadMatricesTransposed(uint32_t (&fragments)[4], const void* shared_row) {
  LoadMatrices(fragments, shared_row, true);
}

void MultiplyAdd(Float16, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  MultiplyAdd(kFloat16, c, a, b0, b1);
}

void MultiplyAdd(BFloat16, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  MultiplyAdd(kBFloat16, c, a, b0, b1);
}

void MultiplyAdd(TFloat32, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  Block& block = Block::Current();
  const uint32_t registers[] = {a[0], a[1], a[2], a[3], b0, b1};
  Block::Offer offer{};
  for (int i = 0; i < 6; ++i) offer.elements[i] = std::bit_cast<float>(registers[i] & kTf32Bits);
  const Block::Offers& lanes = block.MeetWarp(offer);

  const auto a_at = [&](int row, int k) { return lanes[row % 8 * 4 + k % 4].elements[k / 4 * 2 + row / 8]; };
  const auto b_at = [&](int k, int column) { return lanes[column * 4 + k % 4].elements[4 + k / 4]; };
  Accumulate(c, block.lane(), 8, a_at, b_at);
}

float ToFloat(Float16 value) {
  float result = 0;
  ConvertElements(kFloat16, &value.bits, kFloat32, &result, 1);
  return result;
}

uint32_t RoundPair(Float16, float low, float high) { return RoundPair(kFloat16, low, high); }
uint32_t RoundPair(BFloat16, float low, float high) { return RoundPair(kBFloat16, low, high); }

uint32_t RoundToTf32(float value) {
  constexpr uint32_t kHalfUnit = 0x1000;
  return (std::bit_cast<uint32_t>(value) + (std::isfinite(value) ? kHalfUnit : 0)) & kTf32Bits;
}

uint32_t MultiplyAddPairs(Float16, uint32_t a, uint32_t b, uint32_t c) { return MultiplyAddPairs(kFloat16, a, b, c); }
uint32_t MultiplyAddPairs(BFloat16, uint32_t a, uint32_t b, uint32_t c) { return MultiplyAddPairs(kBFloat16, a, b, c); }

uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
  return picked;
}

uint32_t MergeBits(uint32_t bits, uint32_t mask, uint32_t rest) { return (bits & mask) | rest; }

// The instruction flushes subnormal results to zero.
float FastExp2(float x) { return x < -126 ? 0 : std::exp2(x); }

}  // namespace frit::cuda
