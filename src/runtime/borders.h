#pragma once

#include <algorithm>
#include <vector>

#include "src/runtime/device_set.h"
#include "src/runtime/run_options.h"

namespace frit {

// Where one run's inputs and outputs lie. A graph is compiled for the host at both ends, with a copy between each
// end and the device. Where the caller's tensor is on that same device, it takes the host's place in that copy.
class Borders {
 public:
  Borders(const Graph& graph, Span<const Datum> inputs, Span<const Destination> destinations, DeviceSet& devices)
      : graph_(graph), inputs_(inputs), destinations_(destinations), devices_(devices) {}

  bool has_destinations() const { return !destinations_.empty(); }

  // The input as the graph can read it: where it is, or else where the graph was compiled to find it.
  StatusOr<Datum> Admit(size_t input);
  // Memory in which to compute the output, so that it needs no further copy; undefined if there is none.
  StatusOr<Tensor> Place(size_t output, DataType dtype, const Shape& shape);
  // The output's buffer, if the caller has made that of `old`, which the output is an update of, and no other of the
  // `live` values lies in it; else undefined.
  Tensor PlaceOver(size_t output, const Tensor& old, const Shape& shape, Span<const Datum> live) const;
  // Whether this end of a copy, which the graph takes to be on the host, is on the device.
  bool IsOnDevice(const void* address) const { return std::ranges::count(on_device_, address) > 0; }
  // Moves the outputs that are not yet at their destinations.
  Status Deliver(std::vector<Datum>& outputs);

 private:
  const Graph& graph_;
  Span<const Datum> inputs_;
  Span<const Destination> destinations_;
  DeviceSet& devices_;
  absl::InlinedVector<const void*, 8> on_device_;
};

// Fails if two buffers share memory.
Status CheckDestinations(const Graph& graph, Span<const Destination> destinations);

// Whether an output's buffer shares memory with an input.
bool WritesOverInputs(Span<const Destination> destinations, Span<const Datum> inputs);

}  // namespace frit
