#pragma once

#include <optional>
#include <vector>

#include "src/provider/provider.h"
#include "src/runtime/run_observer.h"

namespace frit {

// Where the caller wants an output.
struct Destination {
  const Provider* device = nullptr;  // Null for the host.
  Tensor buffer;                     // If defined, it lies on that device and receives the elements.
};

struct RunOptions {
  // By output, or empty if all are wanted on the host.
  Span<const Destination> destinations;
  // By output, or empty for all. What only the others need does not run, and a session gives none for them.
  std::vector<bool> wanted;
  // The application's stream on the device. The run starts after the work that is in it.
  std::optional<void*> stream;
  // With a stream: makes that wait for the results, in place of the host.
  bool asynchronous = false;
  RunObserver* observer = nullptr;
};

}  // namespace frit
