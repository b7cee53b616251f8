#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "src/onnx/import.h"

namespace frit {

// A model's file or bytes, with the options to import it. Every import gives the same model.
class ModelSource {
 public:
  enum class Lifetime : uint8_t { kCall, kSession };

  static ModelSource OfFile(std::string path, ImportOptions options);
  // `lifetime` is how long the caller keeps `bytes`.
  static ModelSource OfBytes(std::string_view bytes, Lifetime lifetime, std::string folder, ImportOptions options);

  // The model borrows from this source.
  StatusOr<Model> Import(Loosening loosening) const;
  Status CheckUnchanged() const;
  // Prepares for imports after the call that made the source has returned.
  Status Retain();

 private:
  explicit ModelSource(ImportOptions options);

  ImportOptions options_;
  std::optional<std::string> path_;
  std::string folder_;
  std::string_view bytes_;
  Lifetime lifetime_ = Lifetime::kSession;
  Buffer copy_;
};

}  // namespace frit
