#pragma once

#include "src/base/system/system.h"

namespace frit::os {

constexpr int ModeOf(Access access) { return access == Access::kUsual ? 0666 : access == Access::kOwner ? 0600 : 0400; }

}  // namespace frit::os
