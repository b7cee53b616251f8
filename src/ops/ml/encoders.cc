// The ai.onnx.ml operators that translate between labels, positions and maps.

#include <numeric>

#include "src/ops/builder.h"
#include "src/ops/families.h"
#include "src/ops/ml/lists.h"
#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

constexpr TypeSet kLabelTypes = kString | kInt16 | kIndexTypes | kFloat32 | kFloat64;

Status LabelEncoderTypes(ShapeContext& context) {
  const ListAttribute keys = EncoderKeys(context.attributes());
  const ListAttribute values = EncoderValues(context.attributes());
  FRIT_REQUIRE(keys.size() > 0 && keys.size() == values.size(), "there are ", keys.size(), " keys and ", values.size(),
               " values, expected the same number and at least one");
  FRIT_REQUIRE(keys.dtype() == context.dtype(0), "the keys are ", keys.dtype(), " but the input is ", context.dtype(0));
  FRIT_REQUIRE(kLabelTypes.contains(values.dtype()), "the values are ", values.dtype(), ", expected one of ",
               kLabelTypes.ToString());
  context.output(0).dtype = values.dtype();
  return OkStatus();
}

// Sets a LabelEncoder to map strings to integers, or back if its input holds integers.
void MapEitherWay(Attributes& attributes, const Value& input, const Attribute& strings, const Attribute& integers) {
  const bool forward = input.dtype() == kString;
  attributes.Set(forward ? "keys_strings" : "values_strings", strings);
  attributes.Set(forward ? "values_int64s" : "keys_int64s", integers);
}

// The first version mapped strings to their positions.
Status UpgradeLabelEncoder(Builder& /*b*/, NodeDraft& draft) {
  const Attribute* classes = draft.attributes.Find("classes_strings");
  if (classes == nullptr || draft.inputs.empty() || draft.inputs[0] == nullptr) return OkStatus();
  Shape positions(ListAttribute(draft.attributes, {"classes_strings"}).size());
  std::iota(positions.begin(), positions.end(), 0);
  MapEitherWay(draft.attributes, *draft.inputs[0], Attribute(*classes), positions);
  draft.attributes.Erase("classes_strings");
  return OkStatus();
}

StatusOr<Values> DecomposeCategoryMapper(Builder& b, const Node& node) {
  const Attribute* strings = node.attributes.Find("cats_strings");
  const Attribute* integers = node.attributes.Find("cats_int64s");
  FRIT_REQUIRE(strings != nullptr && integers != nullptr, "both cats_strings and cats_int64s are needed");
  Attributes attributes = {{"default_int64", node.attributes.GetInt("default_int64")},
                           {"default_string", node.attributes.GetString("default_string")}};
  MapEitherWay(attributes, *node.input(0), *strings, *integers);
  return Values{b.Op("ai.onnx.ml.LabelEncoder", {node.input(0)}, attributes)};
}

Status CategoryMapperTypes(ShapeContext& context) {
  context.output(0).dtype = context.dtype(0) == kString ? kInt64 : kString;
  return OkStatus();
}

Status OneHotEncoderShapes(ShapeContext& context) {
  const ListAttribute categories = EncoderKeys(context.attributes());
  FRIT_REQUIRE(categories.size() > 0 && (categories.dtype() == kString) == (context.dtype(0) == kString),
               "an input of ", context.dtype(0), " needs ",
               context.dtype(0) == kString ? "cats_strings" : "cats_int64s");
  Dims shape = context.shape(0);
  shape.push_back(categories.size());
  context.SetShape(0, shape);
  return OkStatus();
}

Status RequireMap(const ShapeContext& context) {
  FRIT_REQUIRE(context.input(0).kind == Kind::kMap, "the input is ", context.input(0).ToString(), ", expected a map");
  return OkStatus();
}

Status DictVectorizerTypes(ShapeContext& context) {
  FRIT_TRY(RequireMap(context));
  context.output(0) = Fact::OfTensor(context.dtype(0), Dims{1, EncoderKeys(context.attributes()).size()});
  return OkStatus();
}

