#include "providers/cuda/gpu/dnn_descriptor.h"

namespace frit::cuda {

Status Check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return OkStatus();
  const std::string message = StrCat("cuDNN failed: ", cudnnGetErrorString(status));
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return absl::ResourceExhaustedError(message);
  }
  const auto category = CUDNN_STATUS_CATEGORY(status);
  const bool refused = category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
  return refused ? Unsupported(message) : absl::InternalError(message);
}

DnnDescriptor::Attribute::Attribute(cudnnBackendAttributeName_t attribute, std::vector<DnnDescriptor> descriptors)
    : name(attribute),
      type(CUDNN_TYPE_BACKEND_DESCRIPTOR),
      count(std::ssize(descriptors)),
      parts(std::move(descriptors)) {
  for (const DnnDescriptor& part : parts) {
    cudnnBackendDescriptor_t handle = part.get();
    bytes.append(reinterpret_cast<const char*>(&handle), sizeof(handle));
  }
}

DnnDescriptor DnnDescriptor::Create(cudnnBackendDescriptorType_t type, std::vector<DnnDescriptor> held) {
  DnnDescriptor made;
  for (const DnnDescriptor& each : held) made.status_.Update(each.status_);
  cudnnBackendDescriptor_t handle = nullptr;
  if (made.status_.ok()) made.status_ = Check(cudnnBackendCreateDescriptor(type, &handle));
  if (!made.status_.ok()) return made;
  made.handle_ = {handle, [held = std::move(held)](void* owned) { cudnnBackendDestroyDescriptor(owned); }};
  return made;
}

DnnDescriptor DnnDescriptor::Make(cudnnBackendDescriptorType_t type, const std::vector<Attribute>& attributes) {
  std::vector<DnnDescriptor> parts;
  for (const Attribute& each : attributes) parts.insert(parts.end(), each.parts.begin(), each.parts.end());
  DnnDescriptor made = Create(type, std::move(parts));
  for (const Attribute& each : attributes) {
    if (!made.status_.ok()) break;
    made.status_ = Check(cudnnBackendSetAttribute(made.get(), each.name, each.type, each.count, each.bytes.data()));
  }
  if (made.status_.ok()) made.status_ = Check(cudnnBackendFinalize(made.get()));
  return made;
}

StatusOr<int64_t> DnnDescriptor::CountParts(cudnnBackendAttributeName_t name) const {
  FRIT_TRY(status_);
  int64_t count = 0;
  FRIT_TRY(Check(cudnnBackendGetAttribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr)));
  return count;
}

// cuDNN fills in descriptors that the caller has created.
StatusOr<std::vector<DnnDescriptor>> DnnDescriptor::Parts(cudnnBackendAttributeName_t name,
                                                          cudnnBackendDescriptorType_t type, int64_t most) const {
  std::vector<DnnDescriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t n = 0; n < most; ++n) {
    FRIT_TRY(parts.emplace_back(Create(type, {*this})).status());
    handles.push_back(parts.back().get());
  }
  int64_t count = 0;
  if (most > 0) {
    FRIT_TRY(Check(cudnnBackendGetAttribute(get(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &count, handles.data())));
  }
  parts.resize(std::min(count, most));
  return parts;
}

}  // namespace frit::cuda
