#pragma once

#include <string>
#include <vector>

#include "src/base/shape.h"
#include "src/base/status.h"

namespace frit::cuda {

// Loadable code for a compute capability such as 90, from NVRTC or from the disk cache in `cache_folder`. The source
// may include kernels/combine.h. No GPU is needed.
StatusOr<std::string> CompileForGpu(const std::string& source, int capability, const std::string& cache_folder);
// The same for each source, side by side.
std::vector<StatusOr<std::string>> CompileAllForGpu(Span<const std::string> sources, int capability,
                                                    const std::string& cache_folder);

std::string CompilerVersion();

}  // namespace frit::cuda
