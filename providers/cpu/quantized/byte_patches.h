#pragma once

#include "providers/cpu/conv/patches.h"
#include "providers/cpu/product/part.h"
#include "src/provider/kernel.h"

namespace frit::cpu {

// The windows over a channels-last image of bytes. Copying a few at a time costs little beside multiplying them, and
// takes care of padding and signs on the way.
struct BytePatches {
  // Those that the node's first result has over its first input, in either layout.
  static BytePatches Of(const PrepareContext& context, Span<const int64_t> kernel);

  int64_t count() const { return batch * window[0].output * window[1].output * window[2].output; }
  int64_t taps() const { return window[0].kernel * window[1].kernel * window[2].kernel; }

  ConvWindow window;
  DataType dtype;
  int64_t batch, channels;
};

// A row of [taps, channels] for each position, as UnsignedLevel.
struct PatchRows {
  Part positions;
  int64_t first_channel, channels;
  uint8_t padding;
  uint8_t* rows;
  int64_t stride;
};

void GatherPatches(const BytePatches& patches, const uint8_t* image, const PatchRows& target);

}  // namespace frit::cpu
