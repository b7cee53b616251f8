#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>

#include "src/onnx/model_source.h"
#include "src/runtime/session.h"

namespace frit {

// A model compiled again, for inputs that break its session's Assumptions. That way a model whose declarations are
// true gives up no fusion, and one whose declarations are false still gets the right result. Likewise it is compiled in
// float32 for the runs that overflow float16.
class Variants {
 public:
  // `loosening` is that of `session`, which must outlive this.
  Variants(const Session& session, ModelSource source, Loosening loosening)
      : session_(session), source_(std::move(source)), loosening_(std::move(loosening)) {}

  // Compiles it at the first request. It lives as long as this.
  StatusOr<const Session*> Find(Loosening loosening, DataType precision);
  Status Synchronize();

  // An asynchronous run's overflow is reported by a later run, whose rerun would then hide it.
  void NoteAsynchronousRun() { has_run_asynchronously_ = true; }
  bool has_run_asynchronously() const { return has_run_asynchronously_; }

 private:
  struct Variant {
    Loosening loosening;
    DataType precision;
    std::unique_ptr<Session> session;
  };

  const Session& session_;
  const ModelSource source_;
  const Loosening loosening_;
  std::mutex mutex_;
  std::list<Variant> variants_;
  std::atomic<bool> has_run_asynchronously_ = false;
};

}  // namespace frit
