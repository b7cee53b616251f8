#include <algorithm>
#include <filesystem>

#include "absl/strings/str_join.h"
#include "contrib_ops/contrib_ops.h"
#include "providers/cpu/kernels/generators.h"
#include "src/api/handles.h"
#include "src/base/system/system.h"
#include "src/generate/search_kernel.h"

using namespace frit;
using namespace frit::api;

namespace {

// Far above any machine; it keeps a mistaken count from exhausting the process's threads.
constexpr int kMaxThreads = 1024;

const std::vector<std::string>& PassNameTexts() {
  static const std::vector<std::string> texts = [] {
    std::vector<std::string_view> names = PassNames();
    names.insert(names.end(), RewriteOptions::kNames.begin(), RewriteOptions::kNames.end());
    return std::vector<std::string>(names.begin(), names.end());
  }();
  return texts;
}

}  // namespace

// The built-in registry is static, so the pointer owns nothing.
frit_options::frit_options() : ops(std::shared_ptr<void>(), &contrib::AllOps()) {}

ImportOptions frit_options::ForImport() const {
  ImportOptions result = import;
  result.ops = ops.get();
  result.transcribes = FirstPlugin() != nullptr;
  return result;
}

const Provider* frit_options::FirstPlugin() const {
  const auto claims = [](const auto& provider) { return provider->capabilities().claims_regions; };
  const auto found = std::ranges::find_if(session.providers, claims);
  return found != session.providers.end() ? found->get() : nullptr;
}

StatusOr<ModelSource> frit_options::SourceOf(const void* bytes, size_t size, const char* folder) const {
  if (size > 0) FRIT_TRY(RequirePointers({bytes}));
  return ModelSource::OfBytes({static_cast<const char*>(bytes), size}, model_bytes, folder ? folder : "", ForImport());
}

SessionOptions frit_options::ForSession() const {
  SessionOptions result = session;
  result.account = std::make_shared<MemoryAccount>(memory_limits);
  if (tf32) {
    result.rewrites.allows_tf32 = [passes = session.passes](const Node& node) { return MayRoundFactors(node, passes); };
  }
  if (!result.providers.empty() && result.providers.back()->capabilities().is_host) result.providers.pop_back();
  KernelTable kernels = custom_kernels;
  if (seed) cpu::AddRandomKernels(kernels, *seed);
  result.providers.push_back(cpu::CreateProvider(kernels));
  generate::AddSearchKernel(kernels, result.providers, {result.rewrites.disabled});
  result.providers.back() = cpu::CreateProvider(std::move(kernels));
  return result;
}

const frit_options& api::OrDefaults(const frit_options* options) {
  static const frit_options defaults;
  return options ? *options : defaults;
}

frit_status* frit_options_create(frit_options** options) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({options}));
    *options = new frit_options;
    return OkStatus();
  });
}

void frit_options_free(frit_options* options) { delete options; }

frit_status* frit_options_set_strict(frit_options* options, int strict) {
  return Change(options, [&] {
    options->session.strict = strict != 0;
    return OkStatus();
  });
}

frit_status* frit_options_set_memory_limit(frit_options* options, size_t host_bytes, size_t device_bytes) {
  return Change(options, [&] {
    options->memory_limits = {host_bytes, device_bytes};
    return OkStatus();
  });
}

frit_status* frit_options_set_kv_cache_limit(frit_options* options, size_t bytes) {
  return Change(options, [&] {
    options->kv_cache_limit = bytes;
    return OkStatus();
  });
}

frit_status* frit_options_set_skip_padding(frit_options* options, int enabled) {
  return Change(options, [&] {
    options->session.rewrites.zero_padding = enabled != 0;
    return OkStatus();
  });
}

frit_status* frit_options_set_max_autotune(frit_options* options, int enabled) {
  return Change(options, [&] {
    options->session.rewrites.max_autotune = enabled != 0;
    return OkStatus();
  });
}

frit_status* frit_options_set_flush_denormals(frit_options* options, int enabled) {
  return Change(options, [&] {
    options->session.flush_denormals = enabled != 0;
    return OkStatus();
  });
}

frit_status* frit_options_set_weight_cache(frit_options* options, const char* folder) {
  return Change(options, [&] {
    // A variant is compiled later, when the process may be in another folder.
    options->session.weight_cache = os::Absolute(folder != nullptr ? folder : "").string();
    return OkStatus();
  });
}

