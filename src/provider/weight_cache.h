#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "src/base/tensor.h"

namespace frit {

struct MappedFile;

// A folder of packed weights that processes share. It holds three kinds of file:
//
//   DIGEST.weight   A tensor's bytes and nothing else, so that huge pages can map them. DIGEST is theirs.
//   DIGEST.checked  Says which version of that file was last found to have its digest, and in which boot.
//   DIGEST.key      One line that gives the type, shape and digest of the tensor that goes with a key, and a checksum.
//                   DIGEST is that of the key, the build and the processor.
//
// So each file proves itself, after a crash too. That is why writers need no lock and no fsync, and why a copy of a
// model adds only keys. A file that is missing or damaged is a miss, and one that cannot be written is left out.
class WeightCache {
 public:
  struct Entry {
    Tensor tensor;       // Mapped, and charged to no account.
    std::string inode;   // Equal for entries that map the same file.
    std::string record;  // For Link.
  };

  WeightCache(std::string folder, ThreadPool& pool) : folder_(std::move(folder)), pool_(pool) {}

  std::optional<Entry> Find(std::string_view key) const;
  // Writes the tensor, unless it is there already. No key leads to it yet.
  std::optional<Entry> Add(const Tensor& tensor) const;
  void Link(std::string_view key, const std::string& record) const;

 private:
  std::optional<Entry> Map(DataType dtype, const Shape& shape, std::string_view digest) const;
  bool HasDigest(const MappedFile& file, std::string_view digest) const;
  // Of a file that is one line. Empty if that fails.
  std::string Read(std::string_view name) const;
  bool Write(std::string_view name, std::string_view bytes) const;

  std::string folder_;
  ThreadPool& pool_;
};

}  // namespace frit
