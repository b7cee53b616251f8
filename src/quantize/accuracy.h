#pragma once

#include "src/quantize/settings.h"
#include "src/runtime/difference.h"
#include "src/runtime/session.h"

namespace frit::quantize {

struct Accuracy {
  struct Output {
    std::string name;
    double error = 0;  // Difference::relative in the worst sample. Infinite if the two cannot be compared.
    Difference sums;   // Over all samples.
  };

  double error() const;
  // The largest root mean square error of an output, relative to its own. It is steadier than error().
  double noise() const;

  std::vector<Output> outputs;
};

// What the original model gives for the samples. It outlives that model's session, so the two are never both in memory.
class Reference {
 public:
  static StatusOr<Reference> Of(const Session& session, Span<const Sample> samples, const Progress& progress);

  // On at most `limit` of the samples, evenly spread.
  StatusOr<Accuracy> Measure(const Session& session, size_t limit, const Progress& progress) const;

 private:
  Span<const Sample> samples_;
  std::vector<std::vector<Datum>> results_;
};

// The shortest of a few runs.
StatusOr<double> Milliseconds(const Session& session, const Sample& sample);

}  // namespace frit::quantize
