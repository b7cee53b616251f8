#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "src/base/tensor.h"

namespace frit {

// Where kernels keep the packed forms of their weights, so that equal weights are packed and held once.
class WeightStore {
 public:
  // Gives what `pack` makes of `sources`, and calls it only if that is not at hand. So only `pack` should read their
  // elements. `format` names all else that the result depends on, apart from the processor and Frit's build. The result
  // is aligned, holds no address, and may be read-only.
  StatusOr<Tensor> Pack(Span<const Tensor* const> sources, std::string_view format,
                        absl::FunctionRef<StatusOr<Tensor>()> pack);
};

}  // namespace frit
