#include "src/base/processors.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <cmath>

#include "src/base/system/system.h"

namespace frit {

int UsableProcessors(const std::vector<int>& processors) {
  const auto allowed = static_cast<double>(processors.size());
  // Rounded down: a throttled thread stalls all the others at the end of each loop.
  return std::max(1, static_cast<int>(std::min(allowed, std::floor(os::ProcessorQuota().value_or(allowed)))));
}

int DefaultThreads() {
  const os::ProcessorSet processors = os::AllowedProcessors();
  return std::min(os::CountCores(processors), UsableProcessors(processors));
}

std::string ProcessorFingerprint() {
  std::string text = os::ExtensionsFingerprint();
#ifdef __x86_64__
  // The maker, the model, its extensions, and the size of the registers that the system saves.
  for (const auto& [leaf, subleaf] : {std::pair{0, 0}, {1, 0}, {7, 0}, {7, 1}, {13, 0}}) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d);
    const bool names_the_core = leaf == 1;
    absl::StrAppend(&text, " ", a, " ", names_the_core ? 0 : b, " ", c, " ", d);
  }
#endif
  return text;
}

}  // namespace frit
