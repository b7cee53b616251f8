#include <windows.h>

// After windows.h.
#include <fcntl.h>
#include <io.h>
#include <psapi.h>

#include <cstdio>
#include <iostream>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "tools/frit/system/system.h"

namespace frit::cli {
namespace {

std::string ToUtf8(const wchar_t* text) {
  std::string bytes(WideCharToMultiByte(CP_UTF8, 0, text, -1, nullptr, 0, nullptr, nullptr), '\0');
  WideCharToMultiByte(CP_UTF8, 0, text, -1, bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr);
  bytes.pop_back();
  return bytes;
}

// Shows UTF-8 on a console, whatever its code page.
class ConsoleBuffer : public std::streambuf {
 public:
  explicit ConsoleBuffer(HANDLE console) : console_(console) {}

 protected:
  int_type overflow(int_type byte) override {
    if (byte == traits_type::eof()) return 0;
    line_ += traits_type::to_char_type(byte);
    return byte == '\n' && sync() != 0 ? traits_type::eof() : byte;
  }

  int sync() override {
    std::wstring wide(line_.size(), L'\0');
    const auto size = static_cast<int>(line_.size());
    DWORD count = MultiByteToWideChar(CP_UTF8, 0, line_.data(), size, wide.data(), size);
    line_.clear();
    return count == 0 || WriteConsoleW(console_, wide.data(), count, &count, nullptr) ? 0 : -1;
  }

 private:
  HANDLE console_;
  std::string line_;
};

// A file or a pipe gets the same bytes as on other systems: UTF-8, with no carriage returns.
void Prepare(std::ostream& stream, FILE* file, DWORD standard_handle) {
  _setmode(_fileno(file), _O_BINARY);
  HANDLE handle = GetStdHandle(standard_handle);
  // The stream uses it until the process ends.
  if (DWORD mode = 0; GetConsoleMode(handle, &mode)) stream.rdbuf(new ConsoleBuffer(handle));
}

}  // namespace

bool ErrorsGoToTerminal() {
  HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(console, &mode) && SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

// Each user has a temporary folder of their own.
std::filesystem::path CreateScratchFolder() {
  while (true) {
    auto folder = std::filesystem::temp_directory_path() / ("frit-" + std::to_string(std::random_device()()));
    if (std::filesystem::create_directory(folder)) return folder;
  }
}

int64_t PeakBytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof(counters));
  return static_cast<int64_t>(counters.PeakWorkingSetSize);
}

}  // namespace frit::cli

// NOLINTNEXTLINE(readability-identifier-naming)
int wmain(int argc, wchar_t** argv) {
  using namespace frit::cli;
  std::vector<std::string> arguments;
  std::vector<char*> pointers;
  arguments.reserve(argc);
  for (const wchar_t* argument : std::span(argv, argc))
    pointers.push_back(arguments.emplace_back(ToUtf8(argument)).data());

  Prepare(std::cout, stdout, STD_OUTPUT_HANDLE);
  Prepare(std::cerr, stderr, STD_ERROR_HANDLE);
  return Main(argc, pointers.data());
}
