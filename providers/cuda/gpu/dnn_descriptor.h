#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <string>
#include <vector>

#include "src/base/shape.h"
#include "src/base/status.h"

namespace frit::cuda {

// What cuDNN declines to do becomes Unsupported.
Status Check(cudnnStatus_t status);

// Everything in cuDNN's graph API is a descriptor: a tensor, an operation, a graph, an engine, a plan. It is given
// attributes, some of which are other descriptors, and is then finalised and never changes.
//
// A descriptor keeps those that it names alive. One that could not be made holds the reason, and passes it on to those
// that name it, so only the last needs a check.
class DnnDescriptor {
 public:
  struct Attribute;

  static DnnDescriptor Make(cudnnBackendDescriptorType_t type, const std::vector<Attribute>& attributes);

  const Status& status() const { return status_; }
  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  // Up to `most` values of an attribute.
  template <class T>
  StatusOr<std::vector<T>> Values(cudnnBackendAttributeName_t name, int64_t most) const {
    FRIT_TRY(status_);
    std::vector<T> values(most);
    int64_t count = 0;
    FRIT_TRY(Check(cudnnBackendGetAttribute(get(), name, TypeOf(T{}), most, &count, values.data())));
    values.resize(std::min(count, most));
    return values;
  }
  // The same for an attribute that holds descriptors of this type.
  StatusOr<std::vector<DnnDescriptor>> Parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                             int64_t most) const;
  // No fewer than Parts can give.
  StatusOr<int64_t> CountParts(cudnnBackendAttributeName_t name) const;

 private:
  static DnnDescriptor Create(cudnnBackendDescriptorType_t type, std::vector<DnnDescriptor> held);

  // cuDNN is told the type of every value. Nothing is converted on the way, so the two cannot differ.
  static auto TypeOf(auto) = delete;
  static auto TypeOf(bool) { return CUDNN_TYPE_BOOLEAN; }
  static auto TypeOf(int64_t) { return CUDNN_TYPE_INT64; }
  static auto TypeOf(float) { return CUDNN_TYPE_FLOAT; }
  static auto TypeOf(double) { return CUDNN_TYPE_DOUBLE; }
  static auto TypeOf(const void*) { return CUDNN_TYPE_VOID_PTR; }
  static auto TypeOf(cudnnHandle_t) { return CUDNN_TYPE_HANDLE; }
  static auto TypeOf(cudnnDataType_t) { return CUDNN_TYPE_DATA_TYPE; }
  static auto TypeOf(cudnnConvolutionMode_t) { return CUDNN_TYPE_CONVOLUTION_MODE; }
  static auto TypeOf(cudnnPointwiseMode_t) { return CUDNN_TYPE_POINTWISE_MODE; }
  static auto TypeOf(cudnnNanPropagation_t) { return CUDNN_TYPE_NAN_PROPOGATION; }
  static auto TypeOf(cudnnBackendHeurMode_t) { return CUDNN_TYPE_HEUR_MODE; }
  static auto TypeOf(cudnnBackendNumericalNote_t) { return CUDNN_TYPE_NUMERICAL_NOTE; }
  static auto TypeOf(cudnnBackendBehaviorNote_t) { return CUDNN_TYPE_BEHAVIOR_NOTE; }

  Status status_;
  std::shared_ptr<void> handle_;
};

struct DnnDescriptor::Attribute {
  template <class T>
  Attribute(cudnnBackendAttributeName_t attribute, Span<const T> values)
      : name(attribute),
        type(TypeOf(T{})),
        count(std::ssize(values)),
        bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)) {}
  template <class T>
    requires std::is_scalar_v<T>
  Attribute(cudnnBackendAttributeName_t attribute, T value) : Attribute(attribute, Span<const T>(&value, 1)) {}
  Attribute(cudnnBackendAttributeName_t attribute, const Shape& values)
      : Attribute(attribute, Span<const int64_t>(values)) {}
  Attribute(cudnnBackendAttributeName_t attribute, std::vector<DnnDescriptor> descriptors);
  Attribute(cudnnBackendAttributeName_t attribute, const DnnDescriptor& descriptor)
      : Attribute(attribute, std::vector{descriptor}) {}

  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  std::string bytes;
  std::vector<DnnDescriptor> parts;
};

}  // namespace frit::cuda
