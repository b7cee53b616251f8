#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/graph/graph.h"

namespace frit::generate {

// An input that takes what an output gave in the step before: keys or values, or a recurrent state.
struct Cache {
  // Keys and values stacked in one tensor have an axis of their own in front.
  bool is_stacked() const { return !is_state && shape.size() == 5; }
  size_t head_axis() const { return shape.size() - 3; }
  size_t length_axis() const { return shape.size() - 2; }
  Shape ShapeFor(int64_t rows, int64_t length) const;

  std::string past, present;
  DataType dtype;
  Shape shape;  // Zero along the axes that vary.
  size_t batch_axis = 0;
  bool is_state = false;  // It does not grow, and starts as zeros.
};

// What a decoder's inputs and outputs are for, going by their names. A role that it lacks has an empty name.
struct Signature {
  static StatusOr<Signature> Recognize(const Graph& decoder);
  bool has_state() const { return std::ranges::any_of(caches, &Cache::is_state); }

  std::string tokens, mask, positions, cache_positions, logits_to_keep;
  std::string logits;
  // If not zero, the positions have an axis of this extent in front, as for time, height and width.
  int64_t position_axes = 0;
  std::optional<int64_t> fixed_rows;  // If the export fixes the size of a batch.
  std::vector<Cache> caches;
  // Inputs that are the same in every step. They come from the caller, the encoder or the first step.
  std::vector<std::string> context;
};

// The output that goes with a cache's input; empty for any other name.
std::string PresentName(std::string_view input);

// Pairs of a symbol and what takes its place.
using Substitution = std::vector<std::pair<Dim, Dim>>;
Dim Substituted(const Dim& dim, const Substitution& substitution);

// What the loop knows of the lengths that a decoder's inputs name: they all follow from those of the new tokens and of
// one cache's past.
Substitution LoopLengths(const Graph& decoder, const Signature& signature, const Dim& past);

// Whether the inputs give one name to lengths that differ in the loop, such as those of the past and of the new tokens.
bool ConfusesLengths(const Graph& decoder);

}  // namespace frit::generate
