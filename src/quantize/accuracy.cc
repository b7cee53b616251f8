#include "src/quantize/accuracy.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

namespace frit::quantize {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void Add(const Difference& sample, Accuracy::Output& output) {
  output.error = std::max(output.error, sample.incomparable || sample.overflows > 0 ? kInfinity : sample.relative());
  output.sums.dot += sample.dot;
  output.sums.squares += sample.squares;
  output.sums.reference_squares += sample.reference_squares;
  output.sums.rows += sample.rows;
  output.sums.agreeing_rows += sample.agreeing_rows;
}

}  // namespace

double Accuracy::error() const {
  double worst = 0;
  for (const Output& output : outputs) worst = std::max(worst, output.error);
  return worst;
}

double Accuracy::noise() const {
  if (error() == kInfinity) return kInfinity;
  double worst = 0;
  for (const auto& [name, error, sums] : outputs) {
    const double squares = sums.squares - 2 * sums.dot + sums.reference_squares;
    worst = std::max(worst, sums.reference_squares > 0 ? squares / sums.reference_squares : squares);
  }
  return std::sqrt(worst);
}

StatusOr<Reference> Reference::Of(const Session& session, Span<const Sample> samples, const Progress& progress) {
  Reference reference;
  reference.samples_ = samples;
  for (size_t i = 0; i < samples.size(); ++i) {
    FRIT_TRY(progress("Running the original", i, samples.size()));
    StatusOr<std::vector<Datum>> results = session.Run(samples[i]);
    FRIT_TRY(Annotate(results.status(), StrCat("sample ", i + 1)));
    reference.results_.push_back(*std::move(results));
  }
  return reference;
}

StatusOr<Accuracy> Reference::Measure(const Session& session, size_t limit, const Progress& progress) const {
  Accuracy accuracy;
  for (const Port& port : session.outputs()) accuracy.outputs.push_back({.name = port.name});
  const size_t count = std::min(limit, samples_.size());
  for (size_t step = 0; step < count; ++step) {
    FRIT_TRY(progress("Measuring", step, count));
    const size_t sample = step * samples_.size() / count;
    FRIT_ASSIGN(const std::vector<Datum> results, session.Run(samples_[sample]));
    for (size_t i = 0; i < results.size(); ++i) {
      FRIT_ASSIGN(const Difference difference, frit::Measure(results[i], results_[sample][i]));
      Add(difference, accuracy.outputs[i]);
    }
  }
  return accuracy;
}

StatusOr<double> Milliseconds(const Session& session, const Sample& sample) {
  using Clock = std::chrono::steady_clock;
  constexpr int kMostRuns = 5;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
  Clock::duration shortest = Clock::duration::max();
  for (int run = 0; run < kMostRuns && Clock::now() < deadline; ++run) {
    const Clock::time_point start = Clock::now();
    FRIT_TRY(session.Run(sample).status());
    shortest = std::min(shortest, Clock::now() - start);
  }
  return std::chrono::duration<double, std::milli>(shortest).count();
}

}  // namespace frit::quantize
