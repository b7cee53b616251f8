#include "providers/cuda/gpu/dnn.h"

#include <map>

#include "providers/cuda/gpu/dnn_descriptor.h"

namespace frit::cuda {
namespace {

struct SpareHandles {
  static SpareHandles& Get() {
    static auto& spare = *new SpareHandles;
    return spare;
  }

  std::mutex mutex;
  std::multimap<int, cudnnHandle_t> by_ordinal;
};

StatusOr<cudnnHandle_t> TakeHandle(int ordinal) {
  SpareHandles& spare = SpareHandles::Get();
  const std::scoped_lock lock(spare.mutex);
  cudnnHandle_t handle = nullptr;
  if (const auto found = spare.by_ordinal.extract(ordinal)) {
    handle = found.mapped();
    FRIT_TRY(Check(cudnnSetStream(handle, nullptr)));  // Its last stream is gone.
  } else {
    // Not a refusal: a broken installation should be named, and not make every convolution slow.
    const Status created = Check(cudnnCreate(&handle));
    FRIT_TRY(absl::IsUnimplemented(created) ? absl::InternalError(created.message()) : created);
  }
  return handle;
}

}  // namespace

Dnn::~Dnn() {
  if (handle_ == nullptr) return;
  SpareHandles& spare = SpareHandles::Get();
  const std::scoped_lock lock(spare.mutex);
  spare.by_ordinal.emplace(ordinal_, handle_);
}

Status Dnn::With(absl::FunctionRef<Status(cudnnContext*)> use) {
  const std::scoped_lock lock(mutex_);
  if (handle_ == nullptr) {
    FRIT_ASSIGN(handle_, TakeHandle(ordinal_));
  }
  return use(handle_);
}

}  // namespace frit::cuda
