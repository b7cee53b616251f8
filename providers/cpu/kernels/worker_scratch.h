#pragma once

#include "src/provider/kernel.h"

namespace frit::cpu {

// Uninitialised room for `count` elements for each worker, on cache lines of its own.
template <class T>
class WorkerScratch {
 public:
  WorkerScratch() = default;
  WorkerScratch(PrepareContext& context, int64_t count)
      : stride_(RoundUp(count * static_cast<int64_t>(sizeof(T)), kAlignment)),
        offset_(context.ReserveScratch(stride_ * context.threads())) {}

  T* Get(const RunContext& run, int worker) const { return run.scratch<T>(offset_ + worker * stride_); }

 private:
  int64_t stride_ = 0;
  size_t offset_ = 0;
};

}  // namespace frit::cpu
