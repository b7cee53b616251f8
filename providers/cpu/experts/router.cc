#include "providers/cpu/experts/router.h"

#include <algorithm>
#include <cmath>

#include "src/ops/transformer/mixture_of_experts.h"

namespace frit::cpu {

Router::Router(const Attributes& attributes, int64_t experts)
    : experts_(experts),
      top_k_(attributes.GetInt("top_k")),
      normalize_(attributes.GetBool("normalize")),
      sparse_mixer_(attributes.GetBool("sparse_mixer")) {}

void Router::Choose(const float* logits, const float* shares, Choice* choices) const {
  FindLargest(logits, choices);
  const float largest = logits[choices[0].expert];
  float sum = 0;
  for (int64_t i = 0; i < top_k_; ++i) {
    const int32_t expert = choices[i].expert;
    if (sparse_mixer_) {
      choices[i].share = SparseMixerShare(logits, expert, i == 0 ? -1 : choices[0].expert);
    } else {
      choices[i].share = shares != nullptr ? shares[expert] : std::exp(logits[expert] - largest);
    }
    sum += choices[i].share;
  }
  if (!normalize_) {
    if (sparse_mixer_ || shares != nullptr) return;
    sum = 0;
    for (int64_t expert = 0; expert < experts_; ++expert) sum += std::exp(logits[expert] - largest);
  }
  for (int64_t i = 0; i < top_k_ && sum != 0; ++i) choices[i].share /= sum;
}

// An insertion sort, which most logits leave after one comparison.
void Router::FindLargest(const float* logits, Choice* choices) const {
  for (int64_t seen = 0; seen < experts_; ++seen) {
    const auto expert = static_cast<int32_t>(experts_ - 1 - seen);
    int64_t place = std::min(seen, top_k_);
    for (; place > 0 && logits[expert] > logits[choices[place - 1].expert]; --place) {
      if (place < top_k_) choices[place] = choices[place - 1];
    }
    if (place < top_k_) choices[place] = {expert, 0};
  }
}

float Router::SparseMixerShare(const float* logits, int32_t expert, int32_t taken) const {
  const float best = logits[expert];
  float sum = 0;
  for (int64_t other = 0; other < experts_; ++other) {
    const float gap = best - logits[other];
    const bool is_far = gap > std::max(std::abs(logits[other]), best) * ops::experts::kSparseMixerMargin;
    if (other != taken && !is_far) sum += std::exp(-gap);
  }
  return 1 / sum;
}

}  // namespace frit::cpu
