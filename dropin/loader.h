#pragma once

#include <onnxruntime_c_api.h>

// The one export of libfrit_dropin.so, through which libonnxruntime reaches the function table.
extern "C" const OrtApiBase* frit_dropin_api_base() noexcept;  // NOLINT(readability-identifier-naming)
