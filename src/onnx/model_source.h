#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "src/onnx/import.h"

namespace frit {

// A model's file or bytes, with the options to import it. Every import gives the same model.
class ModelSource {
 public:
  enum class Lifetime : uint8_t { kCall, kSession };

  static ModelSource OfFile(std::string path, ImportOptions options);
  // `lifetime` is how long the caller keeps `bytes`.
  static ModelSource OfBytes(std::string_view bytes, Lifetime lifetime, std::string folder, ImportOptions options);

  // Gives `use` the model, which borrows from this source. With one name for two sizes, shapes may be provably wrong
  // that are right in every run. So if the model is invalid, to the importer or to `use`, both try again with distinct
  // dimensions, as `loosening` then says.
  Status Import(Loosening& loosening, absl::FunctionRef<Status(Model)> use) const;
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
