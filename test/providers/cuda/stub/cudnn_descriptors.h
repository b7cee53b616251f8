#pragma once

#include "test/providers/cuda/stub/core.h"
#include "test/providers/cuda/stub/cudnn_graphs.h"

namespace frit::test::stub {

// What a cudnnBackendDescriptor_t stands for.
struct DnnObject {
  // Empty if the attribute is not set.
  template <class T>
  std::vector<T> All(cudnnBackendAttributeName_t name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) return {};
    const std::vector<std::byte>& bytes = found->second;
    return {reinterpret_cast<const T*>(bytes.data()), reinterpret_cast<const T*>(bytes.data() + bytes.size())};
  }
  template <class T>
  T One(cudnnBackendAttributeName_t name, T otherwise = {}) const {
    return attributes.contains(name) ? All<T>(name)[0] : otherwise;
  }

  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  std::map<cudnnBackendAttributeName_t, std::vector<std::byte>> attributes;
  // The manual does not say that a descriptor copies those that it was made from, so they must outlive its use.
  std::vector<const void*> parts;

  DnnOperations operations;  // Of an operation or a graph, and of all that is made from a graph.
  size_t engine = 0;         // Of a configuration, an engine or a plan.
  int gpu = 0;               // Of a plan.
  bool has_run = false;      // Likewise.
};

Handles<DnnObject>& DnnObjects();

// Each of these reports what is wrong, and returns null or false.
// A descriptor of this type that is finalised, and whose parts are alive.
DnnObject* FindFinalized(const Call& call, const void* handle, cudnnBackendDescriptorType_t type);
// Holds the attribute to the manual's table.
bool SetAttribute(const Call& call, DnnObject& object, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t count, const void* values);
// Checks that the attributes are complete and fit together, and reads `operations` and `engine` from them.
bool Finalize(const Call& call, DnnObject& object);

}  // namespace frit::test::stub
