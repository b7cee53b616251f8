#pragma once

#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// The second and third reading of a row come from the cache.
template <class T, class Items>
struct Softmax : Items {
  using Args = SoftmaxArgs;

  static constexpr int kResidentBlocks = 1;  // Or ptxas spills, to fit one more.

  static FRIT_DEVICE void Run(const Args& args) {
    const int64_t end = args.size * args.inner;
    const int64_t step = Items::kMembers * args.inner;
    const int64_t first = Items::Member() * args.inner;
    for (int64_t row = Items::FirstItem(); row < args.rows; row += Items::ItemStep()) {
      const int64_t start = row / args.inner * end + row % args.inner;
      const T* input = static_cast<const T*>(args.input) + start;
      T* output = static_cast<T*>(args.output) + start;

      float max = -kInfinity;
      for (int64_t i = first; i < end; i += step) max = fmaxf(max, ToFloat(input[i]));
      max = Items::Across(max, Largest());
      float sum = 0;
      for (int64_t i = first; i < end; i += step) sum += expf(ToFloat(input[i]) - max);
      sum = Items::Across(sum, Plus());
      for (int64_t i = first; i < end; i += step) {
        const float shifted = ToFloat(input[i]) - max;
        output[i] = FromFloat<T>(args.log ? shifted - logf(sum) : expf(shifted) / sum);
      }
    }
  }
};

}  // namespace frit::cuda
