#pragma once

#include <vector>

#include "ort_api/devices.h"

namespace frit::plugin {

// What plugins choose their devices from: the processor, and then the GPUs and NPUs on the PCI bus.
const std::vector<const OrtHardwareDevice*>& Hardware();

// "cpu", "gpu" or "npu".
std::string TypeName(const OrtHardwareDevice& device);

}  // namespace frit::plugin
