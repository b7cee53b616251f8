#pragma once

#include <string_view>

#include "src/ops/op_def.h"

// What the importer, the exporter and the C interface agree on about an application's own operators.
namespace frit {

// Follows a custom operator's name if one of Frit's has that name too, so that no pass takes one for the other.
// Files do not spell it.
inline constexpr std::string_view kCustomSuffix = " (custom)";

// Attributes that the importer adds to a custom node. The version of its domain that the model imports:
inline constexpr std::string_view kDomainVersion = "frit.version";
// By result, the code of the element type that the file declares, which may be undefined, or kLeftOut:
inline constexpr std::string_view kDeclaredTypes = "frit.declared_types";
inline constexpr int64_t kLeftOut = -1;

// The operator that a file means by this name; null if there is none.
inline const OpDef* FindOperator(const OpRegistry& ops, std::string_view name) {
  const OpDef* custom = ops.Find(StrCat(name, kCustomSuffix));
  return custom != nullptr ? custom : ops.Find(name);
}

inline bool TakesAnyAttribute(const OpDef& def) {
  return !def.attributes().empty() && def.attributes()[0].name == "...";
}

}  // namespace frit
