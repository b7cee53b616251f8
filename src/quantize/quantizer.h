#pragma once

#include <map>

#include "src/quantize/accuracy.h"

namespace frit::quantize {

struct Report {
  // A node that stays in float for the tolerance.
  struct Kept {
    std::string name, op;
    double error;  // When it alone is quantised.
  };

  size_t original_bytes = 0, bytes = 0;
  std::map<std::string, int64_t> quantized;  // Nodes, by operator.
  std::vector<Kept> kept;                    // The most harmful first.
  Names unmatched;
  std::optional<Accuracy> accuracy;
  double original_milliseconds = 0, milliseconds = 0;  // For the first sample, if there is an accuracy.
};

// Saves the quantised model at `output`, or fails and writes nothing. The providers must compute on the host.
StatusOr<Report> Quantize(const ModelSource& source, SessionOptions options, const Settings& settings,
                          Span<const Sample> samples, const Progress& progress, const std::string& output);

}  // namespace frit::quantize
