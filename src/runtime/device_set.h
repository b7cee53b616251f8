#pragma once

#include <list>
#include <memory>
#include <optional>

#include "src/base/block_cache.h"
#include "src/provider/provider.h"

namespace frit {

// A stream and a cache of memory on each device that is met, for one run at a time. A null device is the host.
class DeviceSet {
 public:
  DeviceSet() = default;
  DeviceSet(const DeviceSet&) = delete;
  ~DeviceSet();

  // Starts a run. Each stream follows `caller`, a stream of the application's, from its first use.
  void Begin(std::optional<void*> caller);
  // Waits for all work, and reports what went wrong in it.
  Status Synchronize();
  // Makes the application's stream wait for the work instead. The next Synchronize reports on it.
  Status HandOver();
  bool has_unreported_work() const { return handed_over_; }

  StatusOr<Stream*> StreamOf(const Provider& device);
  StatusOr<Tensor> Allocate(const Provider* device, DataType dtype, Shape shape);
  // Releases the memory that results have given back.
  void Trim();

  // Between any two memories. A target on the host is complete on return; one on a device, after Synchronize.
  Status Copy(const Tensor& source, Tensor target);
  StatusOr<Tensor> CopyTo(const Provider* device, const Tensor& source);

 private:
  struct Member {
    const Provider* device;
    std::unique_ptr<Stream> stream;
    std::shared_ptr<BlockCache> blocks;
    bool in_this_run = false;
  };

  StatusOr<Member*> Find(const Provider& device);

  std::list<Member> members_;
  std::optional<void*> caller_;
  bool handed_over_ = false;
};

}  // namespace frit
