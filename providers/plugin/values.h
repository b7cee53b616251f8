#pragma once

#include "ort_api/operators/attribute.h"
#include "src/graph/attributes.h"

// Between Frit's tensors and attributes and ONNX Runtime's, all on the host.
namespace frit::plugin {

// Shares the elements where the layouts agree.
OrtValue Lend(const Tensor& tensor);
// Uninitialised, and charged to the session.
OrtValue AllocateOnHost(frit_dtype dtype, std::span<const int64_t> shape);
// Of a value that AllocateOnHost has made.
Tensor Adopt(const OrtValue& value);

OrtOpAttr ToOrt(const Attributes::Entry& attribute);
Attribute ToFrit(const OrtOpAttr& attribute);

}  // namespace frit::plugin
