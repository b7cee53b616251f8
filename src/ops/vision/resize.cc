#include <algorithm>
#include <cmath>

#include "src/ops/builder.h"
#include "src/ops/choice.h"
#include "src/ops/families.h"
#include "src/ops/resampling.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

enum Operand : uint8_t { kImage, kRoi, kScales, kSizes };

Status CheckModes(const ShapeContext& context) {
  const Attributes& attributes = context.attributes();
  FRIT_TRY(RequireChoice(attributes, "mode", {"nearest", "linear", "cubic"}));
  FRIT_TRY(RequireChoice(attributes, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  FRIT_TRY(RequireChoice(attributes, "coordinate_transformation_mode",
                         {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                          "tf_crop_and_resize", "tf_half_pixel_for_nn"}));
  const bool nearest = attributes.GetString("mode") == "nearest";
  const bool copies = nearest && attributes.GetString("coordinate_transformation_mode") != "tf_crop_and_resize";
  FRIT_REQUIRE(copies || kNumberTypes.contains(context.dtype(kImage)), "elements of type ", context.dtype(kImage),
               " cannot be interpolated or extrapolated");
  if (!nearest) return OkStatus();
  return RequireChoice(attributes, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

// Exporters write an empty tensor for an input that is left out.
bool Given(const ShapeContext& context, Operand operand) {
  return context.has_input(operand) && Product(context.shape(operand)) != Dim(0);
}

StatusOr<Dim> Scaled(const Dim& extent, double scale) {
  FRIT_REQUIRE(scale > 0 && scale < 1e12, "a scale is ", scale, ", but must be positive and below 1e12");
  for (int64_t denominator = 1; denominator <= 1024; denominator *= 2) {
    const double numerator = scale * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) return FloorDiv(extent * static_cast<int64_t>(numerator), denominator);
  }
  if (!extent.is_constant()) return Dim::Unknown();
  // Rounding the product to float32 recovers what the exporter meant: 10 * 0.7f is 7, not 6.
  const auto product = static_cast<float>(static_cast<double>(extent.value()) * scale);
  FRIT_REQUIRE(product < 1e18F, "an extent of ", extent, " is too large for a scale of ", scale);
  return Dim(static_cast<int64_t>(product));
}

StatusOr<Dims> ExtentsFromScales(const ShapeContext& context, const Shape& axes) {
  FRIT_TRY(context.RequireShape(kScales, {static_cast<int64_t>(axes.size())}));
  const Tensor* scales = context.contents(kScales);
  Dims extents;
  for (size_t i = 0; scales != nullptr && i < axes.size(); ++i) {
    FRIT_ASSIGN(extents.emplace_back(), Scaled(context.shape(kImage)[axes[i]], scales->ToDoubles()[i]));
  }
  return extents;
}

StatusOr<Dims> ExtentsFromSizes(const ShapeContext& context, const Shape& axes) {
  FRIT_TRY(context.RequireShape(kSizes, {static_cast<int64_t>(axes.size())}));
  const Dims* sizes = context.elements(kSizes);
  if (sizes == nullptr) return Dims();
  for (const Dim& size : *sizes) {
    FRIT_REQUIRE(!ProvablyLessOrEqual(size, -1), "sizes is ", ToString(*sizes), ", but must not be negative");
  }
  if (context.attributes().GetString("keep_aspect_ratio_policy") == "stretch") return *sizes;

  const std::optional<Shape> input = ToShape(context.shape(kImage));
  const std::optional<Shape> wanted = ToShape(*sizes);
  if (!input || !wanted) return Dims();
  const int limiting = LimitingSize(context.attributes(), *input, axes, *wanted);
  if (limiting < 0) return Dims(axes.size(), 0);
  const Dim from = (*input)[axes[limiting]];
  Dims extents;
  for (const int64_t axis : axes) extents.push_back(FloorDiv((*sizes)[limiting] * (*input)[axis] * 2 + from, from * 2));
  return extents;
}

Status ResizeShapes(ShapeContext& context) {
  FRIT_TRY(CheckModes(context));
  Dims shape = context.shape(kImage);
  FRIT_ASSIGN(const Shape axes, ResizedAxes(context.attributes(), shape.size()));
  if (Given(context, kRoi) &&
      context.attributes().GetString("coordinate_transformation_mode") == "tf_crop_and_resize") {
    FRIT_TRY(context.RequireShape(kRoi, {2 * static_cast<int64_t>(axes.size())}));
  }
  const bool sized = Given(context, kSizes);
  FRIT_REQUIRE(sized || Given(context, kScales), "either scales or sizes is required");
  FRIT_ASSIGN(const Dims extents, sized ? ExtentsFromSizes(context, axes) : ExtentsFromScales(context, axes));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim extent = extents.empty() ? Dim::Unknown() : extents[i];
    FRIT_REQUIRE(shape[axes[i]] != Dim(0) || !ProvablyDifferent(extent, 0), "axis ", axes[i],
                 " is empty, so it cannot be resized to ", extent);
    shape[axes[i]] = extent;
  }
  context.SetShape(0, shape);
  return OkStatus();
}

// Before it had attributes for them, resizing was asymmetric, and rounded down unless it shrank the image.
void SetOriginalModes(const Value* scales, Attributes& attributes) {
  bool shrinks = false;
  if (scales != nullptr && scales->constant() != nullptr && !scales->constant()->borrowed() &&
      scales->dtype() == kFloat32) {
    shrinks = std::ranges::all_of(scales->constant()->ToDoubles(), [](double scale) { return scale <= 1; });
  }
  attributes.Set("coordinate_transformation_mode", "asymmetric");
  attributes.Set("nearest_mode", shrinks ? "ceil" : "floor");
  const Attribute* mode = attributes.Find("mode");
  if (mode != nullptr && *mode == Attribute("bilinear")) attributes.Set("mode", "linear");
}

Status ScalesWereSecond(Builder& /*builder*/, NodeDraft& draft) {
  FRIT_REQUIRE(draft.inputs.size() == 2, "found ", draft.inputs.size(), " inputs, but X and scales are expected");
  SetOriginalModes(draft.inputs[1], draft.attributes);
  draft.inputs = {draft.inputs[0], nullptr, draft.inputs[1]};
  return OkStatus();
}

Status ScalesWereNamed(Builder& /*builder*/, NodeDraft& draft) {
  if (draft.attributes.Has("scales")) return OkStatus();
  std::vector<float> scales = {1, 1};
  for (const char* name : {"height_scale", "width_scale"}) {
    const Attribute* scale = draft.attributes.Find(name);
    FRIT_REQUIRE(scale != nullptr && scale->type() == AttributeType::kFloat, "the float ", name, " is required");
    scales.push_back(draft.attributes.GetFloat(name));
    draft.attributes.Erase(name);
  }
  draft.attributes.Set("scales", scales);
  return OkStatus();
}

StatusOr<Values> DecomposeUpsample(Builder& b, const Node& node) {
  Attributes attributes = node.attributes;
  SetOriginalModes(node.input(1), attributes);
  return Values{b.Op("Resize", {node.input(0), nullptr, node.input(1)}, attributes)};
}

}  // namespace

void DefineResize(OpRegistry& ops) {
  ops.Define("Resize")
      .Input("X")
      .PlanInput("roi?", kFloatTypes)
      .PlanInput("scales?", kFloat32)
      .PlanInput("sizes?")
      .Output("Y")
      .Attr("antialias", 0)
      .OptionalAttr("axes", AttributeType::kInts)
      .Attr("coordinate_transformation_mode", "half_pixel")
      .Attr("cubic_coeff_a", -0.75)
      .Attr("exclude_outside", 0)
      .Attr("extrapolation_value", 0.0)
      .Attr("keep_aspect_ratio_policy", "stretch")
      .Attr("mode", "nearest")
      .Attr("nearest_mode", "round_prefer_floor")
      .Shapes(ResizeShapes)
      .Before(11, ScalesWereSecond);
  ops.Define("Upsample")
      .Input("X")
      .Input("scales", kFloat32)
      .Output("Y")
      .Attr("mode", "nearest")
      .Decompose(DecomposeUpsample)
      .Before(7, ScalesWereNamed)
      .InputWasAttr(9, 1, "scales");
}

}  // namespace frit::ops
