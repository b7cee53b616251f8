#pragma once

#include <string>
#include <string_view>

#include "src/graph/fact.h"

namespace frit {

struct NamedDatum {
  std::string name;
  Datum datum;
};

// Parses a TensorProto, SequenceProto, MapProto or OptionalProto. The bytes do not say which; `expected` does.
// The result does not point into them.
StatusOr<NamedDatum> ParseDatum(std::string_view bytes, const Fact& expected = {});

}  // namespace frit
