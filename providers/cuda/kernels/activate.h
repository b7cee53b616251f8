#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// An item is kWidth elements. The output may be the input.
template <class T, int kWidth>
struct Activate : ThreadPerItem {
  using Args = ActivateArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t i = FirstItem() * kWidth; i < args.count; i += ItemStep() * kWidth) {
      const auto input = FetchOptional(args.input, i);
      const auto residual = FetchOptional(args.residual, i);
      float values[kWidth];
      Unpack(input, values);
      if (args.bias != nullptr) AddBias(args, i, values);
      if (args.residual != nullptr && args.residual_first) AddUnpacked(residual, values);
      ApplyActivation(args.activation, values);
      if (args.residual != nullptr && !args.residual_first) AddUnpacked(residual, values);
      StoreFloats(static_cast<T*>(args.output) + i, values);
    }
  }

  static FRIT_DEVICE Packed<T, kWidth> FetchOptional(const void* array, int64_t at) {
    return Fetch<kWidth>(array != nullptr ? static_cast<const T*>(array) + at : nullptr, array != nullptr);
  }

  static FRIT_DEVICE void AddBias(const Args& args, int64_t at, float (&values)[kWidth]) {
    const T* bias = static_cast<const T*>(args.bias);
    if (args.inner == 1) return AddUnpacked(Fetch<kWidth>(bias + at % args.columns), values);
    Map(values, [addend = ToFloat(bias[at / args.inner % args.columns])](float x) { return x + addend; });
  }
};

}  // namespace frit::cuda
