#include "src/onnx/model_source.h"

#include "src/base/input_file.h"
#include "src/base/pages.h"

namespace frit {

ModelSource::ModelSource(ImportOptions options) : options_(std::move(options)) {
  if (options_.files == nullptr) options_.files = std::make_shared<InputFiles>();
}

ModelSource ModelSource::OfFile(std::string path, ImportOptions options) {
  ModelSource source(std::move(options));
  source.path_ = std::move(path);
  return source;
}

ModelSource ModelSource::OfBytes(std::string_view bytes, Lifetime lifetime, std::string folder, ImportOptions options) {
  ModelSource source(std::move(options));
  source.bytes_ = bytes;
  source.lifetime_ = lifetime;
  source.folder_ = std::move(folder);
  return source;
}

Status ModelSource::Import(Loosening& loosening, absl::FunctionRef<Status(Model)> use) const {
  ImportOptions options = options_;
  options.loosening = loosening;
  StatusOr<Model> model = path_ ? ImportFile(*path_, options) : ImportBytes(bytes_, folder_, options);
  Status status = model.ok() ? use(*std::move(model)) : model.status();
  FRIT_TRY(options_.files->CheckUnchanged());  // First, as it explains any other failure.
  if (!absl::IsInvalidArgument(status) || std::exchange(loosening.distinct_dims, true)) return status;
  return Import(loosening, use);
}

Status ModelSource::Retain() {
  if (lifetime_ == Lifetime::kCall) {
    FRIT_ASSIGN(copy_, AllocatePages(bytes_.size()));
    bytes_.copy(static_cast<char*>(copy_.get()), bytes_.size());
    bytes_ = {static_cast<const char*>(copy_.get()), bytes_.size()};
    lifetime_ = Lifetime::kSession;
  }
  // A process may hold thousands of small models, and far fewer open files.
  constexpr size_t kSmall = 4 << 20;
  return options_.files->CopyIfSmall(kSmall);
}

}  // namespace frit
