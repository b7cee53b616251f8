#pragma once

#include <vector>

#include "src/base/datum.h"

namespace frit {

// Small host tensors that nothing holds any more. In the body of a loop, allocating and freeing results would otherwise
// take longer than computing them.
class SpareTensors {
 public:
  SpareTensors();

  // Empties `datum`, and keeps its tensor if that can serve again.
  void Recycle(Datum& datum);
  // Uninitialised. Undefined if there is none.
  Tensor Take(DataType dtype, const Shape& shape);
  void Clear() { tensors_.clear(); }

 private:
  std::vector<Tensor> tensors_;
};

}  // namespace frit
