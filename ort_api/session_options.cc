#include "ort_api/session_options.h"

#include "ort_api/entry.h"
#include "ort_api/value.h"

using namespace frit;
using namespace frit::ort;

Options OrtSessionOptions::ToFrit(const OrtEnv& env) const {
  if (uses_global_threads && !env.global_threads)
    Refuse("a session without threads of its own needs an environment from CreateEnvWithGlobalThreadPools", ORT_FAIL);
  Options options;
  options.SetThreads(std::max(0, uses_global_threads ? env.global_threads->threads : threads));
  options.SetStrict(Lookup(config, "session.disable_cpu_ep_fallback") == "1");
  options.SetBorrowModelBytes(Lookup(config, "session.use_ort_model_bytes_for_initializers") == "1");
  options.SetFlushDenormals(Lookup(config, "session.set_denormal_as_zero") == "1" ||
                            (uses_global_threads && env.global_threads->flush_denormals));
  options.SetWeightCache(Lookup(config, "frit.weight_cache"));
  if (profile_prefix) options.SetProfiling(*profile_prefix);
  AddCustomOperators(*this, options);
  for (const auto& add : additions) add(options);
  for (const auto& add : providers) add(options, config);
  return options;
}

OrtLogger OrtSessionOptions::Logger() const {
  OrtLogger logger = DefaultLogger();
  logger.id = log_id.value_or(logger.id);
  logger.severity = log_severity.value_or(logger.severity);
  if (log_function != nullptr) std::tie(logger.function, logger.parameter) = std::pair(log_function, log_parameter);
  return logger;
}

namespace {

using Self = OrtSessionOptions;

void OverrideDims(Self& self, const std::string& key, bool is_denotation, int64_t extent) {
  self.additions.emplace_back([=](Options& options) { options.OverrideDims(key, is_denotation, extent); });
}

// The application may free it once the session is made, but a session may import its model again.
Value Keep(const Value& value) { return value.dtype() == FRIT_STRING ? value : value.CopyTo("cpu"); }

void AddModelContents(OrtApi& api) {
  Serve(api.AddFreeDimensionOverride, [](Self& self, const std::string& denotation, int64_t extent) {
    OverrideDims(self, denotation, true, extent);
  });
  Serve(api.AddFreeDimensionOverrideByName,
        [](Self& self, const std::string& name, int64_t extent) { OverrideDims(self, name, false, extent); });
  // Sessions of several models may share these, and the application keeps them for as long.
  Serve(api.AddInitializer, [](Self& self, const std::string& name, const OrtValue& value) {
    value.AsTensor();
    self.additions.emplace_back([=](Options& options) { options.SetInitializer(name, value.ToFrit(), false); });
  });
  Serve(api.AddExternalInitializers,
        [](Self& self, const char* const* names, const OrtValue* const* values, size_t count) {
          for (size_t i = 0; i < count; ++i) {
            self.additions.emplace_back([name = std::string(Required(Required(names)[i])),
                                         value = *Required(Required(values)[i])](Options& options) {
              options.SetInitializer(name, Keep(value.ToFrit()));
            });
          }
        });
  Serve(api.AddExternalInitializersFromFilesInMemory, [](Self& self, const ORTCHAR_T* const* names,
                                                         char* const* buffers, const size_t* sizes, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const Value bytes = Value::Borrow(FRIT_UINT8, Required(buffers)[i], {static_cast<int64_t>(Required(sizes)[i])});
      self.additions.emplace_back([=, name = PathText(Required(Required(names)[i]))](Options& options) {
        options.SetExternalFile(name, Keep(bytes));
      });
    }
  });
}

void AddConfig(OrtApi& api) {
  Serve(api.AddSessionConfigEntry,
        [](Self& self, const std::string& key, const std::string& value) { Configure(self.config, key, value); });
  Serve(api.HasSessionConfigEntry,
        [](const Self& self, const std::string& key, int& out) { out = self.config.contains(key) ? 1 : 0; });
  Serve(api.GetSessionConfigEntry, [](const Self& self, const std::string& key, char* buffer, size_t& size) {
    if (!self.config.contains(key)) Refuse("there is no configuration entry '" + key + "'");
    FillText(Lookup(self.config, key), buffer, size);
  });
  Serve(api.GetSessionOptionsConfigEntries,
        [](const Self& self, OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs(self.config); });
}

void AddLogging(OrtApi& api) {
  Serve(api.SetSessionLogId, [](Self& self, const std::string& id) { self.log_id = id; });
  Serve(api.SetSessionLogSeverityLevel, [](Self& self, int level) {
    self.log_severity = level == -1 ? std::nullopt : std::optional(LoggingLevel(level));
  });
  Serve(api.SetUserLoggingFunction, [](Self& self, OrtLoggingFunction function, void* parameter) {
    self.log_function = function;
    self.log_parameter = parameter;
  });
  Serve(api.EnableProfiling, [](Self& self, const std::string& prefix) { self.profile_prefix = prefix; });
  Serve(api.DisableProfiling, [](Self& self) { self.profile_prefix.reset(); });
}

}  // namespace

void frit::ort::AddSessionOptions(OrtApi& api) {
  AddModelContents(api);
  AddConfig(api);
  AddLogging(api);
  Serve(api.CreateSessionOptions, [](Self*& out) { out = new Self; });
  Serve(api.CloneSessionOptions, [](const Self& self, Self*& out) { out = new Self(self); });
  ServeRelease(api.ReleaseSessionOptions);

  Serve(api.SetIntraOpNumThreads, [](Self& self, int threads) { self.threads = threads; });
  Serve(api.DisablePerSessionThreads, [](Self& self) { self.uses_global_threads = true; });
  Serve(api.SetOptimizedModelFilePath, [](Self& self, const std::string& path) { self.optimized_model_path = path; });
  Serve(api.SetSessionGraphOptimizationLevel, [](Self& self, GraphOptimizationLevel level) {
    const int code = level;
    Require((code >= ORT_DISABLE_ALL && code <= ORT_ENABLE_LAYOUT) || code == ORT_ENABLE_ALL,
            "the graph optimization level is not valid");
    self.level = level;
  });
  Serve(api.SessionOptionsSetLoadCancellationFlag, [](Self& self, bool cancel) { *self.is_cancelled = cancel; });
  Serve(api.SetSessionExecutionMode, [](Self& self, ExecutionMode mode) { self.execution_mode = mode; });
  Serve(api.EnableMemPattern, [](Self& self) { self.memory_pattern = true; });
  Serve(api.DisableMemPattern, [](Self& self) { self.memory_pattern = false; });
  Accept(api.SetInterOpNumThreads, api.EnableCpuMemArena, api.DisableCpuMemArena, api.SetSessionLogVerbosityLevel,
         api.SetDeterministicCompute);
}
