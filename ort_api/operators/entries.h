#pragma once

#include <onnxruntime_c_api.h>

#include "ort_api/later_api.h"

namespace frit::ort {

// Each fills in the entries of its file.
void AddAttributes(OrtApi& api);
void AddKernelContext(OrtApi& api);
void AddKernelInfo(OrtApi& api);
void AddLaterKernelInfo(LaterApi& api);
void AddShapeInference(OrtApi& api);
void AddStandaloneOperators(OrtApi& api);

}  // namespace frit::ort
