#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "src/base/status.h"

namespace frit {

// Memory on the host or on a device, released with its last reference.
using Buffer = std::shared_ptr<void>;

// Every allocation and every arena offset is a multiple of this: a cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

// Fails if no block can be this large, as none can from 2 GB on where addresses have 32 bits.
StatusOr<size_t> CheckedBlockSize(uint64_t bytes);

// Uninitialised host memory, charged to the current MemoryAccount. Large blocks ask for huge pages.
StatusOr<Buffer> AllocateHost(size_t bytes);

}  // namespace frit
