#pragma once

#include "ort_api/operators/definition.h"
#include "ort_api/status.h"
#include "ort_api/value.h"

namespace frit::ort {

// Has the library create its kernel object for the node.
Operator MakeKernel(const std::shared_ptr<const CustomOperator>& op, Node node);

// For a kernel to read, without a copy where the layouts agree. It lasts no longer than a value that is lent.
OrtValue Lend(const Value& value);

// Throws what `body` does as Frit's error, with the nearest code.
template <class Body>
auto ForFrit(Body body) try {
  return body();
} catch (const Failure& failure) {
  const bool is_invalid = failure.code() == ORT_INVALID_ARGUMENT || failure.code() == ORT_INVALID_GRAPH;
  const bool is_missing = failure.code() == ORT_NOT_IMPLEMENTED;
  throw Error(is_invalid ? FRIT_INVALID : is_missing ? FRIT_UNSUPPORTED : FRIT_FAILED, failure.what());
}

}  // namespace frit::ort
