#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "src/ops/builder.h"

namespace frit::padding {

// A value per token that decides whether a reader takes notice of the token's row, as in masked pooling.
struct Gate {
  Value* flags;  // Of shape [batch, length, 1].
  bool opens_on_zero = false;
};

using IsKnown = absl::FunctionRef<bool(const Value*)>;

// The gate through which a [batch, length, width] value is read here, if a few nodes make it of values that are known.
std::optional<Gate> FindGate(const Use& use, IsKnown is_known);

// Computes anew, from those values, whether the gate is open.
Value* BuildGate(Builder& builder, const Gate& gate, IsKnown is_known);

}  // namespace frit::padding
