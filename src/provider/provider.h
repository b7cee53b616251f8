#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "src/graph/rewrite_log.h"
#include "src/provider/kernel.h"

namespace frit {

class Claimant;
class WeightStore;
struct ImportedModel;

// An ordered queue of work on a device. One run uses it at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  // The host memory may be reused as soon as the call returns.
  virtual Status Upload(const void* host, void* device, size_t bytes) = 0;
  // Returns once the bytes, and so all earlier work, have arrived.
  virtual Status Download(const void* device, void* host, size_t bytes) = 0;
  // Within the device's memory. One end is the application's, so its address may differ in each run.
  virtual Status Copy(const void* source, void* target, size_t bytes) = 0;
  // `other` is a stream of the application's, in the device's own terms. The first makes later work here wait for
  // the work that is there now; the second does the reverse. Neither blocks the host.
  virtual Status Follow(void* other) = 0;
  virtual Status Precede(void* other) = 0;
  // Waits for all work, and reports what it found wrong, such as an index out of range.
  virtual Status Synchronize() = 0;
};

// What the application asks of the rewrites that providers share.
struct RewriteOptions {
  // Those that can be switched off, in the order in which they run.
  static constexpr std::array<std::string_view, 4> kNames = {"drop_islands", "skip_padding", "channels_last",
                                                             "check_overflow"};

  std::set<std::string, std::less<>> disabled;
  // Whether an output may hold zeros in the rows of padding.
  bool zero_padding = false;
  // Whether the float32 factors of this GEMM, convolution or attention may be rounded to TF32. Null allows none.
  std::function<bool(const Node&)> allows_tf32;
  // Whether tuning may compile kernels, and switch to ones that round otherwise.
  bool max_autotune = false;
};

// What the code that providers share may need to know of one. It asks this, and never for a name.
struct Capabilities {
  // It is the CPU, which takes every node that the others leave.
  bool is_host = false;
  // It chooses among the nodes as they were imported, through OpenClaimant, and then supports only its own regions.
  bool claims_regions = false;
  // A new set of shapes costs it more than some idle work does, so its kernels read lengths as data.
  bool prefers_few_shapes = false;
  // Its kernels write float16 results themselves, with no Cast at which an overflow would show.
  bool writes_half_precision = false;
  // A generator's KV cache and output layer belong in its memory.
  bool runs_decoders = false;
  // DLPack's code for its own memory, if that has one.
  int dlpack_device = 0;
};

// A place where nodes run. A session calls the first group while it loads; the second from any thread.
class Provider {
 public:
  using Counts = std::map<std::string_view, int64_t>;
  using Facts = std::vector<std::pair<std::string, std::string>>;

  virtual ~Provider() = default;

  virtual std::string_view name() const = 0;
  virtual Capabilities capabilities() const { return {}; }
  virtual StatusOr<std::shared_ptr<Claimant>> OpenClaimant(const ImportedModel& /*model*/) const { return nullptr; }
  virtual bool Supports(const Node& node) const = 0;
  // May rewrite the nodes placed on this provider. The nodes that it adds are placed here too.
  virtual Status Rewrite(Graph& /*graph*/, const RewriteOptions& /*options*/, RewriteLog& /*log*/) const {
    return OkStatus();
  }
  // Constant inputs are on the host here, perhaps borrowed from the file. Those that the kernel does not pack
  // are moved to the provider's memory afterwards.
  virtual StatusOr<std::unique_ptr<Kernel>> Compile(const Node& node, WeightStore& weights) const = 0;

  // A provider that computes in host memory keeps these three as they are.
  virtual bool has_own_memory() const { return false; }
  // Charges the current MemoryAccount. Releasing the memory waits for any work that uses it.
  virtual StatusOr<Buffer> Allocate(size_t bytes) const { return AllocateHost(bytes); }
  virtual StatusOr<std::unique_ptr<Stream>> CreateStream() const { return nullptr; }
  // How many elements the CPU could read or write while it waits for the device to do nothing. If that is not zero, a
  // group of nodes between nodes of the CPU stays there unless it is worth its copies.
  virtual int64_t round_trip_cost() const { return 0; }

  // Events that no result shows, such as calls that took a slower way, in all sessions so far. For reports.
  virtual Counts counts() const { return {}; }
  // What a report of a fault should name: the hardware, and the versions of its driver and libraries.
  virtual Facts facts() const { return {}; }
};

}  // namespace frit
