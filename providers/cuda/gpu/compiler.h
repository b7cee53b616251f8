#pragma once

#include <string>

#include "src/base/status.h"

namespace frit::cuda {

// Loadable code for a compute capability such as 90, from NVRTC or from the disk cache in `cache_folder`. The source
// may include kernels/combine.h. No GPU is needed.
StatusOr<std::string> CompileForGpu(const std::string& source, int capability, const std::string& cache_folder);

}  // namespace frit::cuda
