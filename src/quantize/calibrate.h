#pragma once

#include "src/quantize/activations.h"
#include "src/quantize/ranges.h"
#include "src/runtime/session.h"

namespace frit::quantize {

struct Calibrated {
  Range range;
  double coarseness = 0;  // The square of the range's step over the mean square of the values.
};

// Runs the float model on the samples, and describes each of the activations' values.
StatusOr<std::vector<Calibrated>> Calibrate(Model model, const Activations& activations, const SessionOptions& options,
                                            Span<const Sample> samples, const Settings& settings,
                                            const Progress& progress);

}  // namespace frit::quantize
