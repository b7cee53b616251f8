#pragma once

namespace frit {

// The processors this process may use: its affinity mask, capped by its cgroup's quota.
int AvailableProcessors();

}  // namespace frit
