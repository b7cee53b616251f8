#pragma once

#include "src/quantize/ranges.h"
#include "src/quantize/settings.h"
#include "src/runtime/session.h"

namespace frit::quantize {

// Runs the float model on the samples, and gives a range for each of `values`, which are in its main graph.
StatusOr<std::vector<Range>> Calibrate(Model model, const Values& values, const SessionOptions& options,
                                       Span<const Sample> samples, const Settings& settings, const Progress& progress);

}  // namespace frit::quantize
