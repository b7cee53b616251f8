#pragma once

#include "src/base/hash_map.h"
#include "src/quantize/sites.h"

namespace frit::quantize {

// Where static quantisation rounds activations: before each weight, and between convolutions. Never inside attention,
// a normalisation or an activation function, so those still fuse.
struct Activations {
  // Fewer sites never give other values.
  Activations(const Graph& graph, Span<const Site> sites);

  Values values;  // In running order.
  // Those that all their readers get rounded, so that the work from one convolution to the next stays in bytes. The
  // others are rounded for the sites alone.
  HashSet<const Value*> stored;
  HashSet<const Value*> conv_operands;
};

}  // namespace frit::quantize
