#pragma once

#include <onnxruntime_c_api.h>

namespace frit::ort {

const OrtApiBase& ApiBase();
const OrtApi& Api();

}  // namespace frit::ort
