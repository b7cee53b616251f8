#pragma once

#include <onnxruntime_c_api.h>

#include "frit/frit.hpp"

namespace frit::ort {

const OrtEpDevice* CpuDevice();

// Offers the devices to the application's delegate, if it has set one. Fails if that does, or takes none.
void AskForDevice(const OrtSessionOptions& options, const Session& session);

}  // namespace frit::ort
