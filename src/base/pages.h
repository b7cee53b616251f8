#pragma once

#include "src/base/memory.h"

namespace frit {

// Zeroed memory straight from the system, which takes it back on release. The heap would keep the holes that a
// model's weights leave as they are packed. It is charged to no account.
StatusOr<Buffer> AllocatePages(size_t bytes);

// The same for memory of which little will be touched, so that only that little is ever resident.
StatusOr<Buffer> ReservePages(size_t bytes);

// Whether addresses that are never touched cost nothing. A 32-bit program runs out of them before it does of memory, so
// it neither aligns to huge pages nor lays weights in slabs.
inline constexpr bool kHasSpareAddresses = sizeof(void*) > 4;

// Weights stream through once per run; small pages would spend that time on TLB misses.
inline constexpr size_t kHugePage = size_t{2} << 20;
// For memory that is aligned to a huge page.
void PreferHugePages(void* memory, size_t bytes);

}  // namespace frit
