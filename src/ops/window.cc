#include "src/ops/window.h"

#include <algorithm>
#include <string>

namespace frit {
namespace {

// Keeps every product of two attributes inside int64_t.
constexpr int64_t kLargestAttribute = int64_t{1} << 30;

std::string_view AutoPad(const Attributes& attributes) {
  if (!attributes.Has("auto_pad") || attributes.GetString("auto_pad").empty()) return "NOTSET";
  return attributes.GetString("auto_pad");
}

Status CheckList(const Attributes& attributes, std::string_view name, size_t count, int64_t lowest) {
  const Shape values = IntsOr(attributes, name, count, lowest);
  FRIT_REQUIRE(values.size() == count, name, " is ", ToString(values), ", but ", count, " values are expected");
  for (const int64_t value : values) {
    FRIT_REQUIRE(value >= lowest && value <= kLargestAttribute, name, " is ", ToString(values),
                 ", but its values must be between ", lowest, " and ", kLargestAttribute);
  }
  return OkStatus();
}

StatusOr<Window> CheckedWindow(const Attributes& attributes, size_t rank, Span<const Dim> kernel) {
  FRIT_REQUIRE(kernel.size() == rank, "the kernel is ", ToString(kernel), ", but the input has ", rank,
               " spatial axes");
  for (const Dim& extent : kernel) {
    FRIT_REQUIRE(!extent.is_constant() || (extent.value() >= 1 && extent.value() <= kLargestAttribute),
                 "the kernel is ", ToString(kernel), ", but its extents must be between 1 and ", kLargestAttribute);
  }
  const std::string_view auto_pad = AutoPad(attributes);
  FRIT_REQUIRE(auto_pad == "NOTSET" || auto_pad == "VALID" || auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER",
               "auto_pad is '", auto_pad, "', but NOTSET, VALID, SAME_UPPER or SAME_LOWER is expected");
  FRIT_TRY(CheckList(attributes, "strides", rank, 1));
  FRIT_TRY(CheckList(attributes, "dilations", rank, 1));
  FRIT_TRY(CheckList(attributes, "pads", 2 * rank, 0));
  return ReadWindow(attributes, rank);
}

Window SizedWindow(const Attributes& attributes, Span<const int64_t> input, Span<const int64_t> kernel,
                   Span<const int64_t> output) {
  Window window = ReadWindow(attributes, input.size());
  for (size_t i = 0; i < window.size(); ++i) {
    window[i].input = input[i];
    window[i].kernel = kernel[i];
    window[i].output = output[i];
  }
  return window;
}

// A negative total only ever extends the end.
void SplitPadding(const Attributes& attributes, int64_t total, WindowAxis& axis) {
  axis.pad_begin = std::max<int64_t>(AutoPad(attributes) == "SAME_UPPER" ? total / 2 : total - total / 2, 0);
  axis.pad_end = total - axis.pad_begin;
}

}  // namespace

OpDef& WithWindowAttributes(OpDef& def) {
  return def.Attr("auto_pad", "NOTSET")
      .OptionalAttr("dilations", AttributeType::kInts)
      .OptionalAttr("pads", AttributeType::kInts)
      .OptionalAttr("strides", AttributeType::kInts);
}

Shape IntsOr(const Attributes& attributes, std::string_view name, size_t count, int64_t fallback) {
  if (attributes.Has(name) && !attributes.GetInts(name).empty()) return attributes.GetInts(name);
  return Shape(count, fallback);
}

bool PadsToSame(const Attributes& attributes) { return AutoPad(attributes).starts_with("SAME"); }

Window ReadWindow(const Attributes& attributes, size_t rank) {
  const Shape strides = IntsOr(attributes, "strides", rank, 1);
  const Shape dilations = IntsOr(attributes, "dilations", rank, 1);
  const Shape pads = AutoPad(attributes) == "NOTSET" ? IntsOr(attributes, "pads", 2 * rank, 0) : Shape(2 * rank, 0);
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    window.push_back({.stride = strides[i], .dilation = dilations[i], .pad_begin = pads[i], .pad_end = pads[rank + i]});
  }
  return window;
}

