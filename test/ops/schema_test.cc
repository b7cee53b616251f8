#include <gmock/gmock.h>
#include <onnx/defs/schema.h>

#include <set>

#include "absl/strings/ascii.h"
#include "src/ops/op_def.h"

namespace frit::test {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

// Standard operators that Frit leaves out, besides the training domain.
const std::set<std::string> kLeftOut = {
    "ImageDecoder",  // Needs image codecs.
};

// What opset 28 added, which the ONNX library that these tests link does not know. opset28_test.cc covers them.
const std::set<std::string> kNewerThanLibrary = {"SwiGLU", "SpaceToDepth mode"};

// The importer passes the outer values that bodies read as inputs, and counts them in an attribute.
constexpr std::string_view kCaptures = "captures";

std::string QualifiedName(const OpSchema& schema) {
  return schema.domain().empty() ? schema.Name() : StrCat(schema.domain(), ".", schema.Name());
}

// The newest version of each operator, with its definition, which may be null.
std::vector<std::pair<OpSchema, const OpDef*>> Schemas() {
  std::vector<std::pair<OpSchema, const OpDef*>> schemas;
  for (const OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    if (schema.domain() == onnx::AI_ONNX_PREVIEW_TRAINING_DOMAIN) continue;
    schemas.emplace_back(schema, StandardOps().Find(QualifiedName(schema)));
  }
  return schemas;
}

// Parameters as definitions spell them: "x, bias?, rest...".
std::string Spell(const std::vector<Parameter>& parameters) {
  std::string text;
  for (const Parameter& parameter : parameters) {
    if (parameter.name == kCaptures) continue;
    absl::StrAppend(&text, parameter.name, parameter.variadic ? "..." : parameter.optional ? "?" : "", ", ");
  }
  return text;
}

std::string Spell(const std::vector<OpSchema::FormalParameter>& parameters) {
  std::vector<Parameter> converted;
  converted.reserve(parameters.size());
  for (const OpSchema::FormalParameter& parameter : parameters) {
    converted.push_back({parameter.GetName(), kAllTypes, parameter.GetOption() == OpSchema::Optional,
                         parameter.GetOption() == OpSchema::Variadic});
  }
  return Spell(converted);
}

TypeSet TensorTypes(const OpSchema::FormalParameter& parameter) {
  TypeSet types;
  for (int code = 1; code < kDataTypeCount; ++code) {
    const std::string name = StrCat("tensor(", absl::AsciiStrToLower(onnx::TensorProto::DataType_Name(code)), ")");
    if (std::ranges::any_of(parameter.GetTypes(), [&](onnx::DataType type) { return *type == name; })) {
      types = types | static_cast<DataType>(code);
    }
  }
  return types;
}

// The attribute's default value; zero or empty, but of the right type, if it has none.
Attribute Convert(const OpSchema::Attribute& attribute) {
  const AttributeProto& value = attribute.default_value;
  switch (attribute.type) {
    case AttributeProto::INT:
      return value.i();
    case AttributeProto::FLOAT:
      return value.f();
    case AttributeProto::STRING:
      return value.s();
    case AttributeProto::TYPE_PROTO:  // Imported as {kind, element type}.
    case AttributeProto::INTS:
      return Shape(value.ints().begin(), value.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<float>(value.floats().begin(), value.floats().end());
    case AttributeProto::STRINGS:
      return std::vector<std::string>(value.strings().begin(), value.strings().end());
    case AttributeProto::GRAPH:
      return std::shared_ptr<Graph>();
    default:
      return Tensor();
  }
}

TEST(Schemas, EveryStandardOperatorIsDefined) {
  const auto schemas = Schemas();
  EXPECT_GT(schemas.size(), 200);
  for (const auto& [schema, def] : schemas) {
    EXPECT_EQ(def == nullptr, kLeftOut.contains(QualifiedName(schema))) << QualifiedName(schema);
  }
}

TEST(Schemas, EveryOperatorOutsideFritsDomainIsStandard) {
  std::set<const OpDef*> standard;
  for (const auto& [schema, def] : Schemas()) standard.insert(def);
  for (const OpDef* def : StandardOps().All()) {
    EXPECT_TRUE(standard.contains(def) || def->name().starts_with("frit.") || kNewerThanLibrary.contains(def->name()))
        << def->name();
  }
}

TEST(Schemas, InputsAndOutputsMatch) {
  for (const auto& [schema, def] : Schemas()) {
    if (def == nullptr) continue;
    EXPECT_EQ(Spell(def->inputs()), Spell(schema.inputs())) << def->name();
    EXPECT_EQ(Spell(def->outputs()), Spell(schema.outputs())) << def->name();
  }
}

TEST(Schemas, InputsTakeEveryStandardTypeButComplex) {
  for (const auto& [schema, def] : Schemas()) {
    // Their schemas allow strings and booleans, which cannot be summed or interpolated.
    if (schema.Name() == "Col2Im" || schema.Name() == "GridSample") continue;
    for (size_t i = 0; def != nullptr && i < std::min(schema.inputs().size(), def->inputs().size()); ++i) {
      const TypeSet missing = TensorTypes(schema.inputs()[i]) - def->input(i)->type.allowed - kComplexTypes;
      EXPECT_EQ(missing.ToString(), "") << def->name() << " " << def->input(i)->name;
    }
  }
}

TEST(Schemas, AttributesAndDefaultsMatch) {
  for (const auto& [schema, def] : Schemas()) {
    if (def == nullptr) continue;
    for (const AttributeDef& own : def->attributes()) {
      const bool is_frits = own.name == kCaptures || own.name.starts_with("frit.");
      EXPECT_TRUE(schema.attributes().contains(own.name) || is_frits ||
                  kNewerThanLibrary.contains(StrCat(def->name(), " ", own.name)))
          << def->name() << " " << own.name << " is not standard";
    }
    for (const auto& [name, standard] : schema.attributes()) {
      const std::string where = StrCat(def->name(), " ", name);
      const auto own = std::ranges::find(def->attributes(), name, &AttributeDef::name);
      if (own == def->attributes().end()) {
        ADD_FAILURE() << where << " is missing";
        continue;
      }
      EXPECT_EQ(Name(own->type), Name(Convert(standard).type())) << where;
      EXPECT_EQ(own->required, standard.required) << where << ": required";
      const bool has_default = standard.default_value.has_type();
      EXPECT_EQ(own->default_value.has_value(), has_default) << where << ": has a default";
      EXPECT_TRUE(!has_default || !own->default_value || own->default_value == Convert(standard))
          << where << ": default";
    }
  }
}

// The node tests use little but the newest version of each operator. This finds an older form that has no upgrade.
TEST(Schemas, OlderAttributesAndDefaultsAreUpgraded) {
  for (const OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    const OpDef* def = StandardOps().Find(QualifiedName(schema));
    if (def == nullptr) continue;
    const int oldest = schema.domain().empty() ? std::max(schema.since_version(), 6) : schema.since_version();
    const bool is_replaced = onnx::OpSchemaRegistry::Schema(schema.Name(), oldest, schema.domain())->since_version() !=
                             schema.since_version();
    if (is_replaced || (!def->upgrades().empty() && def->upgrades().back().first > oldest)) continue;
    for (const auto& [name, standard] : schema.attributes()) {
      const auto own = std::ranges::find(def->attributes(), name, &AttributeDef::name);
      const bool agrees = own != def->attributes().end() && own->type == Convert(standard).type() &&
                          (!standard.default_value.has_type() || own->default_value == Convert(standard));
      EXPECT_TRUE(agrees || name == "consumed_inputs") << def->name() << " " << oldest << " " << name;
    }
  }
}

}  // namespace
}  // namespace frit::test
