#pragma once

#include <string>

// What a file that only Frit reads back may depend on. Each is opaque, and the same in every process that it fits.
namespace frit {

// The linker's hash of libfrit.
std::string BuildFingerprint();
// The processor's model, and the instructions that the system lets programs use.
std::string ProcessorFingerprint();
// Changes when the machine starts. Empty if the system does not say.
std::string BootFingerprint();

}  // namespace frit