StatusOr<Dims> WindowExtents(const Attributes& attributes, Span<const Dim> input, Span<const Dim> kernel) {
  FRIT_ASSIGN(const Window window, CheckedWindow(attributes, input.size(), kernel));
  const bool is_pool = attributes.Has("ceil_mode");
  const bool round_up = is_pool && attributes.GetBool("ceil_mode");
  Dims extents;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    if (PadsToSame(attributes)) {
      extents.push_back(CeilDiv(input[i], Dim(axis.stride)));
      continue;
    }
    const Dim reach = (kernel[i] - 1) * axis.dilation + 1;
    const Dim slack = axis.pad_end + (round_up ? axis.stride - 1 : 0) - reach;
    // Rounding up adds no window that would start in the padding at the end.
    Dim room = input[i] + axis.pad_begin + (round_up ? Min(slack, -1) : slack);
    // ONNX Runtime divides towards zero, so a pool keeps a window that overhangs by less than its stride.
    if (is_pool && !round_up && axis.stride > 1 && ProvablyLessOrEqual(slack + axis.pad_begin, -2)) {
      room = room.is_constant() ? Dim(room.value() / axis.stride * axis.stride) : Max(room, 0);
    }
    Dim extent = FloorDiv(room, axis.stride) + 1;
    if (extent.is_constant() && extent.value() < 1) {
      FRIT_REQUIRE((is_pool || !ProvablyDifferent(input[i], 0)) && extent.value() == 0, "a window of ", reach,
                   " does not fit spatial axis ", i, ", whose padded extent is ",
                   input[i] + axis.pad_begin + axis.pad_end);
    }
    extents.push_back(std::move(extent));
  }
  return extents;
}

StatusOr<Dims> TransposedWindowExtents(const Attributes& attributes, Span<const Dim> input, Span<const Dim> kernel) {
  const size_t rank = input.size();
  FRIT_ASSIGN(const Window window, CheckedWindow(attributes, rank, kernel));
  FRIT_TRY(CheckList(attributes, "output_padding", rank, 0));
  for (size_t i = 0; i < rank; ++i) {
    // An empty image may have any extents, and output_shape hides them from the check on the result's size.
    FRIT_REQUIRE(input[i].lower_bound() <= kLargestAttribute * kLargestAttribute / window[i].stride, "spatial axis ", i,
                 " of extent ", input[i], " is too long for a stride of ", window[i].stride);
  }
  if (const Shape wanted = IntsOr(attributes, "output_shape", 0, 0); !wanted.empty()) {
    // Some exporters include batch and channels.
    FRIT_TRY(CheckList(attributes, "output_shape", wanted.size() == rank + 2 ? rank + 2 : rank, 0));
    return ToDims(Span<const int64_t>(wanted).last(rank));
  }
  const Shape extra = IntsOr(attributes, "output_padding", rank, 0);
  Dims extents;
  for (size_t i = 0; i < rank; ++i) {
    const WindowAxis& axis = window[i];
    const Dim whole = (input[i] - 1) * axis.stride + (kernel[i] - 1) * axis.dilation + 1 + extra[i];
    extents.push_back(PadsToSame(attributes) ? input[i] * axis.stride : whole - axis.pad_begin - axis.pad_end);
    FRIT_REQUIRE(!ProvablyLessOrEqual(extents.back(), -1), "the padding of spatial axis ", i, " exceeds its extent of ",
                 whole);
  }
  return extents;
}

Window ResolveWindow(const Attributes& attributes, Span<const int64_t> input, Span<const int64_t> kernel,
                     Span<const int64_t> output) {
  Window window = SizedWindow(attributes, input, kernel, output);
  if (!PadsToSame(attributes)) return window;
  for (WindowAxis& axis : window) {
    SplitPadding(attributes, std::max<int64_t>((axis.output - 1) * axis.stride + axis.reach() - axis.input, 0), axis);
  }
  return window;
}

Window ResolveTransposedWindow(const Attributes& attributes, Span<const int64_t> input, Span<const int64_t> kernel,
                               Span<const int64_t> output) {
  Window window = SizedWindow(attributes, input, kernel, output);
  const Shape extra = IntsOr(attributes, "output_padding", window.size(), 0);
  const bool implied = PadsToSame(attributes) || !IntsOr(attributes, "output_shape", 0, 0).empty();
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const int64_t total = (axis.input - 1) * axis.stride + axis.reach() - axis.output;
    if (implied) SplitPadding(attributes, total + extra[i], axis);
    axis.pad_end = total - axis.pad_begin;
  }
  return window;
}

Dims ImageShape(const Dim& batch, const Dim& channels, Span<const Dim> extents) {
  Dims shape = {batch, channels};
  shape.insert(shape.end(), extents.begin(), extents.end());
  return shape;
}

}  // namespace frit
