#pragma once

#include "src/base/headroom.h"
#include "src/base/memory_account.h"

namespace frit::cpu {

// A kernel's own tables are charged to no account. Call this before building one that can be much larger than the
// operands and the result.
inline Status CheckTableFits(int64_t entries, size_t entry_bytes) {
  const size_t ceiling = MemoryAccount::Ceiling(Memory::kHost);
  if (static_cast<uint64_t>(entries) <= ceiling / entry_bytes) return CheckHeadroom(entries * entry_bytes);
  return absl::ResourceExhaustedError(
      StrCat("cannot allocate a table of ", entries, " entries; the limit is ", ceiling, " bytes"));
}

}  // namespace frit::cpu
