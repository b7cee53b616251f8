#pragma once

#include "src/runtime/port.h"

namespace frit {

// Puts the caller's inputs in the model's order, fills in defaults, and holds each against what the model declares,
// but for its Assumptions.
StatusOr<std::vector<Datum>> BindFeeds(Span<const Port> ports, Span<const Feed> feeds);

// Says how the input differs from what the model declares.
std::string Mismatch(const Port& port, const Datum& input);

}  // namespace frit
