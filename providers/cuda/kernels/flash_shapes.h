#pragma once

// The instances of the flash kernel. Plain data, so that the host can choose one.
namespace frit::cuda {

struct FlashShape {
  int size;     // The widest head that it takes. Narrower ones are padded with zeros.
  int queries;  // Of a block, which has four warps.
  int keys;     // Of a tile.
};

// A warp with 32 queries uses each key and value that it reads twice; one with 16 leaves the arithmetic waiting for
// shared memory, but spreads a small problem over more blocks. Tiles are as large as 255 registers and the 99 KiB of
// shared memory on sm_86, 89 and 120 allow. Each shape costs seconds of every build. Sizes ascend.
inline constexpr FlashShape kHalfFlashShapes[] = {{48, 128, 64}, {64, 64, 64},   {64, 128, 64}, {80, 128, 64},
                                                  {128, 64, 64}, {128, 128, 32}, {160, 64, 64}, {256, 64, 32}};
inline constexpr FlashShape kFloatFlashShapes[] = {{48, 128, 32}, {64, 64, 32},  {64, 128, 32},
                                                   {80, 128, 32}, {128, 64, 32}, {160, 64, 32}};

}  // namespace frit::cuda
