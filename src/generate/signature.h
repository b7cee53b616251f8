#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/graph/graph.h"

namespace frit::generate {

// A tensor that grows with each step: an input that takes what an output gave in the step before.
struct Cache {
  // Keys and values stacked in one tensor have an axis of their own in front.
  size_t batch_axis() const { return shape.size() == 5 ? 1 : 0; }
  size_t length_axis() const { return shape.size() - 2; }
  Shape ShapeFor(int64_t rows, int64_t length) const;

  std::string past, present;
  DataType dtype;
  Shape shape;  // Zero along the two axes that vary.
};

// What a decoder's inputs and outputs are for, going by their names. A role that it lacks has an empty name.
struct Signature {
  static StatusOr<Signature> Recognize(const Graph& decoder);

  std::string tokens, mask, positions, cache_positions, logits_to_keep;
  std::string logits;
  std::vector<Cache> caches;
  // Inputs that are the same in every step. They come from the caller, the encoder or the first step.
  std::vector<std::string> context;
};

// The output that goes with a cache's input; empty for any other name.
std::string PresentName(std::string_view input);

// Whether the inputs give one name to lengths that differ in the loop, such as those of the past and of the new tokens.
bool ConfusesLengths(const Graph& decoder);

}  // namespace frit::generate
