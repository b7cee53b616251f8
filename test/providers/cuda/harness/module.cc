// libfrit_emulated.so: the CUDA provider on the emulator, for tests of the programs that load providers as modules.

#include "src/provider/module.h"

#include "providers/cuda/provider.h"
#include "test/providers/cuda/harness/emulated_device.h"

#include <cstdlib>

void frit_create_provider(int /*ordinal*/, frit::StatusOr<std::shared_ptr<const frit::Provider>>* provider) {
  auto device = std::make_shared<frit::test::EmulatedDevice>();
  device->has_epilogues = device->can_record = std::getenv("FRIT_EMULATOR_REFUSES") == nullptr;
  *provider = frit::cuda::CreateProvider(std::move(device));
}
