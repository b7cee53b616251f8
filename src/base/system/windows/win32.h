#pragma once

#include <windows.h>

#include <string>

#include "src/base/system/system.h"

// What the files in this folder share.
namespace frit::os {

// Copies the thread's last error to errno, and returns false.
bool Fail();

// The form of a path that may be of any length. Empty if it is no path.
std::wstring LongPath(const std::filesystem::path& path);

// Since 1970.
std::chrono::nanoseconds DateOf(LARGE_INTEGER time);

// Calls a function that fills a buffer with text, or says how large that must be. Empty if it fails.
template <class Function>
std::wstring ReceiveText(const Function& function) {
  std::wstring text(MAX_PATH, L'\0');
  while (true) {
    const size_t room = text.size();
    text.resize(function(text.data(), static_cast<DWORD>(room)));
    if (text.empty()) Fail();
    if (text.size() < room) return text;
    text.resize(2 * text.size());
  }
}

// Who owns a file, and who may do what with it.
class Rights {
 public:
  // For a new file or folder. The usual rights are those that it inherits.
  explicit Rights(Access access);
  // Those of an open file, or none if they cannot be read.
  explicit Rights(HANDLE file);

  explicit operator bool() const { return !descriptor_.empty(); }

  SECURITY_ATTRIBUTES ForCreation() const { return {sizeof(SECURITY_ATTRIBUTES), descriptor(), FALSE}; }
  bool GiveTo(HANDLE file) const;
  // As FileInfo has it.
  bool IsTrusted() const;
  uint64_t Hash() const { return std::hash<std::string>()(descriptor_); }

 private:
  void* descriptor() const { return *this ? const_cast<char*>(descriptor_.data()) : nullptr; }

  std::string descriptor_;
};

}  // namespace frit::os
