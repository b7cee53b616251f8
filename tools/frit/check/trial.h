#pragma once

#include <string_view>

#include "tools/frit/check/families.h"
#include "tools/frit/commands.h"

namespace frit::cli {

struct Precision {
  std::string_view name;
  frit_dtype dtype;
  bool tf32;
  double tolerance;  // Relative to an output's largest magnitude.
};

// Runs a family's model with `arguments` until a GPU replays it, and gives the largest error against the plain float32
// CPU run: relative for floats, and infinite if anything else differs.
double MeasureError(const Family& family, const Precision& precision, const Arguments& arguments);

}  // namespace frit::cli
