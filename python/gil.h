#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace frit::python {

// At exit, Python ends a daemon thread that asks for the GIL by unwinding it, which no destructor or C function allows.
template <class Work>
auto OrSleepAtExit(const Work& work) {
  try {
    return work();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

class GilRelease {
 public:
  ~GilRelease() {
    OrSleepAtExit([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

using WithoutGil = nanobind::call_guard<GilRelease>;

// Drops a reference to a Python object. Another library may ask for that on any thread, or after Python has ended.
inline void ReleaseObject(void* object) {
  if (!nanobind::is_alive()) return;
  const PyGILState_STATE state = OrSleepAtExit(PyGILState_Ensure);
  Py_DECREF(static_cast<PyObject*>(object));
  PyGILState_Release(state);
}

}  // namespace frit::python
