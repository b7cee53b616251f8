#include "src/provider/weight_store.h"

namespace frit {

StatusOr<Tensor> WeightStore::Pack(Span<const Tensor* const> /*sources*/, std::string_view /*format*/,
                                   absl::FunctionRef<StatusOr<Tensor>()> pack) {
  return pack();
}

}  // namespace frit
