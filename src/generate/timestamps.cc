#include "src/generate/timestamps.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "src/generate/scores.h"

namespace frit::generate {

void BanRange(int64_t begin, int64_t end, Span<float> scores) {
  end = std::clamp<int64_t>(end, 0, std::ssize(scores));
  std::fill(scores.begin() + std::clamp<int64_t>(begin, 0, end), scores.begin() + end,
            -std::numeric_limits<float>::infinity());
}

void PairTimestamps(Span<const int64_t> written, int64_t end_token, int64_t first, Span<float> scores) {
  const auto latest = std::find_if(written.rbegin(), written.rend(), [&](int64_t token) { return token >= first; });
  if (latest == written.rend()) return;
  if (latest != written.rbegin()) {
    BanRange(first, *latest + 1, scores);
  } else if (written.size() == 1 || latest[1] >= first) {
    // It opened a segment, so text follows.
    BanRange(first, std::ssize(scores), scores);
  } else {
    // It closed one. The next may open at the same time.
    BanRange(0, end_token, scores);
    BanRange(first, *latest, scores);
  }
}

void PreferTimestamps(int64_t first, Span<float> scores) {
  if (first <= 0 || first >= scores.size()) return;
  const Span<const float> timestamps = scores.subspan(first);
  const float best = Largest(timestamps);
  const double together = best + std::log(SumOfExponentials(timestamps, best));
  if (together > Largest(scores.first(first))) BanRange(0, first, scores);
}

}  // namespace frit::generate
