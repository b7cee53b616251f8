#pragma once

#include "src/ops/op_def.h"

namespace frit {

// An operator of which Frit knows only the name. Its nodes take anything, and are neither folded nor merged.
inline OpDef& DefineOpaque(OpRegistry& ops, std::string_view name) {
  OpDef& def = ops.Define(name).Input("inputs...").Output("outputs...", kAllTypes);
  return def.OptionalAttr("...", AttributeType::kTensor).Is(Trait::kSelfSized).Is(Trait::kRandom);
}

}  // namespace frit
