#pragma once

#include <nanobind/nanobind.h>

#include "frit/value.hpp"

// The capsules in which DLPack's tensors travel between Python libraries. What is in a tensor is libfrit's business.
namespace frit::python {

// Takes over the tensor in a versioned or a legacy capsule. After a failure, the capsule still owns it.
Value FromCapsule(nanobind::handle capsule);

// `is_copy` tells the consumer that the elements are its own.
nanobind::object ToCapsule(const Value& value, bool versioned, bool is_copy);

}  // namespace frit::python
