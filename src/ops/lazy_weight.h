#pragma once

#include <functional>
#include <string_view>

#include "src/base/tensor.h"

namespace frit::ops {

// A weight that `fill` makes from `source` when its elements are first read. Rearranging a large model so takes the
// memory of one layer at a time, and no time if the packed result is in the cache. `recipe` names all else that the
// elements depend on.
Tensor LazyWeight(const Tensor& source, DataType dtype, const Shape& shape, std::string_view recipe,
                  std::function<Status(const Tensor& source, std::byte* target)> fill);

}  // namespace frit::ops
