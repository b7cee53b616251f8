#pragma once

#include "src/base/memory.h"

namespace frit {

// Linux grants more memory than it has, and kills the process that touches too much of it. This fails instead, if the
// machine or the process's control group has no room for `bytes` more. `block` holds them, if they are allocated yet.
Status CheckHeadroom(size_t bytes, const Buffer& block = nullptr);

// The same before a string of this length is made, in code that has no status to return. Throws std::bad_alloc.
void CheckHeadroomForText(size_t length);

}  // namespace frit
