#include "src/ops/vision/sampling.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "src/ops/builder.h"
#include "src/ops/choice.h"
#include "src/ops/families.h"
#include "src/ops/shape_context.h"
#include "src/ops/window.h"

frit::GridRule frit::GridRuleOf(const Attributes& attributes) {
  using enum GridRule::Padding;
  const std::string& mode = attributes.GetString("mode");
  const std::string& padding = attributes.GetString("padding_mode");
  GridRule rule{.align_corners = attributes.GetBool("align_corners")};
  if (mode != "linear") rule.taps = mode == "nearest" ? 1 : 4;
  if (padding != "zeros") rule.padding = padding == "border" ? kBorder : kReflection;
  return rule;
}

frit::RoiRule frit::RoiRuleOf(const Attributes& attributes) {
  return {.scale = attributes.GetFloat("spatial_scale"),
          .ratio = static_cast<int>(std::max<int64_t>(attributes.GetInt("sampling_ratio"), 0)),
          .half_pixel = attributes.GetString("coordinate_transformation_mode") == "half_pixel",
          .maximum = attributes.GetString("mode") == "max"};
}

// Operators that read an image at computed coordinates, and the box filter that follows them in a detector.
namespace frit::ops {
namespace {

Status GridSampleShapes(ShapeContext& context) {
  FRIT_TRY(RequireChoice(context.attributes(), "mode", {"linear", "nearest", "cubic"}));
  FRIT_TRY(RequireChoice(context.attributes(), "padding_mode", {"zeros", "border", "reflection"}));
  FRIT_TRY(context.RequireMinRank(0, 3));
  const Dims& x = context.shape(0);
  FRIT_TRY(context.RequireRank(1, x.size()));
  Dims grid = context.shape(1);
  grid.front() = x[0];
  grid.back() = static_cast<int64_t>(x.size() - 2);
  FRIT_TRY(context.RequireShape(1, grid));
  context.SetShape(0, ImageShape(x[0], x[1], Span<const Dim>(grid).subspan(1, x.size() - 2)));
  return OkStatus();
}

Status ModesWereTwoDimensional(Builder& /*builder*/, NodeDraft& draft) {
  const Attribute* mode = draft.attributes.Find("mode");
  if (mode != nullptr && (*mode == Attribute("bilinear") || *mode == Attribute("bicubic"))) {
    draft.attributes.Set("mode", draft.attributes.GetString("mode").substr(2));
  }
  return OkStatus();
}

Status AffineGridShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireRank(0, 3));
  FRIT_TRY(context.RequireRank(1, 1));
  const Dims* size = context.elements(1);
  if (size == nullptr) {
    const Dim& length = context.shape(1)[0];
    if (length == 4 || length == 5) context.SetRank(0, length.value());
    return OkStatus();
  }
  FRIT_REQUIRE(size->size() == 4 || size->size() == 5, "size is ", ToString(*size), ", but must have 4 or 5 values");
  const auto axes = static_cast<int64_t>(size->size() - 2);
  FRIT_TRY(context.RequireShape(0, {size->front(), axes, axes + 1}));
  Dims shape = *size;
  shape.erase(shape.begin() + 1);
  shape.push_back(axes);
  context.SetShape(0, shape);
  return OkStatus();
}

Status SetRegionShape(ShapeContext& context, int64_t columns, const Shape& bins) {
  FRIT_TRY(context.RequireRank(0, 4));
  FRIT_TRY(context.RequireRank(1, 2));
  const Dim regions = context.shape(1)[0];
  FRIT_TRY(context.RequireShape(1, {regions, columns}));
  FRIT_TRY(context.RequireShape(2, {regions}));
  FRIT_REQUIRE(bins.size() == 2 && bins[0] >= 1 && bins[1] >= 1, "the pooled shape is ", ToString(bins),
               ", but two positive extents are expected");
  context.SetShape(0, {regions, context.shape(0)[1], bins[0], bins[1]});
  return OkStatus();
}

