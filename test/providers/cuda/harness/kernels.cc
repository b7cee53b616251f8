#include "providers/cuda/kernels/flash_instances.h"
#include "providers/cuda/kernels/instances.h"
#include "providers/cuda/kernels/quantized_instances.h"
#include "providers/cuda/kernels/recurrent_instances.h"
#include "test/providers/cuda/harness/emulator.h"

namespace frit::cuda {

template <class Kernel>
const void* EntryOf() {
  static const test::HostKernel entry = {
      {[](const void* args) { Kernel::Run(*static_cast<const Kernel::Args*>(args)); }},
      Kernel::kThreads,
      sizeof(typename Kernel::Args)};
  return &entry;
}

}  // namespace frit::cuda
