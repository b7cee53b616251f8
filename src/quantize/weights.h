#pragma once

#include <map>
#include <string>

#include "src/quantize/rounding.h"
#include "src/quantize/sites.h"

namespace frit::quantize {

struct QuantizedWeight : Rounded {
  int channel_axis;
  int64_t bits;
  double coarseness;  // As in Calibrated. Only for a static site.
};

// Reads one weight at a time, and keeps only its levels. Equal weights get the same tensors, so that a file holds
// them once, and each trial of a search reuses them.
class Weights {
 public:
  Weights(const Settings& settings, ThreadPool& pool) : settings_(settings), pool_(pool) {}

  // `sites` are those that are quantised with it, and the coarseness is the mean of their inputs'.
  StatusOr<QuantizedWeight> Of(const Site& site, Span<const Site> sites, double activation_coarseness);

 private:
  // Whether the product's weight is the lookup's table, as in a language model with tied embeddings.
  StatusOr<bool> AreTied(const Site& lookup, const Site& product);
  StatusOr<QuantizedWeight> Round(const Site& site, int64_t bits, bool symmetric);

  const Settings& settings_;
  ThreadPool& pool_;
  std::map<std::string, QuantizedWeight> rounded_;
  std::map<std::string, bool> ties_;
};

}  // namespace frit::quantize
