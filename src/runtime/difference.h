#pragma once

#include <cstdint>

#include "src/base/datum.h"

namespace frit {

// How a value differs from its reference.
struct Difference {
  // The largest error over the reference's largest magnitude.
  double relative() const;
  double cosine() const;
  double top1_agreement() const;
  bool Exceeds(double tolerance) const { return incomparable || overflows > 0 || relative() > tolerance; }

  bool incomparable = false;  // The kinds, the shapes or some strings differ.
  int64_t overflows = 0;      // Elements that are infinite or NaN on one side only. The sums leave them out.
  double absolute = 0;
  double largest = 0;
  double dot = 0, squares = 0, reference_squares = 0;
  // Rows along the last axis, and those whose largest element is in the same place.
  int64_t rows = 0, agreeing_rows = 0;
};

// Adds up over the parts of a sequence or a map. Element types may differ.
StatusOr<Difference> Measure(const Datum& value, const Datum& reference);

}  // namespace frit