frit_status* frit_options_set_borrow_model_bytes(frit_options* options, int enabled) {
  return Change(options, [&] {
    options->model_bytes = enabled != 0 ? ModelSource::Lifetime::kSession : ModelSource::Lifetime::kCall;
    return OkStatus();
  });
}

frit_status* frit_options_set_threads(frit_options* options, int threads) {
  return Change(options, [&] {
    FRIT_REQUIRE(threads >= 0 && threads <= kMaxThreads, "the thread count is ", threads, "; expected 0 to ",
                 kMaxThreads);
    options->session.threads = threads;
    return OkStatus();
  });
}

frit_status* frit_options_set_seed(frit_options* options, uint64_t seed) {
  return Change(options, [&] {
    options->seed = seed;
    return OkStatus();
  });
}

frit_status* frit_options_set_precision(frit_options* options, frit_dtype precision) {
  return Change(options, [&] {
    FRIT_ASSIGN(const DataType type, DataTypeFromCode(precision));
    FRIT_REQUIRE((kFloat32 | kHalfTypes).contains(type), "the precision is ", type,
                 "; expected float32, float16 or bfloat16");
    options->session.passes.precision = type;
    return OkStatus();
  });
}

frit_status* frit_options_set_tf32(frit_options* options, int enabled) {
  return Change(options, [&] {
    options->tf32 = enabled != 0;
    return OkStatus();
  });
}

frit_status* frit_options_keep_float32(frit_options* options, const char* name) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({name}));
    FRIT_REQUIRE(*name != '\0', "the name to keep in float32 is empty");
    options->session.passes.keep_float32.emplace(name);
    return OkStatus();
  });
}

frit_status* frit_options_set_dim(frit_options* options, const char* name, int64_t extent) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({name}));
    FRIT_REQUIRE(extent >= 0, "the dimension '", name, "' cannot be ", extent);
    options->import.dims[name] = extent;
    return OkStatus();
  });
}

frit_status* frit_options_override_dims(frit_options* options, const char* key, int is_denotation, int64_t extent) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({key}));
    FRIT_REQUIRE(*key != '\0', "the name or denotation of the dimension is empty");
    FRIT_REQUIRE(extent >= 0, "the dimension '", key, "' cannot be ", extent);
    (is_denotation != 0 ? options->import.denoted_overrides : options->import.named_overrides)[key] = extent;
    return OkStatus();
  });
}

frit_status* frit_options_set_initializer(frit_options* options, const char* name, const frit_value* value,
                                          int required) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({name}));
    FRIT_TRY(RequireKind(value, Kind::kTensor));
    FRIT_TRY(RequireHost(value));
    options->import.initializers[name] = {value->datum.tensor(), required != 0};
    return OkStatus();
  });
}

frit_status* frit_options_set_external_file(frit_options* options, const char* location, const frit_value* bytes) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({location}));
    FRIT_TRY(RequireKind(bytes, Kind::kTensor));
    FRIT_TRY(RequireHost(bytes));
    FRIT_REQUIRE(bytes->datum.tensor().dtype() != kString, "external data is bytes, not strings");
    options->import.external_files[std::filesystem::path(location).lexically_normal().string()] = bytes->datum.tensor();
    return OkStatus();
  });
}

frit_status* frit_options_set_profiling(frit_options* options, const char* prefix) {
  return Change(options, [&] {
    options->profile_prefix = prefix != nullptr ? std::optional<std::string>(prefix) : std::nullopt;
    return OkStatus();
  });
}

frit_status* frit_options_set_fusion(frit_options* options, int enabled) {
  return Change(options, [&] {
    options->session.passes.fuse = enabled != 0;
    return OkStatus();
  });
}

frit_status* frit_options_disable_pass(frit_options* options, const char* name) {
  return Change(options, [&] {
    FRIT_TRY(RequirePointers({name}));
    FRIT_REQUIRE(std::ranges::count(PassNameTexts(), name) > 0, "unknown pass '", name, "'; the passes are ",
                 absl::StrJoin(PassNameTexts(), ", "));
    const bool is_providers = std::ranges::count(RewriteOptions::kNames, name) > 0;
    (is_providers ? options->session.rewrites.disabled : options->session.passes.disabled).emplace(name);
    return OkStatus();
  });
}

const char* frit_pass_name(size_t index) {
  const char* name = nullptr;
  frit_status_free(Guard([&] {
    if (index < PassNameTexts().size()) name = PassNameTexts()[index].c_str();
    return OkStatus();
  }));
  return name;
}
