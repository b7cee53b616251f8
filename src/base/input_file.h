#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "src/base/system/system.h"

namespace frit {

class ThreadPool;

// Names a file as it is now, in any process: no write leaves that as it was. Empty if its dates cannot promise so.
std::string VersionOf(const os::FileInfo& file);

// A file that is read in pieces, from any thread, while others may overwrite it. It is not mapped, since touching a
// mapping that was cut short raises SIGBUS. Reads do not fail: nothing read is to be trusted before CheckUnchanged.
class InputFile {
 public:
  InputFile(const InputFile&) = delete;

  size_t size() const { return opened_.size; }
  // Absolute, and free of symbolic links.
  const std::filesystem::path& resolved_path() const { return resolved_path_; }

  // As VersionOf, when it was opened.
  const std::string& version() const { return version_; }

  // The range must lie inside size(). What cannot be read becomes zeros.
  void Read(size_t offset, size_t bytes, void* target) const;
  void Read(size_t offset, size_t bytes, void* target, ThreadPool& pool) const;

  // Fails if a read has, or if the file was written to since it was opened. Renaming or deleting it does no harm.
  Status CheckUnchanged() const;

 private:
  friend class InputFiles;

  InputFile(std::string path, std::filesystem::path resolved_path)
      : path_(std::move(path)), resolved_path_(std::move(resolved_path)) {}

  Status Open();
  bool HasChanged() const;

  std::string path_;
  std::filesystem::path resolved_path_;
  os::FileInfo opened_{};
  std::string version_;
  os::File file_;  // If it is closed, each read opens it anew.
  std::optional<std::string> copy_;
  mutable std::atomic<int> read_error_ = 0;
};

// The files of one model. Each stays the file that its path named when it was first opened.
class InputFiles {
 public:
  // `admit` may refuse the file by its resolved path, before it is opened.
  StatusOr<std::shared_ptr<const InputFile>> Open(const std::string& path,
                                                  absl::FunctionRef<Status(const std::filesystem::path&)> admit);
  std::vector<std::string> paths() const;
  Status CheckUnchanged() const;
  // If the files have at most `bytes` between them, copies them into memory and lets go of them.
  Status CopyIfSmall(size_t bytes);

 private:
  std::map<std::string, std::shared_ptr<InputFile>> files_;
};

}  // namespace frit
