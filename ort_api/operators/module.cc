// libfrit_ort.so, through which frit_options_add_operator_library lends ONNX Runtime's function table to a library.

#include "ort_api/operators/kernel.h"
#include "ort_api/session_options.h"

using namespace frit::ort;

extern "C" frit_status* frit_register_operator_library(frit_options* handle, const char* path) {
  return frit::detail::Catch([&] {
    ForFrit([&] {
      OrtSessionOptions registered;
      RegisterLibrary(registered, path);
      frit::Options options = frit::Options::Borrow(handle);
      AddCustomOperators(registered, options);
    });
  });
}
