#pragma once

#include <cstddef>

#include "src/base/status.h"

namespace frit {

// Memory that grows without a copy, as the system moves its pages. Only those that are touched take room. It is charged
// to no account.
class GrowingPages {
 public:
  GrowingPages() = default;
  GrowingPages(const GrowingPages&) = delete;
  ~GrowingPages();

  // Keeps the contents, but perhaps not their address.
  Status Grow(size_t bytes);
  void* data() const { return start_; }

 private:
  void* start_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace frit
