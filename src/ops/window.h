#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "src/ops/op_def.h"

// The geometry that convolution, pooling and their kin share. Extents here are those of the spatial axes alone.
namespace frit {

// Tap t of output position o reads input position o * stride + t * dilation - pad_begin.
// In a transposed window, input and output swap roles in that formula, and padding may be negative.
struct WindowAxis {
  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  int64_t start(int64_t position) const { return position * stride - pad_begin; }

  // The taps of a position that fall inside the input are [first_tap, end_tap).
  int64_t first_tap(int64_t position) const { return TapsBelow(position, 0); }
  int64_t end_tap(int64_t position) const { return TapsBelow(position, input); }
  int64_t TapsBelow(int64_t position, int64_t limit) const {
    const int64_t room = limit - start(position);
    return room <= 0 ? 0 : room >= reach() ? kernel : CeilDiv(room, dilation);
  }

  int64_t input = 1, output = 1, kernel = 1, stride = 1, dilation = 1, pad_begin = 0, pad_end = 0;
};

using Window = std::vector<WindowAxis>;

// Declares auto_pad, dilations, pads and strides.
OpDef& WithWindowAttributes(OpDef& def);
// With those, group and kernel_shape.
OpDef& DefineConvolution(OpRegistry& ops, std::string_view name);

// An optional list attribute, or `count` copies of `fallback`.
Shape IntsOr(const Attributes& attributes, std::string_view name, size_t count, int64_t fallback);

bool PadsToSame(const Attributes& attributes);
// The window as checked attributes spell it, without extents.
Window ReadWindow(const Attributes& attributes, size_t rank);

// For shape rules: these check the attributes, and give the extents of the result.
StatusOr<Dims> WindowExtents(const Attributes& attributes, Span<const Dim> input, Span<const Dim> kernel);
StatusOr<Dims> TransposedWindowExtents(const Attributes& attributes, Span<const Dim> input, Span<const Dim> kernel);

// For kernels, once the shape rule has passed: auto_pad and output_shape become explicit padding.
Window ResolveWindow(const Attributes& attributes, Span<const int64_t> input, Span<const int64_t> kernel,
                     Span<const int64_t> output);
Window ResolveTransposedWindow(const Attributes& attributes, Span<const int64_t> input, Span<const int64_t> kernel,
                               Span<const int64_t> output);

// The axes after batch and channels.
inline Span<const int64_t> Spatial(const Shape& shape) { return Span<const int64_t>(shape).subspan(2); }
inline Span<const Dim> Spatial(const Dims& shape) { return Span<const Dim>(shape).subspan(2); }
Dims ImageShape(const Dim& batch, const Dim& channels, Span<const Dim> extents);

// Checks an image, weights and a bias (which may be left out) against each other, and gives Conv's result.
StatusOr<Dims> ConvolvedShape(const ShapeContext& context, size_t image, size_t weights, size_t bias);

}  // namespace frit
