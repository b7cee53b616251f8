#pragma once

#include <string>
#include <vector>

#include "src/graph/graph.h"

// What happens to attention scores between the first product and the Softmax, and to the weights after it.
namespace frit::passes {

// A step's view of the scores: [batch..., queries, keys], or [batch..., keys, queries] if transposed.
struct ScoreLayout {
  Span<const Dim> batch() const { return absl::MakeConstSpan(scores->shape()).first(scores->rank() - 2); }

  const Value* scores;
  bool transposed;
};

struct Addend {
  Value* value;
  ScoreLayout layout;
  double factor = 1;
};

// Scores become `fill` where the condition is not `keeps`.
struct Cover {
  Value* condition;
  ScoreLayout layout;
  bool keeps;
  double fill;
};

// cover(max(cap(scale * q . k) + addends + added covers, floor))
struct Scores {
  const Node* product = nullptr;
  bool transposed = false;  // The product is keys times queries.
  double scale = 1;
  double softcap = 0;
  std::vector<Addend> addends;
  std::vector<Cover> added_covers;  // Their fill is so low that adding it is the same as replacing with it.
  Value* floor = nullptr;
  std::vector<Cover> covers;  // These share one fill.
  std::vector<ScoreLayout> layouts;
  // [batch, heads, queries, 1]: one more logit for the Softmax, whose weight is cut off after it.
  Value* sink = nullptr;
};

struct Weights {
  Node* product = nullptr;
  ScoreLayout layout;
  bool nan_to_zero = false;
};

// Whether any score that has `fill` added becomes `fill`.
bool Swamps(double fill, DataType dtype);

// These fail with NotFound if no product is in sight, and otherwise with the reason why the step cannot be fused.
StatusOr<Scores> TraceScores(const Node& softmax, bool transposed);
// Zeroing the weights of covered keys changes the covers' fill.
StatusOr<Weights> TraceWeights(const Node& softmax, bool transposed, Scores& scores);

}  // namespace frit::passes
