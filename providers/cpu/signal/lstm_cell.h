#pragma once

#include <cstdint>

namespace frit::cpu {

// One step of an LSTM with the default activations and no peepholes, clip or coupled gates, which is nearly every one.
// `gates` holds the state's share of i, o, f and c, and is overwritten. `projected` holds the input's.
void UpdatePlainLstm(float* gates, const float* projected, int64_t hidden, float* h, float* c);

}  // namespace frit::cpu
