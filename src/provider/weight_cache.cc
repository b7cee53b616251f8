#include "src/provider/weight_cache.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "src/base/atomic_file.h"
#include "src/base/digest.h"
#include "src/base/mapped_file.h"
#include "src/base/processors.h"
#include "src/base/system/system.h"

namespace frit {
namespace {

std::string KeyFileName(std::string_view key) {
  static const std::string setting = DigestOf(StrCat(os::BuildFingerprint(), ProcessorFingerprint()));
  return DigestOf(StrCat(setting, key)) + ".key";
}

// The checksum covers the name too, so that the file is good for no other key.
std::string KeyFileText(std::string_view name, std::string_view record) {
  return StrCat(record, ";", DigestOf(StrCat(name, record)), "\n");
}

}  // namespace

std::optional<WeightCache::Entry> WeightCache::Find(std::string_view key) const {
  const std::string name = KeyFileName(key);
  const std::string text = Read(name);
  const std::string record = text.substr(0, text.find(';'));
  if (text != KeyFileText(name, record)) return std::nullopt;

  const std::vector<std::string_view> words = absl::StrSplit(record, ' ', absl::SkipEmpty());
  Shape numbers(std::max<size_t>(words.size(), 2) - 1);
  for (size_t i = 1; i < words.size(); ++i) {
    if (!absl::SimpleAtoi(words[i], &numbers[i - 1])) return std::nullopt;
  }
  const StatusOr<DataType> dtype = DataTypeFromCode(numbers[0]);
  if (!dtype.ok() || *dtype == kString) return std::nullopt;
  return Map(*dtype, Shape(numbers.begin() + 1, numbers.end()), words[0]);
}

std::optional<WeightCache::Entry> WeightCache::Add(const Tensor& tensor) const {
  const std::string_view bytes(tensor.data<char>(), tensor.bytes());
  const std::string digest = DigestOf(bytes, pool_);
  if (std::optional<Entry> entry = Map(tensor.dtype(), tensor.shape(), digest)) return entry;
  return Write(digest + ".weight", bytes) ? Map(tensor.dtype(), tensor.shape(), digest) : std::nullopt;
}

void WeightCache::Link(std::string_view key, const std::string& record) const {
  const std::string name = KeyFileName(key);
  Write(name, KeyFileText(name, record));
}

std::optional<WeightCache::Entry> WeightCache::Map(DataType dtype, const Shape& shape, std::string_view digest) const {
  StatusOr<MappedFile> file = MappedFile::Open(StrCat(folder_, "/", digest, ".weight"));
  if (!file.ok() || file->size != CheckedByteSize(shape, ElementSize(dtype)).value_or(0) || !HasDigest(*file, digest))
    return std::nullopt;
  return Entry{Tensor::Share(dtype, shape, std::move(file->pages)), std::move(file->inode),
               StrCat(digest, " ", static_cast<int>(dtype), " ", absl::StrJoin(shape, " "))};
}

// Hashing is bound by memory, and would be most of a warm start.
bool WeightCache::HasDigest(const MappedFile& file, std::string_view digest) const {
  static const std::string boot = os::BootFingerprint();
  const bool has_version = !boot.empty() && !file.version.empty();
  const std::string name = StrCat(digest, ".checked"), text = StrCat(digest, " ", boot, " ", file.version, "\n");
  if (has_version && Read(name) == text) return true;
  if (!file.Populate() || DigestOf(file.bytes(), pool_) != digest) return false;
  if (has_version) Write(name, text);
  return true;
}

std::string WeightCache::Read(std::string_view name) const {
  return MappedFile::ReadStart(StrCat(folder_, "/", name)).value_or("");
}

bool WeightCache::Write(std::string_view name, std::string_view bytes) const {
  return WriteCacheFile(StrCat(folder_, "/", name), bytes).ok();
}

}  // namespace frit
