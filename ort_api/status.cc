#include "ort_api/status.h"

#include "frit/error.hpp"
#include "ort_api/entry.h"

namespace frit::ort {
namespace {

// Reporting that memory ran out must not need any.
OrtStatus out_of_memory{ORT_FAIL, "out of memory"};

void Release(OrtStatus* status) {
  if (status != &out_of_memory) delete status;
}

}  // namespace

OrtErrorCode CodeOf(frit_code code) {
  switch (code) {
    case FRIT_INVALID:
      return ORT_INVALID_ARGUMENT;
    case FRIT_UNSUPPORTED:
      return ORT_NOT_IMPLEMENTED;
    case FRIT_NOT_FOUND:
      return ORT_NO_SUCHFILE;
    default:
      return ORT_FAIL;
  }
}

void Refuse(const std::string& message, OrtErrorCode code) { throw Failure(code, message); }

OrtStatus* NewStatus(OrtErrorCode code, const char* message) noexcept {
  try {
    return new OrtStatus{code, message != nullptr ? message : ""};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

OrtStatus* StatusOfException() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return NewStatus(failure.code(), failure.what());
  } catch (const Error& error) {
    return NewStatus(CodeOf(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return NewStatus(ORT_RUNTIME_EXCEPTION, error.what());
  } catch (...) {
    return NewStatus(ORT_FAIL, "an exception of unknown type was thrown");
  }
}

void Check(OrtStatus* status) {
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owner(status, Release);
  if (status != nullptr && status->code != ORT_OK) throw Failure(status->code, status->message);
}

void AddStatus(OrtApi& api) {
  api.CreateStatus = NewStatus;
  api.GetErrorCode = [](const OrtStatus* status) noexcept { return status != nullptr ? status->code : ORT_OK; };
  api.GetErrorMessage = [](const OrtStatus* status) noexcept {
    return status != nullptr ? status->message.c_str() : "";
  };
  api.ReleaseStatus = Release;
}

}  // namespace frit::ort
