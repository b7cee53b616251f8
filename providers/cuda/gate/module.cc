// libfrit_cuda.so. It loads the provider itself only where there is a driver, because NVIDIA's libraries take much time
// and memory just to load, and programs ask for the available providers on every machine.

#include "src/provider/module.h"

#include <dlfcn.h>

void frit_create_provider(int ordinal, frit::StatusOr<std::shared_ptr<const frit::Provider>>* provider) {
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    *provider = frit::Unsupported("no NVIDIA driver is installed (", dlerror(), ")");
    return;
  }
  *provider = frit::OpenProviderModule("cuda_device", ordinal);
}
