#pragma once

#include "frit/error.hpp"
#include "ort_api/status.h"
#include "src/base/status.h"

// The entries of ONNX Runtime's tables throw, so all of the host does. The rest of Frit returns a status.
namespace frit::plugin {

// Throws a failure of Frit's own.
template <class T>
T Take(StatusOr<T> result) {
  if (result.ok()) return *std::move(result);
  throw Error(absl::IsResourceExhausted(result.status()) ? FRIT_OUT_OF_MEMORY : FRIT_FAILED,
              std::string(result.status().message()));
}

// Says where it happened, if `body` fails.
template <class Body>
auto Within(const std::string& where, Body body) try {
  return body();
} catch (const ort::Failure& failure) {
  ort::Refuse(where + ": " + failure.what(), failure.code());
}

// `invalid` is the code for what the plugin holds to be a wrong argument.
template <class Body>
auto Catch(absl::StatusCode invalid, Body body) -> StatusOr<decltype(body())> try {
  return body();
} catch (const ort::Failure& failure) {
  using enum absl::StatusCode;
  const OrtErrorCode code = failure.code();
  return Status(code == ORT_INVALID_ARGUMENT  ? invalid
                : code == ORT_NOT_IMPLEMENTED ? kUnimplemented
                : code == ORT_NO_SUCHFILE     ? kNotFound
                                              : kInternal,
                failure.what());
} catch (const Error& error) {
  return error.code() == FRIT_OUT_OF_MEMORY ? absl::ResourceExhaustedError(error.what())
                                            : absl::InternalError(error.what());
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("out of memory");
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

}  // namespace frit::plugin
