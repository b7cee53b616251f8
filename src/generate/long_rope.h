#pragma once

#include <optional>

#include "src/generate/signature.h"

namespace frit::generate {

// Under LongRoPE, a sequence of more than `threshold` tokens takes its rotary angles from other tables.
struct LongRope {
  // Whether a sequence that grows past the threshold is computed again, as all its keys have the wrong angles. So do
  // transformers and onnxruntime-genai for every published model. For a lower threshold the latter does not.
  bool recomputes() const { return threshold >= 4096; }

  int64_t threshold;
};

// Where an If on the total length chooses the tables, joins them, so that each row's position chooses instead: in a
// long sequence it has the threshold added.
std::optional<LongRope> JoinRotaryTables(Graph& graph, const Signature& signature);

}  // namespace frit::generate