Status CastMapTypes(ShapeContext& context) {
  constexpr DataType kTargets[] = {kFloat32, kString, kInt64};
  const Attributes& attributes = context.attributes();
  FRIT_TRY(RequireMap(context));
  FRIT_ASSIGN(const int to, Choose("cast_to", attributes.GetString("cast_to"), {"TO_FLOAT", "TO_STRING", "TO_INT64"}));
  FRIT_ASSIGN(const bool sparse, Choose("map_form", attributes.GetString("map_form"), {"DENSE", "SPARSE"}));
  const int64_t width = attributes.GetInt("max_map");
  FRIT_REQUIRE(!sparse || width > 0, "max_map is ", width, ", expected at least 1");
  context.output(0) = Fact::OfTensor(kTargets[to], Dims{1, sparse ? width : Dim::Unknown()});
  return OkStatus();
}

Status ZipMapTypes(ShapeContext& context) {
  context.output(0).kind = Kind::kSequence;
  return OkStatus();
}

Status ZipMapShapes(ShapeContext& context) {
  const int64_t labels = ClassLabels(context.attributes()).size();
  FRIT_REQUIRE(labels > 0, "there are no class labels");
  return context.RequireShape(0, context.rank(0) < 2 ? Dims{labels} : Dims{context.shape(0)[0], labels});
}

}  // namespace

void DefineEncoders(OpRegistry& ops) {
  ops.Define("ai.onnx.ml.LabelEncoder")
      .Input("X", kLabelTypes)
      .Output("Y", kLabelTypes)
      .OptionalAttr("keys_strings", AttributeType::kStrings)
      .OptionalAttr("keys_int64s", AttributeType::kInts)
      .OptionalAttr("keys_floats", AttributeType::kFloats)
      .OptionalAttr("keys_tensor", AttributeType::kTensor)
      .OptionalAttr("values_strings", AttributeType::kStrings)
      .OptionalAttr("values_int64s", AttributeType::kInts)
      .OptionalAttr("values_floats", AttributeType::kFloats)
      .OptionalAttr("values_tensor", AttributeType::kTensor)
      .Attr("default_string", "_Unused")
      .Attr("default_int64", -1)
      .Attr("default_float", -0.0)
      .OptionalAttr("default_tensor", AttributeType::kTensor)
      .Types(LabelEncoderTypes)
      .Shapes(SameShapeAsInput)
      .Before(2, UpgradeLabelEncoder);
  ops.Define("ai.onnx.ml.CategoryMapper")
      .Input("X", kString | kInt64)
      .Output("Y", kString | kInt64)
      .OptionalAttr("cats_strings", AttributeType::kStrings)
      .OptionalAttr("cats_int64s", AttributeType::kInts)
      .Attr("default_string", "_Unused")
      .Attr("default_int64", -1)
      .Types(CategoryMapperTypes)
      .Shapes(SameShapeAsInput)
      .Decompose(DecomposeCategoryMapper);
  ops.Define("ai.onnx.ml.OneHotEncoder")
      .Input("X", kLabelTypes - kInt16)
      .Output("Y", kFloat32)
      .OptionalAttr("cats_strings", AttributeType::kStrings)
      .OptionalAttr("cats_int64s", AttributeType::kInts)
      .Attr("zeros", 1)
      .Shapes(OneHotEncoderShapes);
  ops.Define("ai.onnx.ml.DictVectorizer")
      .Input("X", kString | kInt64 | kFloat32 | kFloat64)
      .Output("Y")
      .OptionalAttr("string_vocabulary", AttributeType::kStrings)
      .OptionalAttr("int64_vocabulary", AttributeType::kInts)
      .Is(Trait::kSelfSized)
      .Types(DictVectorizerTypes);
  ops.Define("ai.onnx.ml.CastMap")
      .Input("X", kString | kFloat32)
      .Output("Y", kString | kFloat32 | kInt64)
      .Attr("cast_to", "TO_FLOAT")
      .Attr("map_form", "DENSE")
      .Attr("max_map", 1)
      .Is(Trait::kSelfSized)
      .Types(CastMapTypes);
  ops.Define("ai.onnx.ml.ZipMap")
      .Input("X", kFloat32)
      .Output("Z")
      .OptionalAttr("classlabels_strings", AttributeType::kStrings)
      .OptionalAttr("classlabels_int64s", AttributeType::kInts)
      .Is(Trait::kSelfSized)
      .Types(ZipMapTypes)
      .Shapes(ZipMapShapes);
}

}  // namespace frit::ops
