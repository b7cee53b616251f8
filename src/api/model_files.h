#pragma once

#include <string>

#include "src/generate/files.h"

namespace frit::api {

// `path` is a model's folder, a folder of its variants, or its decoder's file. docs/models.md has the layouts.
// python/frit/_variants.py chooses by the same rules, among files that are not downloaded yet.
StatusOr<generate::Files> FindModelFiles(const std::string& path);

}  // namespace frit::api
