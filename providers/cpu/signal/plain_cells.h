#pragma once

#include "providers/cpu/signal/cells.h"

// The cells with the default activations and no peepholes, clip or coupled gates, which are nearly all.
namespace frit::cpu::recurrent {

void UpdatePlainLstm(const Units<float>& units);
void ResetPlainGru(const Units<float>& units);
void UpdatePlainGru(const Units<float>& units);

}  // namespace frit::cpu::recurrent
