// The files that fill the tables, for each of Highway's targets.

#if defined(FRIT_MICROKERNELS_TABLE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_MICROKERNELS_TABLE_INL_H
#undef FRIT_MICROKERNELS_TABLE_INL_H
#else
#define FRIT_MICROKERNELS_TABLE_INL_H
#endif

#include "hwy/highway.h"
#include "providers/cpu/microkernels/table.h"

namespace frit::cpu::HWY_NAMESPACE {

void AddPortableFloats(Microkernels& table);

// Adds a table for each extension of this target that the processor has.
void AddX86Extensions(std::vector<Microkernels>& tables);
void AddArmExtensions(std::vector<Microkernels>& tables);

const IntegerMicrokernels* PortableIntegers();

}  // namespace frit::cpu::HWY_NAMESPACE

#endif
