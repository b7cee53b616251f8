#pragma once

#include <filesystem>

namespace frit::test {

// The folder of "zoo", "traps" or "node". It is found from the program's own place, so that a build can be moved.
inline std::filesystem::path Cases(const char* suite) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "cases" / suite;
}

}  // namespace frit::test
