#pragma once

#include <map>
#include <set>
#include <string>

#include "src/base/hash_map.h"
#include "src/onnx/model.h"
#include "src/onnx/proto.h"

namespace frit {

// Turns declared types into facts. Dimensions of one name become one symbol, unless they are to be distinct.
class TypeReader {
 public:
  explicit TypeReader(bool distinct_dims = false) : distinct_dims_(distinct_dims) {}

  // Makes the dimension of this name a constant.
  void Fix(const std::string& name, int64_t extent) { dims_[name] = extent; }
  void FixDenoted(const std::string& denotation, int64_t extent) { denoted_[denotation] = extent; }

  // `type` may be null.
  Fact Read(const onnx_TypeProto* type) { return Declare(type).fact; }
  Declaration Declare(const onnx_TypeProto* type);

  // The names of the dimensions read so far.
  const std::set<std::string>& names() const { return names_; }

 private:
  Dim ReadDim(const onnx_TensorShapeProto_Dimension* dimension);

  bool distinct_dims_;
  std::map<std::string, Dim> dims_;
  std::map<std::string, int64_t, std::less<>> denoted_;
  std::set<std::string> names_;
};

// The element types that a graph declares for its outputs and inner values. `graph` may be null.
HashMap<std::string_view, DataType> DeclaredElementTypes(const onnx_GraphProto* graph);

}  // namespace frit
