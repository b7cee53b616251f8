#include "src/onnx/external_data.h"

#include <algorithm>

#include "src/base/paths.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

bool IsUnder(const fs::path& path, const fs::path& folder) {
  const auto rest = std::ranges::mismatch(folder, path).in1;
  return !folder.empty() && (rest == folder.end() || rest->empty());  // The root of a drive ends in a separator.
}

}  // namespace

StatusOr<std::shared_ptr<const InputFile>> ExternalData::Open(const std::string& location) const {
  FRIT_REQUIRE(!folder_.empty(), "its data is in the file '", location,
               "'; load the model by its path, or name its folder");
  const std::string relative = PathInsideFolder(location);
  FRIT_REQUIRE(!relative.empty(), "the external data location '", location,
               "' must be a path inside the model's folder");
  return files_->Open((fs::path(folder_) / relative).string(), [&](const fs::path& resolved) {
    // In Hugging Face's cache, the model and its data are both links into one other folder.
    const bool is_inside = IsUnder(resolved, os::Resolve(folder_)) ||
                           (model_ != nullptr && IsUnder(resolved, model_->resolved_path().parent_path()));
    // A link that only the system can follow, as those under /proc, resolves to nothing that could be checked.
    FRIT_REQUIRE(is_inside && os::Resolve(resolved) == resolved, "the external data '", location,
                 "' must lie inside the model's folder, but a symbolic link leads out of it; if you trust the model, "
                 "copy the data into its folder");
    return OkStatus();
  });
}

}  // namespace frit
