#pragma once

#include "providers/cuda/kernels/integer_intrinsics.h"
#include "providers/cuda/kernels/levels.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

inline constexpr uint32_t kEachByte = 0x01010101;

// How the kernels of integer_product.h read the factors of one GEMM of the batch.
//
// The instructions multiply plain bytes, so the zero points are taken out afterwards:
//   sum (a - za)(b - zb) = sum ab - zb sum a - za (sum b - depth zb).
// That is exact modulo 2^32, as the result is. Wherever the left factor is padded, beyond the image or after a tap's
// last channel, it holds its zero point and so adds nothing.
class IntegerMatrices {
 public:
  using Args = IntegerProductArgs;

  struct Row {
    int64_t offset;           // Of its first tap, which may be outside the image.
    int origin[Args::kAxes];  // Likewise.
    uint8_t zero_point;
  };
  // One vector of the depth, relative to the start of a row or a column.
  struct Piece {
    int64_t left_offset, right_offset;
    int shift[Args::kAxes];
    int channels;  // None beyond the depth.
  };

  FRIT_DEVICE IntegerMatrices(const Args& args, int64_t index) : args_(args) { Locate(args.batch, index, starts_); }

  FRIT_DEVICE int64_t start(Args::Start which) const { return starts_[which]; }

  FRIT_DEVICE uint8_t LeftZero(int row) const {
    return ZeroPointAt(args_.left.levels, starts_[Args::kLeftZero] + row * args_.left.zero_stride);
  }
  FRIT_DEVICE uint8_t RightZero(int column) const {
    return ZeroPointAt(args_.right.levels, starts_[Args::kRightZero] + column * args_.right.zero_stride);
  }

  FRIT_DEVICE Row RowAt(int index) const {
    Row row = {.zero_point = LeftZero(index)};
    FRIT_UNROLL
    for (int axis = Args::kAxes - 1; axis >= 0; --axis) {
      const Args::Axis& along = args_.axes[axis];
      row.origin[axis] = TakeDigit(index, along.output) * along.stride - along.pad;
    }
    row.offset = starts_[Args::kLeft] + index * args_.left.line_stride + OffsetInImage(row.origin);
    return row;
  }

  FRIT_DEVICE const uint8_t* ColumnAt(int index) const {
    return args_.right.levels.data + starts_[Args::kRight] + index * args_.right.line_stride;
  }

  FRIT_DEVICE Piece PieceAt(int vector) const {
    if (vector >= args_.depth_vectors) return {};
    const int channel = TakeDigit(vector, args_.tap_vectors) * kVectorBytes;
    Piece piece = {.right_offset = vector * args_.right.tap_stride + channel * args_.right.channel_stride,
                   .channels = Smaller(args_.channels - channel, kVectorBytes)};
    FRIT_UNROLL
    for (int axis = Args::kAxes - 1; axis >= 0; --axis) {
      piece.shift[axis] = TakeDigit(vector, args_.axes[axis].taps) * args_.axes[axis].dilation;
    }
    piece.left_offset = OffsetInImage(piece.shift) + channel * args_.left.channel_stride;
    return piece;
  }

  FRIT_DEVICE bool IsInside(const Row& row, const Piece& piece) const {
    bool inside = true;
    FRIT_UNROLL
    for (int axis = 0; axis < Args::kAxes; ++axis) {
      inside &= static_cast<unsigned>(row.origin[axis] + piece.shift[axis]) < unsigned(args_.axes[axis].input);
    }
    return inside;
  }

  // These two give the bytes as they are stored, so that nothing waits for the load. Beyond the depth, those are the
  // bytes that Signed turns into zeros.
  FRIT_DEVICE Vector LoadLeft(const Row& row, const Piece& piece) const {
    const Args::Factor& left = args_.left;
    return Load(left.levels.data, row.offset + piece.left_offset, left.channel_stride,
                IsInside(row, piece) ? piece.channels : 0,
                piece.channels > 0 ? row.zero_point : SignFlip(left.levels.type));
  }
  FRIT_DEVICE Vector LoadRight(const uint8_t* column, const Piece& piece) const {
    const Args::Factor& right = args_.right;
    return Load(column, piece.right_offset, right.channel_stride, piece.channels, SignFlip(right.levels.type));
  }

