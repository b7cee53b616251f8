#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "src/base/memory.h"

namespace frit {

// A file mapped for reading.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  static StatusOr<std::shared_ptr<MappedFile>> Open(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }

  // Keeps the file mapped. Dropping the lease gives back the pages of `part`, so that a model and its packed
  // weights are never both resident.
  Buffer Lease(std::string_view part);

 private:
  MappedFile() = default;

  std::string_view bytes_;
};

}  // namespace frit
