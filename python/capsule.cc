#include "python/capsule.h"

#include <dlpack/dlpack.h>

namespace nb = nanobind;

namespace frit::python {
namespace {

using Versioned = DLManagedTensorVersioned;
using Legacy = DLManagedTensor;

// A capsule owns its tensor until a consumer renames it.
template <class Managed>
constexpr const char* kFresh = std::is_same_v<Managed, Legacy> ? "dltensor" : "dltensor_versioned";
template <class Managed>
constexpr const char* kUsed = std::is_same_v<Managed, Legacy> ? "used_dltensor" : "used_dltensor_versioned";

struct Delete {
  template <class Managed>
  void operator()(Managed* tensor) const {
    if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
  }
};

template <class Managed>
using Owned = std::unique_ptr<Managed, Delete>;

// The same tensor in the other structure, whose deleter is to release the original.
template <class Outer, class Inner>
std::unique_ptr<Outer> Repack(Inner* inner) {
  auto outer = std::make_unique<Outer>();
  outer->dl_tensor = inner->dl_tensor;
  outer->manager_ctx = inner;
  outer->deleter = [](Outer* self) {
    Delete()(static_cast<Inner*>(self->manager_ctx));
    delete self;
  };
  return outer;
}

// Null unless the capsule is of this kind and unused.
template <class Managed>
Managed* Peek(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, kFresh<Managed>)) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFresh<Managed>));
}

template <class Managed>
nb::object Enclose(Owned<Managed> tensor) {
  PyObject* capsule = PyCapsule_New(tensor.get(), kFresh<Managed>, [](PyObject* self) {
    const nb::error_scope pending;  // A capsule may go while an exception is on its way.
    Delete()(Peek<Managed>(self));
  });
  if (capsule == nullptr) throw nb::python_error();
  std::ignore = tensor.release();
  return nb::steal(capsule);
}

// From the moment that the handle exists it owns the tensor, so the capsule must let go before anything can throw.
frit_value* Take(Versioned* tensor, nb::handle capsule, const char* used) {
  auto* handle = detail::Receive<frit_value>(frit_value_from_strided_dlpack, tensor);
  PyCapsule_SetName(capsule.ptr(), used);
  return handle;
}

}  // namespace

Value FromCapsule(nb::handle capsule) {
  if (auto* tensor = Peek<Versioned>(capsule.ptr())) return Value(Take(tensor, capsule, kUsed<Versioned>));
  auto* legacy = Peek<Legacy>(capsule.ptr());
  if (legacy == nullptr) throw nb::type_error("expected an object with __dlpack__, or an unused DLPack capsule");
  // It has no flags, so a producer puts only writable memory in it.
  std::unique_ptr<Versioned> tensor = Repack<Versioned>(legacy);
  tensor->version = {DLPACK_MAJOR_VERSION, 0};
  frit_value* handle = Take(tensor.get(), capsule, kUsed<Legacy>);
  std::ignore = tensor.release();
  return Value(handle);
}

nb::object ToCapsule(const Value& value, bool versioned, bool is_copy) {
  Owned<Versioned> tensor(value.ToDLPack());
  if (is_copy) tensor->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  if (versioned) return Enclose(std::move(tensor));
  if ((tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0) {
    throw nb::buffer_error(
        "the tensor is read-only, which a legacy DLPack capsule cannot say; pass max_version=(1, 0) or copy=True");
  }
  Owned<Legacy> legacy(Repack<Legacy>(tensor.get()).release());
  std::ignore = tensor.release();
  return Enclose(std::move(legacy));
}

}  // namespace frit::python
