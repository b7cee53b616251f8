#include "src/onnx/opsets.h"

#include <algorithm>

#include "src/onnx/outline.h"
#include "src/ops/op_def.h"

namespace frit {
namespace {

// Operators, and after a colon attributes, that are newer than the oldest opset written.
constexpr std::pair<std::string_view, int64_t> kNewer[] = {{"AveragePool:ceil_mode", 22},
                                                           {"LpPool:ceil_mode", 22},
                                                           {"MaxPool:ceil_mode", 22},
                                                           {"RMSNormalization", 23},
                                                           {"RotaryEmbedding", 23},
                                                           {"DequantizeLinear:output_dtype", 23},
                                                           {"QuantizeLinear:precision", 23},
                                                           {"Attention", 24},
                                                           {"Swish", 24},
                                                           {"TensorScatter", 24},
                                                           {"Cast:round_mode", 24},
                                                           {"CastLike:round_mode", 24},
                                                           {"BitCast", 26},
                                                           {"CumProd", 26},
                                                           {"CausalConvWithState", 27},
                                                           {"LinearAttention", 27},
                                                           {"Range:stash_type", 27},
                                                           {"SwiGLU", 28},
                                                           {"SpaceToDepth:mode", 28},
                                                           {"ai.onnx.ml.TreeEnsemble", 5}};
// The last that has TreeEnsembleClassifier and TreeEnsembleRegressor.
constexpr int64_t kClassicalOpset = 4;

int64_t Since(std::string_view feature) {
  const auto* entry = std::ranges::find(kNewer, feature, [](const auto& pair) { return pair.first; });
  return entry == std::end(kNewer) ? 1 : entry->second;
}

bool HasTypeFromOpset28(const Node& node) {
  const auto takes = [&](std::string_view op, TypeSet types) {
    return node.is(op) && types.contains(node.input(0)->dtype());
  };
  return takes("BitShift", kSignedTypes) || takes("Celu", kFloatTypes - kFloat32) ||
         takes("ReverseSequence", kBFloat16) || takes("Unique", kBFloat16) ||
         (takes("Mod", kFloatTypes) && !node.attributes.GetBool("fmod"));
}

}  // namespace

bool IsDefault(const OpDef& def, const Attributes::Entry& attribute) {
  const auto declared = std::ranges::find(def.attributes(), attribute.name, &AttributeDef::name);
  return declared != def.attributes().end() && declared->default_value == attribute.value;
}

void Opsets::Admit(const Node& node) {
  const std::string domain(DomainOf(node.def()));
  Require(domain, Since(node.op()));
  if (domain == "ai.onnx.ml") {
    Require(domain, kClassicalOpset);
  } else if (!domain.empty() && source_.contains(domain)) {
    Require(domain, source_[domain]);
  }
  for (const Attributes::Entry& attribute : node.attributes.entries()) {
    if (!IsDefault(node.def(), attribute)) Require(domain, Since(StrCat(node.op(), ":", attribute.name)));
  }
  if (node.is("QuantizeLinear") && node.input(0)->dtype() != node.input(1)->dtype()) Require("", 23);
  if (node.is("Range") && kHalfTypes.contains(node.output()->dtype())) Require("", 27);
  if (HasTypeFromOpset28(node)) Require("", 28);
}

void Opsets::Admit(DataType dtype) {
  if (dtype == kInt2 || dtype == kUint2) Require("", 25);
  if (dtype == kFloat8E8M0 || dtype == kBFloat16) Require("", 24);
  if (dtype == kFloat4E2M1) Require("", 23);
}

void Opsets::Require(std::string_view domain, int64_t version) {
  int64_t& current = versions_[std::string(domain)];
  current = std::max(current, version);
}

int64_t Opsets::ir_version() const {
  const int64_t opset = versions_.at("");
  return opset <= 22 ? 10 : opset == 23 ? 11 : opset == 24 ? 12 : opset <= 27 ? 13 : 14;
}

}  // namespace frit
