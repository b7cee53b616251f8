#pragma once

#include <string>
#include <string_view>

#include "src/graph/fact.h"

namespace frit {

// An input or an output of the model.
struct Port {
  std::string name;
  Fact fact;
  Tensor default_value;  // Defined for an input that may be left out.
};

struct Feed {
  std::string_view name;
  const Datum* datum;
};

}  // namespace frit
