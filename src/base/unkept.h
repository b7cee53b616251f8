#pragma once

#include <memory>

#include "src/base/memory_account.h"
#include "src/base/tensor.h"

namespace frit {

// The same weight, for a look at it long before its last reader is compiled. If it lies in a file, what is read goes
// with the result, where it would otherwise stay in memory until then.
inline Tensor Unkept(const Tensor& weight) {
  if (weight.origin().empty()) return weight;
  const auto load = [weight](ThreadPool* /*pool*/) -> StatusOr<Buffer> {
    const MemoryAccount::Scope uncharged(nullptr);  // As the weight itself is, until it is kept.
    FRIT_ASSIGN(Tensor copy, weight.Clone());
    const auto owner = std::make_shared<Tensor>(std::move(copy));
    return Buffer(owner, owner->mutable_data());
  };
  return Tensor::Lazy(weight.dtype(), weight.shape(), load, std::string(weight.origin()));
}

}  // namespace frit
