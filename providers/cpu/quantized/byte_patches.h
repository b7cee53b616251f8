#pragma once

#include <array>
#include <vector>

#include "providers/cpu/conv/patches.h"
#include "providers/cpu/kernels/worker_scratch.h"

namespace frit::cpu {

// The windows over a channels-last image of bytes.
struct BytePatches {
  // Those that the node's first result has over its first input, in either layout.
  static BytePatches Of(const PrepareContext& context, Span<const int64_t> kernel);
  // The rows of a matrix.
  static BytePatches OfRows(DataType dtype, int64_t rows, int64_t depth) {
    return {.dtype = dtype, .batch = rows, .channels = depth};
  }

  int64_t count() const { return batch * window[0].output * window[1].output * window[2].output; }
  int64_t taps() const { return window[0].kernel * window[1].kernel * window[2].kernel; }

  ConvWindow window;
  DataType dtype;
  int64_t batch, channels;
};

// The patches of consecutive positions, as UnsignedLevel. Segment s of patch r begins at rows[r] + segments[s].
struct PatchBlock {
  int64_t first, count;
  const uint8_t* levels;
  const int64_t* rows;
  const int64_t* segments;
};

// Cuts the positions into boxes, in each of which all patches have one layout. So a kernel reads them where they lie,
// with no test for padding, and nothing is copied once per tap as im2col would.
//
// A box is read in the image itself if it can be. One that reaches into the padding, or whose levels must be converted,
// is staged: the pixels under it are copied to the worker's scratch memory, each once.
class PatchBlocks {
 public:
  struct Reading {
    int64_t most_rows;
    bool joins_taps = false;  // A segment is a row of adjoining taps, and not one tap.
    bool widens = false;      // To 16 bits.
    int64_t repeats = 1;      // Of each channel, if it does not widen.
    int64_t slack = 0;        // The bytes that may be read past a segment.
  };

  PatchBlocks(const BytePatches& patches, const Reading& reading, PrepareContext& context);

  int64_t count() const { return count_; }
  int64_t most_rows() const { return std::ssize(staged_.rows); }

  // The block lasts until the worker's next.
  PatchBlock Read(int64_t index, const uint8_t* image, uint8_t padding, const RunContext& run, int worker) const;

 private:
  // The batch is the first.
  static constexpr size_t kAxes = kConvAxes + 1;
  using Coordinates = std::array<int64_t, kAxes>;

  struct Axis {
    // What is staged of an axis is a few pieces, so as to leave out the gaps of a large stride or dilation.
    void Stage();

    WindowAxis window;
    int64_t size, parts;                // The positions of a box, and the boxes.
    int64_t pieces, length, advance;    // In pixels of the image.
    int64_t position_step, tap_step;    // In staged pixels.
    int64_t image_pitch, staged_pitch;  // In bytes.
  };

  struct Layout {
    std::vector<int64_t> rows, segments;
  };

  // Returns the bytes of a staged box.
  int64_t Cut(int64_t most_rows);
  Layout LayOut(bool is_staged) const;
  uint8_t* Stage(size_t axis, const Coordinates& starts, const uint8_t* source, uint8_t padding, uint8_t* target) const;
  uint8_t* Fill(uint8_t padding, int64_t bytes, uint8_t* target) const;
  uint8_t* Convert(const uint8_t* source, int64_t count, uint8_t* target) const;

  Reading reading_;
  DataType dtype_;
  int64_t channels_, image_bytes_ = 0, count_ = 1;
  std::array<Axis, kAxes> axes_{};
  Layout staged_, in_place_;  // The second is empty if no box can be read so.
  WorkerScratch<uint8_t> scratch_;
};

}  // namespace frit::cpu
