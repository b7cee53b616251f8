#pragma once

#include <optional>
#include <string>

#include "ort_api/value.h"

struct OrtOpAttr {
  // It lasts as long as the node does.
  static std::optional<OrtOpAttr> Of(frit::Node node, const std::string& name);

  // Fails unless the attribute has that type.
  const frit::Value& As(OrtOpAttrType wanted) const;

  std::string name;
  OrtOpAttrType type;
  frit::Value value;  // A scalar, a vector for a list, or the tensor.
};