Status RoiAlignShapes(ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  FRIT_TRY(RequireChoice(attributes, "mode", {"avg", "max"}));
  FRIT_TRY(RequireChoice(attributes, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}));
  // Each bin takes the square of this many samples.
  constexpr int64_t kMaxRatio = 64;
  FRIT_REQUIRE(attributes.GetInt("sampling_ratio") <= kMaxRatio, "sampling_ratio is ",
               attributes.GetInt("sampling_ratio"), ", but must be at most ", kMaxRatio);
  return SetRegionShape(context, 4, {attributes.GetInt("output_height"), attributes.GetInt("output_width")});
}

// ONNX Runtime takes the mode in either case, and Resize's word for coordinates without the half-pixel shift.
Status RespellRoiModes(Builder& /*builder*/, NodeDraft& draft) {
  Attributes& attributes = draft.attributes;
  if (const Attribute* mode = attributes.Find("mode"); mode != nullptr && mode->type() == AttributeType::kString)
    attributes.Set("mode", absl::AsciiStrToLower(attributes.GetString("mode")));
  const Attribute* coordinates = attributes.Find("coordinate_transformation_mode");
  if (coordinates != nullptr && *coordinates == Attribute("asymmetric"))
    attributes.Set("coordinate_transformation_mode", "output_half_pixel");
  return OkStatus();
}

Status NonMaxSuppressionShapes(ShapeContext& context) {
  FRIT_TRY(context.RequireRank(1, 3));
  const Dims& scores = context.shape(1);
  FRIT_TRY(context.RequireShape(0, {scores[0], scores[2], 4}));
  for (size_t input = 2; input < 5; ++input) {
    FRIT_REQUIRE(!context.has_input(input) || !ProvablyLessOrEqual(2, Product(context.shape(input))), "input ", input,
                 " has shape ", ToString(context.shape(input)), ", but one value is expected");
  }
  context.SetShape(0, {Dim::Unknown(), 3});
  return OkStatus();
}

}  // namespace

void DefineSampling(OpRegistry& ops) {
  ops.Define("GridSample")
      .Input("X", kNumberTypes)
      .Input("grid", kFloatTypes)
      .Output("Y")
      .Attr("align_corners", 0)
      .Attr("mode", "linear")
      .Attr("padding_mode", "zeros")
      .Shapes(GridSampleShapes)
      .Before(20, ModesWereTwoDimensional);
  ops.Define("AffineGrid")
      .Input("theta", kFloatTypes)
      .PlanInput("size")
      .Output("grid")
      .Attr("align_corners", 0)
      .Shapes(AffineGridShapes);
  ops.Define("RoiAlign")
      .Input("X", kFloatTypes)
      .Input("rois", SameAs(0))
      .Input("batch_indices", kInt64)
      .Output("Y")
      .Attr("coordinate_transformation_mode", "half_pixel")
      .Attr("mode", "avg")
      .Attr("output_height", 1)
      .Attr("output_width", 1)
      .Attr("sampling_ratio", 0)
      .Attr("spatial_scale", 1.0)
      .Shapes(RoiAlignShapes)
      .Before(16,
              [](Builder& /*builder*/, NodeDraft& draft) {
                draft.attributes.Set("coordinate_transformation_mode", "output_half_pixel");
                return OkStatus();
              })
      .Before(std::numeric_limits<int>::max(), RespellRoiModes);
  ops.Define("MaxRoiPool")
      .Input("X", kFloatTypes)
      .Input("rois", SameAs(0))
      .Output("Y")
      .RequiredAttr("pooled_shape", AttributeType::kInts)
      .Attr("spatial_scale", 1.0)
      .Shapes([](ShapeContext& context) {
        return SetRegionShape(context, 5, context.attributes().GetInts("pooled_shape"));
      });
  ops.Define("NonMaxSuppression")
      .Input("boxes", kFloat32)
      .Input("scores", kFloat32)
      .Input("max_output_boxes_per_class?", kInt64)
      .Input("iou_threshold?", kFloat32)
      .Input("score_threshold?", kFloat32)
      .Output("selected_indices", kInt64)
      .Attr("center_point_box", 0)
      .Is(Trait::kSelfSized)
      .Shapes(NonMaxSuppressionShapes);
}

}  // namespace frit::ops
