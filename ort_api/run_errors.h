#pragma once

#include "ort_api/run.h"

namespace frit::ort {

// Programs tell why a run failed from the words with which ONNX Runtime begins, so those go before Frit's account.
[[noreturn]] void RefuseRun(const OrtSession& session, const Inputs& inputs, const Error& error);

void RequireNotTerminated(const OrtRunOptions* options);

}  // namespace frit::ort
