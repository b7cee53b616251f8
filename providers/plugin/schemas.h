#pragma once

#include <string_view>

#include "src/graph/imported.h"

// Plugins register kernels, and read nodes, in the terms of ONNX's schemas, version by version. Frit's own definitions
// describe only the newest form of an operator, so these come from the package onnx.
namespace frit::plugin {

struct Schema {
  // The first of the node's operands or results that has this name or this type parameter; null if none is there.
  const ImportedValue* Find(const ImportedNode& node, std::string_view parameter) const;
  Attributes Defaults() const;

  std::string_view domain, op;
  int since_version;
  std::string_view inputs, outputs;  // "A:T B:T"
  std::string_view defaults;         // "alpha=f1.0 axes=I0,2,3"
};

// Null for an operator that is not ONNX's.
const Schema* FindSchema(const ImportedNode& node);
// The version of the domain in which the node's operator last changed.
int SinceVersion(const ImportedNode& node);

}  // namespace frit::plugin
