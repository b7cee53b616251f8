#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "frit/frit.h"
#include "providers/cpu/provider.h"
#include "src/api/session_profile.h"
#include "src/onnx/import.h"
#include "src/runtime/session.h"

// What the C interface's opaque handles hold.

struct frit_status {
  frit_code code;
  std::string message;
};

struct frit_value {
  // What may be done to the elements while something else holds them too, from the least to the most. A handle that
  // alone holds them may always write.
  enum Access : uint8_t {
    kReadOnly,  // They may be a weight, another output, or pages that fault on a write.
    kLent,      // They came as a pointer to const. Frit writes when told to, but promises nothing to other libraries.
    kWritable,
  };

  // A tensor that nothing else holds yet stays writable, whoever holds it later.
  static frit_value Sharing(frit::Datum datum, Access access) {
    const bool is_alone = datum.kind() == frit::Kind::kTensor && !datum.tensor().shared();
    return {std::move(datum), is_alone ? kWritable : access};
  }

  frit::Datum datum;
  Access access = kReadOnly;  // The parts of a sequence or a map inherit it.
};

struct frit_options {
  frit_options();

  frit::ImportOptions ForImport() const;
  // Null unless a provider claims regions.
  const frit::Provider* FirstPlugin() const;
  // `folder` may be null.
  frit::StatusOr<frit::ModelSource> SourceOf(const void* bytes, size_t size, const char* folder) const;
  // With the CPU as the last provider, and a new account.
  frit::SessionOptions ForSession() const;

  std::shared_ptr<const frit::OpRegistry> ops;
  frit::KernelTable custom_kernels;
  frit::ImportOptions import;  // Without the operators.
  std::optional<std::string> profile_prefix;
  frit::MemoryAccount::Limits memory_limits = {};
  frit::ModelSource::Lifetime model_bytes = frit::ModelSource::Lifetime::kCall;
  bool tf32 = false;
  frit::SessionOptions session;
  std::optional<uint64_t> seed;
  size_t kv_cache_limit = 0;
};

struct frit_run_options {
  int (*should_stop)(void*) = nullptr;
  void* user = nullptr;
  std::optional<double> timeout;
  std::map<std::string, frit::Destination> destinations;
  std::vector<std::string> requested;
  frit::RunOptions run;  // Without those.
};

struct frit_port {
  frit_port(frit::Port described, const frit::Declaration& declared);

  frit::Port port;
  std::string type;
  std::vector<std::string> dim_names;
  const frit::Declaration* declaration;
  std::vector<frit_port> contents;
};

struct frit_session {
  std::shared_ptr<const frit::OpRegistry> ops;  // Outlives the graph.
  std::unique_ptr<frit::Session> session;
  std::vector<frit_port> inputs;
  std::vector<frit_port> outputs;
  std::unique_ptr<frit::api::SessionProfile> profile;  // After the session, whose nodes it names.
};

namespace frit::api {

// The body of every C function that can fail: no exception leaves it.
frit_status* Guard(absl::FunctionRef<Status()> body) noexcept;

// Fails unless all of a call's required pointers are set.
Status RequirePointers(std::initializer_list<const void*> pointers);

// The body of a function that sets one of these options.
inline frit_status* Change(const void* options, absl::FunctionRef<Status()> change) noexcept {
  return Guard([&] { return options != nullptr ? change() : RequirePointers({options}); });
}

// A tensor of numbers that has no elements yet.
StatusOr<Tensor> DescribeTensor(frit_dtype dtype, const int64_t* shape, size_t rank);
// Whether kernels can read such elements at this address.
bool IsAligned(DataType dtype, const void* data);
// frit_value_wrap, for a tensor of the type and shape of `form`.
Status WrapTensor(std::string_view device, const Tensor& form, const void* data, bool read_only, void* owner,
                  void (*release)(void*), frit_value** value);

Status RequireKind(const frit_value* value, Kind kind);
Status RequireHost(const frit_value* value);
Status RequireWritable(const frit_value* value);

// Hands the caller a copy, for frit_text_free.
Status ReturnText(std::string_view text, char** result);

const frit_options& OrDefaults(const frit_options* options);

StatusOr<std::vector<Feed>> MakeFeeds(const char* const* names, const frit_value* const* inputs, size_t count);

}  // namespace frit::api
