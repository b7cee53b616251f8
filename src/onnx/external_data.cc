#include "src/onnx/external_data.h"

#include <algorithm>

namespace frit {
namespace {

namespace fs = std::filesystem;

bool IsUnder(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

StatusOr<std::shared_ptr<const InputFile>> ExternalData::Open(const std::string& location) const {
  FRIT_REQUIRE(!folder_.empty(), "its data is in the file '", location,
               "'; load the model by its path, or name its folder");
  const fs::path relative = fs::path(location).lexically_normal();
  FRIT_REQUIRE(!relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
                   location.find('\0') == std::string::npos,
               "the external data location '", location, "' must be a path inside the model's folder");
  return files_->Open(folder_ / relative, [&](const fs::path& resolved) {
    std::error_code error;
    // In Hugging Face's cache, the model and its data are both links into one other folder.
    const bool is_inside = IsUnder(resolved, fs::canonical(folder_, error)) ||
                           (model_ != nullptr && IsUnder(resolved, model_->resolved_path().parent_path()));
    // A link that only the system can follow, as those under /proc, resolves to nothing that could be checked.
    FRIT_REQUIRE(is_inside && fs::canonical(resolved, error) == resolved, "the external data '", location,
                 "' must lie inside the model's folder, but a symbolic link leads out of it; if you trust the model, "
                 "copy the data into its folder");
    return OkStatus();
  });
}

}  // namespace frit
