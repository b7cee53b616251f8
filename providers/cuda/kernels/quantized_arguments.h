#pragma once

#include "providers/cuda/kernels/catalog.h"

// The arguments and the catalog of the kernels on int8 and uint8 levels.
namespace frit::cuda {

// A quantised operand. A zero point that is null is zero.
struct Levels {
  const uint8_t* data = nullptr;
  const float* scale = nullptr;
  const uint8_t* zero_point = nullptr;
  Element type = Element::kUint8;
};

// Real numbers are clipped to [low, high], and then quantised if the type is one of bytes.
struct QuantizedResult {
  void* data = nullptr;
  const float* scale = nullptr;
  const uint8_t* zero_point = nullptr;
  Element type = Element::kInt32;
  float low = 0, high = 0;
};

// A batch of integer GEMMs, each of them implicit: a row of the left factor is the window round one position of an
// image, and the depth runs over its taps and their channels. A plain GEMM has images of one position.
struct IntegerProductArgs {
  static constexpr int kAxes = 3;
  // The rows and the columns of a block's tile.
  static constexpr int kTile = 64;
  // Of the kernel for thin products.
  static constexpr int kRowsPerThread = 4;

  // What the walk over the batch gives the start of. Filters index the right factor's scales, and the bias.
  enum Start : uint8_t { kLeft, kRight, kResult, kLeftZero, kRightZero, kFilter, kStarts };

  // A line is an image of the left factor, or a column of the right one. A tap is a position in either.
  struct Factor {
    Levels levels;
    int64_t line_stride = 0, tap_stride = 0, channel_stride = 1;
    int64_t zero_stride = 0;  // From row to row, or from column to column.
  };
  // As a WindowAxis.
  struct Axis {
    int input = 1, output = 1, taps = 1, pad = 0, stride = 1, dilation = 1;
  };

  Factor left, right;
  QuantizedResult result;  // In int32 it is the sums themselves, and no scale is read.
  const void* bias = nullptr;
  // As in QLinearConv: the bias is int32 and joins the sums, which are then scaled just once.
  bool has_integer_bias = false;
  bool has_scale_per_filter = false;
  int rows = 1, columns = 1, channels = 0;
  int tap_vectors = 0, depth_vectors = 0;  // The channels of each tap are padded to whole vectors.
  int64_t result_row_stride = 0, result_column_stride = 1;
  int64_t items = 0;
  Axis axes[kAxes];
  Walk<kStarts> batch;
};

// frit.QuantizedAdd.
struct AddLevelsArgs {
  Levels terms[2];
  QuantizedResult result;
  int64_t count = 0;
};

// DynamicQuantizeLinear, in two launches. An item of either is one part of the input.
struct DynamicQuantizeArgs {
  static constexpr int kMaxParts = kBlockThreads;

  struct Bounds {
    float low, high;
  };

  const float* input = nullptr;
  const int64_t* measured_count = nullptr;  // If set, only so many elements decide the range.
  Bounds* bounds = nullptr;                 // Of each part.
  // Any of the results may be null.
  uint8_t* output = nullptr;
  float* scale = nullptr;
  uint8_t* zero_point = nullptr;
  int64_t count = 0, parts = 0, part_size = 0;
};

// An item is a tile.
KernelFor<IntegerProductArgs> IntegerTilesKernel();
// An item is an element of the result.
KernelFor<IntegerProductArgs> IntegerFewRowsKernel();
// An item is kRowsPerThread elements of a column.
KernelFor<IntegerProductArgs> IntegerThinKernel();
// With `vectors` an item is kVectorBytes levels, so the count and the addresses must be multiples of that.
KernelFor<AddLevelsArgs> AddLevelsKernel(bool vectors);
KernelFor<DynamicQuantizeArgs> MeasureRangeKernel();
KernelFor<DynamicQuantizeArgs> QuantizeToRangeKernel();

}  // namespace frit::cuda
