#pragma once

#include <cstdint>
#include <filesystem>

// What the command asks of the operating system, which one file beside this answers.
namespace frit::cli {

// That file has the entry point, which calls this with the arguments in UTF-8.
int Main(int argc, char** argv);

// Whether standard error goes to a terminal that understands ANSI's escapes.
bool ErrorsGoToTerminal();

// A new one, of this user's alone.
std::filesystem::path CreateScratchFolder();

// The most memory that the process has had resident.
int64_t PeakBytes();

}  // namespace frit::cli
