#pragma once

#include "src/api/custom_node.h"

namespace frit::api {

// Frees a status that the application returned.
Status TakeStatus(frit_status* status);

// Runs the application's function for a node, whose outputs are described, and holds the results to that description.
// It releases `kernel`.
std::unique_ptr<Kernel> MakeCustomKernel(std::unique_ptr<const frit_node> node, const frit_kernel& kernel);

}  // namespace frit::api
