#pragma once

#include <mutex>

#include "providers/cuda/device.h"

struct cudnnContext;

namespace frit::cuda {

// A cuDNN handle, taken on first use, as a model without convolutions should not pay for it. Threads share it.
// Handles are passed on and never destroyed: that waits for the whole GPU, and can crash a process which is exiting.
class Dnn {
 public:
  explicit Dnn(int ordinal) : ordinal_(ordinal) {}
  Dnn(const Dnn&) = delete;
  Dnn& operator=(const Dnn&) = delete;
  ~Dnn();

  int ordinal() const { return ordinal_; }
  // Calls `use` with the handle, which no other thread has meanwhile. The handle's GPU must be the current one.
  Status With(absl::FunctionRef<Status(cudnnContext*)> use);

 private:
  int ordinal_;
  std::mutex mutex_;
  cudnnContext* handle_ = nullptr;
};

}  // namespace frit::cuda
