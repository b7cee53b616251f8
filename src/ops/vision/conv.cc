#include "src/ops/vision/conv.h"

#include <algorithm>

#include "src/ops/families.h"
#include "src/ops/shape_context.h"
#include "src/ops/window.h"

namespace frit {
namespace {

// The kernel's extents, from the weights and from kernel_shape, which must agree.
StatusOr<Dims> KernelExtents(const ShapeContext& context, size_t image, size_t weights) {
  FRIT_TRY(context.RequireMinRank(image, 3));
  FRIT_TRY(context.RequireRank(weights, context.rank(image)));
  const int64_t groups = context.attributes().GetInt("group");
  FRIT_REQUIRE(groups >= 1, "group is ", groups, ", but must be positive");
  const Span<const Dim> actual = Spatial(context.shape(weights));
  // Kernels visit every group and tap, and only the size of the weights bounds their number.
  if (std::ranges::count(context.shape(weights), Dim(0)) > 0) {
    constexpr int64_t kMaxEmptyParts = 1 << 16;
    FRIT_REQUIRE(groups <= kMaxEmptyParts, "group is ", groups, ", but the weights are empty");
    FRIT_REQUIRE(Product(actual).lower_bound() <= kMaxEmptyParts, "the kernel is ", ToString(actual),
                 ", but the weights are empty");
  }
  const Dim& filters = context.shape(weights)[0];
  FRIT_REQUIRE(!ProvablyDifferent(Mod(filters, groups), 0), "the weights' first extent, ", filters,
               ", is not a multiple of group, ", groups);

  Dims kernel(actual.begin(), actual.end());
  const Shape declared = IntsOr(context.attributes(), "kernel_shape", 0, 0);
  FRIT_REQUIRE(declared.empty() || declared.size() == kernel.size(), "kernel_shape is ", ToString(declared),
               ", but the weights' kernel is ", ToString(actual));
  for (size_t i = 0; i < declared.size(); ++i) {
    FRIT_ASSIGN(kernel[i], Unify(declared[i], kernel[i], "kernel_shape and the weights' kernel"));
  }
  return kernel;
}

Status RequireChannels(const Dim& found, const Dim& expected) {
  FRIT_REQUIRE(!ProvablyDifferent(found, expected), "the input has ", found, " channels, but the weights expect ",
               expected);
  return OkStatus();
}

Status ConvShapes(ShapeContext& context) {
  FRIT_ASSIGN(const Dims shape, ConvolvedShape(context, 0, 1, 2));
  context.SetShape(0, shape);
  return OkStatus();
}

Status ConvTransposeShapes(ShapeContext& context) {
  FRIT_ASSIGN(const Dims kernel, KernelExtents(context, 0, 1));
  const Dims& x = context.shape(0);
  FRIT_TRY(RequireChannels(x[1], context.shape(1)[0]));
  const Dim channels = context.shape(1)[1] * context.attributes().GetInt("group");
  FRIT_TRY(context.RequireShape(2, {channels}));
  FRIT_ASSIGN(const Dims extents, TransposedWindowExtents(context.attributes(), Spatial(x), kernel));
  context.SetShape(0, ImageShape(x[0], channels, extents));
  return OkStatus();
}

Status DeformConvShapes(ShapeContext& context) {
  FRIT_ASSIGN(const Dims shape, ConvolvedShape(context, 0, 1, 3));
  const int64_t offset_groups = context.attributes().GetInt("offset_group");
  const Dim& channels = context.shape(0)[1];
  FRIT_REQUIRE(offset_groups >= 1 && offset_groups <= std::max<int64_t>(channels.upper_bound(), 1) &&
                   !ProvablyDifferent(Mod(channels, offset_groups), 0),
               "offset_group is ", offset_groups, ", but must divide the input's ", channels, " channels");
  const Dim taps = Product(Spatial(context.shape(1))) * offset_groups;
  const Span<const Dim> extents = Spatial(shape);
  FRIT_TRY(context.RequireShape(2, ImageShape(shape[0], taps * static_cast<int64_t>(extents.size()), extents)));
  FRIT_TRY(context.RequireShape(4, ImageShape(shape[0], taps, extents)));
  context.SetShape(0, shape);
  return OkStatus();
}

OpDef& DefineFloatConvolution(OpRegistry& ops, std::string_view name) {
  return DefineConvolution(ops, name).Input("X", kFloatTypes).Input("W", SameAs(0)).Input("B?", SameAs(0)).Output("Y");
}

}  // namespace

OpDef& DefineConvolution(OpRegistry& ops, std::string_view name) {
  return WithWindowAttributes(ops.Define(name)).Attr("group", 1).OptionalAttr("kernel_shape", AttributeType::kInts);
}

StatusOr<Dims> ConvolvedShape(const ShapeContext& context, size_t image, size_t weights, size_t bias) {
  FRIT_ASSIGN(const Dims kernel, KernelExtents(context, image, weights));
  const Dims& x = context.shape(image);
  const Dims& w = context.shape(weights);
  FRIT_TRY(RequireChannels(x[1], w[1] * context.attributes().GetInt("group")));
  FRIT_TRY(context.RequireShape(bias, {w[0]}));
  FRIT_ASSIGN(const Dims extents, WindowExtents(context.attributes(), Spatial(x), kernel));
  return ImageShape(x[0], w[0], extents);
}

void ops::DefineConv(OpRegistry& ops) {
  DefineFloatConvolution(ops, "Conv").OptionalAttr(kExactSums, AttributeType::kInt).Shapes(ConvShapes);
  DefineFloatConvolution(ops, "ConvTranspose")
      .OptionalAttr(kExactSums, AttributeType::kInt)
      .OptionalAttr("output_padding", AttributeType::kInts)
      .OptionalAttr("output_shape", AttributeType::kInts)
      .Shapes(ConvTransposeShapes);
  ops.Define("DeformConv")
      .Input("X", kFloatTypes)
      .Input("W", SameAs(0))
      .Input("offset", SameAs(0))
      .Input("B?", SameAs(0))
      .Input("mask?", SameAs(0))
      .Output("Y")
      .Attr("group", 1)
      .Attr("offset_group", 1)
      .OptionalAttr("dilations", AttributeType::kInts)
      .OptionalAttr("kernel_shape", AttributeType::kInts)
      .OptionalAttr("pads", AttributeType::kInts)
      .OptionalAttr("strides", AttributeType::kInts)
      .Shapes(DeformConvShapes);
}

}  // namespace frit
