#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "tools/frit/system/system.h"

namespace frit::cli {

bool ErrorsGoToTerminal() { return isatty(STDERR_FILENO) != 0; }

std::filesystem::path CreateScratchFolder() {
  std::string folder = std::filesystem::temp_directory_path() / "frit-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::system_error(errno, std::generic_category(), folder);
  return folder;
}

int64_t PeakBytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return int64_t{usage.ru_maxrss} * 1024;
}

}  // namespace frit::cli

int main(int argc, char** argv) { return frit::cli::Main(argc, argv); }
