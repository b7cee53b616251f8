#include "src/base/fingerprints.h"

#include <link.h>
#include <sys/auxv.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <fstream>

#include "src/base/shape.h"

namespace frit {
namespace {

// Stops at the library that holds this code, and copies its description to `found`.
int FindOwnLibrary(dl_phdr_info* library, size_t /*size*/, void* found) {
  const uintptr_t code = reinterpret_cast<uintptr_t>(&FindOwnLibrary) - library->dlpi_addr;
  *static_cast<dl_phdr_info*>(found) = *library;
  return std::any_of(library->dlpi_phdr, library->dlpi_phdr + library->dlpi_phnum, [&](const auto& segment) {
    return segment.p_type == PT_LOAD && code - segment.p_vaddr < segment.p_memsz;
  });
}

}  // namespace

// The build's id is one of the library's notes.
std::string BuildFingerprint() {
  dl_phdr_info library{};
  dl_iterate_phdr(FindOwnLibrary, &library);
  std::string notes;
  for (const auto& segment : absl::MakeSpan(library.dlpi_phdr, library.dlpi_phnum)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* start = reinterpret_cast<const char*>(library.dlpi_addr + segment.p_vaddr);
    if (segment.p_type == PT_NOTE) notes.append(start, segment.p_memsz);
  }
  return notes;
}

std::string ProcessorFingerprint() {
  std::string text = StrCat(getauxval(AT_HWCAP), " ", getauxval(AT_HWCAP2));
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

std::string BootFingerprint() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

}  // namespace frit
