#pragma once

#include <string>
#include <string_view>

#include "src/base/memory.h"

namespace frit {

// A file's own pages, read-only, which all processes that map it share. Touching a mapping that was cut short raises
// SIGBUS, so this is for files that are only ever replaced by a rename. It is charged to no account.
struct MappedFile {
  // Refuses a file that anyone could have written but this user and root.
  static StatusOr<MappedFile> Open(const std::string& path);
  // On the same terms, a copy of the first 4 kB, which costs less than mapping them.
  static StatusOr<std::string> ReadStart(const std::string& path);

  // Brings in every page. A sector that cannot be read is an error here, and a signal when it is touched.
  bool Populate() const;
  std::string_view bytes() const { return {static_cast<const char*>(pages.get()), size}; }

  Buffer pages;
  size_t size;
  std::string inode;    // No other file has it while the pages are held.
  std::string version;  // As VersionOf.
};

}  // namespace frit
