#pragma once

#include <onnxruntime_c_api.h>

#include <stdexcept>
#include <string>

#include "frit/frit.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace frit::ort {

class Failure : public std::runtime_error {
 public:
  Failure(OrtErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  OrtErrorCode code() const { return code_; }

 private:
  OrtErrorCode code_;
};

OrtErrorCode CodeOf(frit_code code);

[[noreturn]] void Refuse(const std::string& message, OrtErrorCode code = ORT_INVALID_ARGUMENT);

inline void Require(bool condition, const char* message) {
  if (!condition) Refuse(message);
}

template <class T>
T* Required(T* pointer) {
  if (pointer == nullptr) Refuse("a required argument is NULL");
  return pointer;
}

OrtStatus* NewStatus(OrtErrorCode code, const char* message) noexcept;
// Of the exception that is being handled.
OrtStatus* StatusOfException() noexcept;
// Throws a status that the application returned, and releases it.
void Check(OrtStatus* status);

}  // namespace frit::ort
