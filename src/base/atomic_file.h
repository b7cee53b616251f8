#pragma once

#include <string>
#include <string_view>

#include "src/base/system/system.h"

namespace frit {

// A file that appears whole or not at all. It is written beside its path, and takes its place on Commit(). No one
// may read it who could not read the file that it replaces.
class AtomicFile {
 public:
  // If it replaces none, it takes the permissions of `sibling`, should that exist.
  explicit AtomicFile(std::string path, std::string sibling = "")
      : path_(std::move(path)), sibling_(std::move(sibling)) {}
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  Status Append(std::string_view bytes);
  size_t size() const { return size_; }
  Status Commit();

 private:
  friend Status WriteCacheFile(std::string path, std::string_view bytes);

  Status Open();
  Status Create(os::Access access);
  Status TakePlace();
  Status Failure() const;

  std::string path_;
  std::string sibling_;
  std::string draft_path_;
  os::File draft_;
  size_t size_ = 0;
};

Status WriteFile(std::string path, std::string_view bytes);
// A file that no one may change and only its owner read, in a folder that is made if need be. This does not wait for
// the disk, so after a crash the file may hold other bytes.
Status WriteCacheFile(std::string path, std::string_view bytes);

}  // namespace frit
