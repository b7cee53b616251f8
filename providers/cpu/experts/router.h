#pragma once

#include <cstdint>

#include "src/graph/attributes.h"

namespace frit::cpu {

// One of the experts that a row is sent to.
struct Choice {
  int32_t expert;
  float share;
};

// The choice that frit.MixtureOfExperts makes.
class Router {
 public:
  Router(const Attributes& attributes, int64_t experts);

  int64_t experts() const { return experts_; }
  int64_t top_k() const { return top_k_; }
  // Writes one row's top_k() choices, the best first. They differ whatever the logits hold. `shares` may be null.
  void Choose(const float* logits, const float* shares, Choice* choices) const;

 private:
  void FindLargest(const float* logits, Choice* choices) const;
  float SparseMixerShare(const float* logits, int32_t expert, int32_t taken) const;

  int64_t experts_, top_k_;
  bool normalize_, sparse_mixer_;
};

}  // namespace frit::cpu
