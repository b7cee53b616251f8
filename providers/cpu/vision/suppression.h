#pragma once

#include <vector>

#include "src/provider/kernel.h"

namespace frit::cpu {

StatusOr<std::vector<Datum>> SuppressNonMaxima(const Node& node, Span<const Datum> inputs, ThreadPool& pool);

}  // namespace frit::cpu
