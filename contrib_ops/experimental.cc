#include <algorithm>
#include <limits>

#include "contrib_ops/families.h"

// Operators of the default domain that the standard lacks. Most were its experimental ones until opset 10, and
// converters from Caffe, Core ML and Keras wrote them.
namespace frit::contrib {
namespace {

Value* Scaled(Builder& b, const Node& node, Value* x, std::string_view factor) {
  return b.Op("Mul", {x, b.Scalar(node.attributes.GetFloat(factor), x)});
}

StatusOr<Values> LowerAffine(Builder& b, const Node& node) {
  Value* y = Scaled(b, node, node.input(0), "alpha");
  return Values{b.Op("Add", {y, b.Scalar(node.attributes.GetFloat("beta"), y)})};
}

StatusOr<Values> LowerScale(Builder& b, const Node& node) { return Values{Scaled(b, node, node.input(0), "scale")}; }

// alpha * function(beta * x)
StatusOr<Values> LowerScaledActivation(Builder& b, const Node& node) {
  const std::string_view function = node.is("ScaledTanh") ? "Tanh" : "Softplus";
  return Values{Scaled(b, node, b.Op(function, {Scaled(b, node, node.input(0), "beta")}), "alpha")};
}

StatusOr<Values> LowerImageScaler(Builder& b, const Node& node) {
  FRIT_ASSIGN(Value * x, InputOfRank(b, node, 0, 4));
  Value* y = Scaled(b, node, x, "scale");
  const std::vector<float>& bias = node.attributes.GetFloats("bias");
  if (bias.empty()) return Values{y};
  const int64_t channels = std::ssize(bias);
  FRIT_REQUIRE(!ProvablyDifferent(KnownExtent(x, 1), channels), "bias has ", channels, " values, but the image has ",
               KnownExtent(x, 1), " channels");
  return Values{b.Op("Add", {y, b.Cast(b.Constant(Tensor::Of<float>({channels, 1, 1}, bias)), x->dtype())})};
}

// `border` is left, top, right and bottom. `scale`, a height and a width, overrules the last two.
StatusOr<Values> LowerCrop(Builder& b, const Node& node) {
  const Shape& border = node.attributes.GetInts("border");
  const Shape& size = node.attributes.GetInts("scale");
  const auto is_extent = [](int64_t value) { return value >= 0 && value <= std::numeric_limits<int32_t>::max(); };
  FRIT_REQUIRE(border.size() == 4 && std::ranges::all_of(border, is_extent), "border is ", ToString(border),
               ", but must hold four widths");
  FRIT_REQUIRE(size.empty() || (size.size() == 2 && std::ranges::all_of(size, is_extent)), "scale is ", ToString(size),
               ", but must hold a height and a width");
  FRIT_ASSIGN(Value * x, InputOfRank(b, node, 0, 4));
  // Unlike Slice, these two fail on an image that is too small.
  if (size.empty()) {
    return Values{b.Op("Pad", {x, b.Ints({0, 0, -border[1], -border[0], 0, 0, -border[3], -border[2]})})};
  }
  Value* cut = b.Op(
      "Slice", {x, b.Ints({border[1], border[0]}), b.Ints({border[1] + size[0], border[0] + size[1]}), b.Ints({2, 3})});
  return Values{b.Reshape(cut, {0, 0, size[0], size[1]})};
}

StatusOr<Values> LowerDynamicSlice(Builder& b, const Node& node) { return Values{b.Op("Slice", node.inputs())}; }

StatusOr<Values> LowerMemcpy(Builder& b, const Node& node) { return Values{b.Op("Identity", node.inputs())}; }

}  // namespace

void DefineExperimental(OpRegistry& ops) {
  const auto define = [&](std::string_view name, Decomposition lower, TypeSet types = kFloatTypes) -> OpDef& {
    return ops.Define(name).Input("X", types).Output("Y").Decompose(lower);
  };
  define("Affine", LowerAffine).Attr("alpha", 1.0).Attr("beta", 0.0);
  define("Crop", LowerCrop).RequiredAttr("border", AttributeType::kInts).Attr("scale", Shape());
  define("DynamicSlice", LowerDynamicSlice, kAllTypes)
      .Input("starts", kIndexTypes)
      .Input("ends", SameAs(1))
      .Input("axes?", SameAs(1));
  define("ImageScaler", LowerImageScaler).Attr("bias", std::vector<float>()).Attr("scale", 1.0);
  define("ParametricSoftplus", LowerScaledActivation).Attr("alpha", 1.0).Attr("beta", 1.0);
  define("Scale", LowerScale).Attr("scale", 1.0);
  define("ScaledTanh", LowerScaledActivation).Attr("alpha", 1.0).Attr("beta", 1.0);
  // ONNX Runtime saves these in a model that it has optimised for a GPU. Frit places its own copies.
  define("MemcpyFromHost", LowerMemcpy, kAllTypes);
  define("MemcpyToHost", LowerMemcpy, kAllTypes);
}

}  // namespace frit::contrib
