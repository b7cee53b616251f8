#include "providers/cuda/kernels/integer_intrinsics.h"

#include <cstring>

#include "test/providers/cuda/harness/block.h"

// The host's side of integer_intrinsics.h. Fragments are laid out as the PTX manual says under "Matrix Fragments for
// mma.m16n8k32".
namespace frit::cuda {

uint32_t DotBytes(uint32_t a, uint32_t b, uint32_t c) {
  for (int shift = 0; shift < 32; shift += 8) c += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  return c;
}

void MultiplyAddBytes(uint32_t (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  test::Block& block = test::Block::Current();
  const uint32_t registers[] = {a[0], a[1], a[2], a[3], b0, b1};
  test::Block::Offer offer{};
  std::memcpy(offer.elements, registers, sizeof(registers));
  const test::Block::Offers& lanes = block.MeetWarp(offer);

  const auto word_of = [&](int lane, int index) {
    uint32_t word = 0;
    std::memcpy(&word, &lanes[lane].elements[index], sizeof(word));
    return word;
  };
  for (int i = 0; i < 4; ++i) {
    const int row = block.lane() / 4 + i / 2 * 8;
    const int column = block.lane() % 4 * 2 + i % 2;
    for (int k = 0; k < 32; k += 4) {
      c[i] = DotBytes(word_of(row % 8 * 4 + k % 16 / 4, k / 16 * 2 + row / 8),
                      word_of(column * 4 + k % 16 / 4, 4 + k / 16), c[i]);
    }
  }
}

}  // namespace frit::cuda
