#pragma once

#include <gtest/gtest.h>

#include "absl/cleanup/cleanup.h"
#include "providers/cpu/microkernels/table.h"

namespace frit::test {

// Calls `body` once with each table of microkernels. In a FRIT_SIMD_SUITE, that is every set that the processor has.
template <class Body>
void ForEachInstructionSet(const Body& body) {
  const absl::Cleanup restore = [] { cpu::SetMicrokernelsForTest(nullptr); };
  for (const cpu::Microkernels& table : cpu::AvailableMicrokernels()) {
    SCOPED_TRACE(table.name);
    cpu::SetMicrokernelsForTest(&table);
    body();
  }
}

}  // namespace frit::test
