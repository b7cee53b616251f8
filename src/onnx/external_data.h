#pragma once

#include <string>

#include "src/base/input_file.h"

namespace frit {

// Opens the files that a model names, and keeps it from naming any other file of the user's.
class ExternalData {
 public:
  // Refuses every location.
  ExternalData() = default;
  // Locations are relative to `folder`. `model` is the model's own file, if it has one.
  ExternalData(InputFiles& files, std::string folder, const InputFile* model)
      : files_(&files), folder_(std::move(folder)), model_(model) {}

  StatusOr<std::shared_ptr<const InputFile>> Open(const std::string& location) const;

 private:
  InputFiles* files_ = nullptr;
  std::string folder_;
  const InputFile* model_ = nullptr;
};

}  // namespace frit
