#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "providers/cuda/device.h"
#include "providers/cuda/gpu/dnn.h"

struct CUctx_st;

// What the files that call CUDA share.
namespace frit::cuda {

// `action` completes "could not ...".
Status Check(cudaError_t error, std::string_view action);

// Makes a GPU the calling thread's current one for a while: the application may be using another. Meanwhile a graph
// that another thread captures in global mode, as PyTorch does, neither forbids this thread's calls nor is spoiled by
// them.
class UsingGpu {
 public:
  explicit UsingGpu(int ordinal);
  UsingGpu(const UsingGpu&) = delete;
  UsingGpu& operator=(const UsingGpu&) = delete;
  ~UsingGpu();

 private:
  std::optional<CUctx_st*> previous_;  // Empty if there is nothing to restore.
  cudaStreamCaptureMode capture_mode_ = cudaStreamCaptureModeThreadLocal;
};

// A handle that `destroy` is given while its GPU is the current one.
template <class T>
std::shared_ptr<T> Own(int ordinal, T* handle, cudaError_t (*destroy)(T*)) {
  return {handle, [=](T* owned) {
            const UsingGpu gpu(ordinal);
            destroy(owned);
          }};
}

class GpuQueue final : public Queue {
 public:
  // With `overlaps_launches`, a kernel is started while the one before it finishes; see WaitForEarlierKernels.
  static StatusOr<std::unique_ptr<Queue>> Create(int ordinal, bool overlaps_launches);

  GpuQueue(int ordinal, cudaStream_t stream, bool overlaps_launches)
      : ordinal_(ordinal),
        overlaps_launches_(overlaps_launches),
        stream_(Own(ordinal, stream, cudaStreamDestroy)),
        dnn_(ordinal) {}

  Status Launch(const KernelCode& kernel, int64_t items, const void* args) override;
  Status Copy(const void* source, void* target, size_t bytes) override;
  Status Follow(void* other) override { return Order(static_cast<cudaStream_t>(other), Stream()); }
  Status Precede(void* other) override { return Order(Stream(), static_cast<cudaStream_t>(other)); }
  Status Wait() override;
  Status Mark(int mark) override { return RecordEvent(marks_[mark], Stream()); }
  Status WaitForMark(int mark) override;
  void Tune(Span<const std::shared_ptr<const Product>> products) override;
  StatusOr<std::unique_ptr<Recording>> Record(absl::FunctionRef<Status()> add_work) override;

  int ordinal() const { return ordinal_; }
  // A handle serves one stream at a time.
  Dnn& dnn() { return dnn_; }

  // Overlap is defined between kernels only, so whoever adds work says which kind it is.
  cudaStream_t StreamForKernel() {
    ends_in_kernel_ = true;
    return stream_.get();
  }
  cudaStream_t Stream() {
    ends_in_kernel_ = false;
    return stream_.get();
  }

 private:
  // Creates the event if it is null.
  Status RecordEvent(std::shared_ptr<CUevent_st>& event, cudaStream_t stream) const;
  Status Order(cudaStream_t first, cudaStream_t second);

  int ordinal_;
  bool overlaps_launches_, ends_in_kernel_ = false;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> event_;
  std::array<std::shared_ptr<CUevent_st>, kMarks> marks_;
  Dnn dnn_;
};

StatusOr<std::shared_ptr<CUevent_st>> CreateEvent(int ordinal, unsigned flags);

}  // namespace frit::cuda
