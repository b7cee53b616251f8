#pragma once

#include <cstdint>

#include "src/ops/signal/recurrent_layer.h"

namespace frit::cpu {

void ApplyGate(const ops::recurrent::GateFunction& function, float* values, int64_t count);
void ApplyGate(const ops::recurrent::GateFunction& function, double* values, int64_t count);

}  // namespace frit::cpu
