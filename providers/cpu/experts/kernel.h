#pragma once

#include "src/provider/kernel_table.h"

namespace frit::cpu {

// Whether the node is a frit.MixtureOfExperts whose kernel packs this input, in any float type.
bool IsExpertWeight(const Node& node, size_t input);

void AddMixtureOfExperts(KernelTable& table);

}  // namespace frit::cpu
