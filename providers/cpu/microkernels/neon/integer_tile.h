#pragma once

#include "providers/cpu/microkernels/integer.h"

// The 8-bit products of Arm's processors, from the oldest to the newest.
namespace frit::cpu::neon {

extern const IntegerMicrokernels kWideningIntegers, kDotIntegers, kSquareIntegers;

}  // namespace frit::cpu::neon
