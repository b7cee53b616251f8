#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "src/onnx/model_source.h"
#include "src/runtime/session.h"

namespace frit {

// A model compiled again, for inputs that break its session's Assumptions. That way a model whose declarations are
// true gives up no fusion, and one whose declarations are false still gets the right result.
class Variants {
 public:
  // `loosening` is that of `session`, which must outlive this.
  Variants(const Session& session, ModelSource source, Loosening loosening)
      : session_(session), source_(std::move(source)), loosening_(std::move(loosening)) {}

  // Compiles it at the first request. It lives as long as this.
  StatusOr<const Session*> Find(Loosening loosening);
  Status Synchronize();

 private:
  const Session& session_;
  const ModelSource source_;
  const Loosening loosening_;
  std::mutex mutex_;
  std::list<std::pair<Loosening, std::unique_ptr<Session>>> variants_;
};

}  // namespace frit
