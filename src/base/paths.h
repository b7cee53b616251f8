#pragma once

#include <filesystem>
#include <string>

#include "src/base/status.h"

namespace frit {

bool IsFile(const std::filesystem::path& path);
bool IsFolder(const std::filesystem::path& path);
bool AreSameFile(const std::filesystem::path& a, const std::filesystem::path& b);

// A path from a model's files, in its normal form. Empty unless it is spelled as one inside the model's folder.
std::string PathInsideFolder(const std::string& path);

// It may be a pipe.
StatusOr<std::string> ReadWholeFile(const std::string& path);

}  // namespace frit