  // Also adds the signed bytes to `sum`.
  static FRIT_DEVICE Vector Signed(Vector levels, const Args::Factor& factor, uint32_t& sum) {
    FRIT_UNROLL
    for (uint32_t& word : levels.words) {
      word ^= SignFlip(factor.levels.type) * kEachByte;
      sum = DotBytes(word, kEachByte, sum);
    }
    return levels;
  }

  // The formula above, on sums of signed bytes.
  FRIT_DEVICE uint32_t Centred(uint32_t products, uint32_t left_sum, uint32_t right_sum, uint8_t left_zero,
                               uint8_t right_zero) const {
    const uint32_t za = SignedLevel(left_zero, args_.left.levels.type);
    const uint32_t zb = SignedLevel(right_zero, args_.right.levels.type);
    return products - zb * left_sum - za * (right_sum - zb * args_.depth_vectors * kVectorBytes);
  }

 private:
  // Takes the last digit in this base off `number`. Most axes have one position, and need no division.
  static FRIT_DEVICE int TakeDigit(int& number, int base) {
    if (base == 1) return 0;
    const auto digit = static_cast<int>(static_cast<unsigned>(number) % base);
    number = static_cast<int>(static_cast<unsigned>(number) / base);
    return digit;
  }

  FRIT_DEVICE int64_t OffsetInImage(const int (&at)[Args::kAxes]) const {
    return ((int64_t{at[0]} * args_.axes[1].input + at[1]) * args_.axes[2].input + at[2]) * args_.left.tap_stride;
  }

  // `count` bytes, followed by copies of `fill`. Any layout is right; whole aligned vectors are fast.
  static FRIT_DEVICE Vector Load(const uint8_t* data, int64_t at, int64_t stride, int count, uint8_t fill) {
    const bool is_aligned = (reinterpret_cast<uintptr_t>(data) + at) % kVectorBytes == 0;
    if (count == kVectorBytes && stride == 1 && is_aligned) return LoadVector(data + at);
    Vector levels = {{fill * kEachByte, fill * kEachByte, fill * kEachByte, fill * kEachByte}};
    for (int i = count - 1; i >= 0; --i) {
      FRIT_UNROLL
      for (int k = 3; k > 0; --k) levels.words[k] = levels.words[k] << 8 | levels.words[k - 1] >> 24;
      levels.words[0] = levels.words[0] << 8 | data[at + i * stride];
    }
    return levels;
  }

  const Args& args_;
  int64_t starts_[Args::kStarts];
};

// Turns the sums of one column into its results.
class IntegerEpilogue {
 public:
  using Args = IntegerProductArgs;

  FRIT_DEVICE IntegerEpilogue(const Args& args, const IntegerMatrices& matrices, int column)
      : args_(args), offset_(matrices.start(Args::kResult) + column * args.result_column_stride) {
    if (args.result.type == Element::kInt32) return;
    const int64_t filter = matrices.start(Args::kFilter) + column;
    scale_ = *args.left.levels.scale * args.right.levels.scale[args.has_scale_per_filter ? filter : 0];
    if (args.bias != nullptr && args.has_integer_bias) addend_ = static_cast<const uint32_t*>(args.bias)[filter];
    if (args.bias != nullptr && !args.has_integer_bias) shift_ = static_cast<const float*>(args.bias)[filter];
    if (args.result.type == Element::kFloat32) return;
    const float result_scale = *args.result.scale;
    if (args.has_integer_bias) scale_ /= result_scale;
    const float late_scale = args.has_integer_bias ? 1 : result_scale;
    reciprocal_ = 1 / late_scale;
    round_ = Rounding(args.result, late_scale);
  }

  FRIT_DEVICE void Store(int row, uint32_t sum) const {
    const QuantizedResult& result = args_.result;
    const int64_t at = offset_ + row * args_.result_row_stride;
    const float real = fmaf(static_cast<float>(static_cast<int32_t>(sum + addend_)), scale_, shift_);
    if (result.type == Element::kInt32) {
      static_cast<uint32_t*>(result.data)[at] = sum;
    } else if (result.type == Element::kFloat32) {
      static_cast<float*>(result.data)[at] = Smaller(Larger(real, result.low), result.high);
    } else {
      static_cast<uint8_t*>(result.data)[at] = round_(real * reciprocal_);
    }
  }

 private:
  const Args& args_;
  int64_t offset_;
  uint32_t addend_ = 0;
  float scale_ = 1, shift_ = 0, reciprocal_ = 1;
  Rounding round_;
};

}  // namespace frit::cuda
