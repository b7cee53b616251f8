#include "ort_api/environment.h"

#include <cstdio>

#include "ort_api/entry.h"

void OrtLogger::Log(OrtLoggingLevel level, const std::string& message, const std::string& location) const {
  if (level < severity) return;
  if (function != nullptr)
    return function(parameter, level, "onnxruntime", id.c_str(), location.c_str(), message.c_str());
  std::fprintf(stderr, "[%c:onnxruntime:%s, %s] %s\n", "VIWEF"[level], id.c_str(), location.c_str(), message.c_str());
}

namespace frit::ort {
namespace {

struct Process {
  std::mutex mutex;
  OrtEnv env;
};

// Never destroyed, as applications release the environment from their own static destructors.
Process& TheProcess() {
  static auto* const process = new Process;
  return *process;
}

// As in ONNX Runtime, the settings of an environment that exists already stay.
OrtEnv* Acquire(OrtLoggingFunction function, void* parameter, int severity, const char* id,
                const OrtThreadingOptions* threads) {
  auto& [mutex, env] = TheProcess();
  const std::scoped_lock lock(mutex);
  if (env.holders == 0) {
    env.logger = {LoggingLevel(severity), id != nullptr ? id : "", function, parameter};
    if (threads != nullptr) env.global_threads = *threads;
  }
  ++env.holders;
  return &env;
}

void Release(OrtEnv* env) {
  const std::scoped_lock lock(TheProcess().mutex);
  if (env != nullptr && --env->holders == 0) *env = {};
}

void AddCreation(OrtApi& api) {
  using Level = OrtLoggingLevel;
  Serve(api.CreateEnv,
        [](Level level, const char* id, OrtEnv*& out) { out = Acquire(nullptr, nullptr, level, id, nullptr); });
  Serve(api.CreateEnvWithCustomLogger, [](OrtLoggingFunction log, void* parameter, Level level, const char* id,
                                          OrtEnv*& out) { out = Acquire(log, parameter, level, id, nullptr); });
  Serve(api.CreateEnvWithGlobalThreadPools, [](Level level, const char* id, const OrtThreadingOptions* threads,
                                               OrtEnv*& out) { out = Acquire(nullptr, nullptr, level, id, threads); });
  Serve(api.CreateEnvWithCustomLoggerAndGlobalThreadPools,
        [](OrtLoggingFunction log, void* parameter, Level level, const char* id, const OrtThreadingOptions* threads,
           OrtEnv*& out) { out = Acquire(log, parameter, level, id, threads); });
  Serve(api.CreateEnvWithOptions, [](const OrtEnvCreationOptions& options, OrtEnv*& out) {
    out = Acquire(options.custom_logging_function, options.custom_logging_param, options.logging_severity_level,
                  options.log_id, options.threading_options);
  });
  api.ReleaseEnv = Release;
}

}  // namespace

std::mutex& EnvironmentMutex() { return TheProcess().mutex; }

OrtLogger DefaultLogger() {
  const std::scoped_lock lock(TheProcess().mutex);
  return TheProcess().env.logger;
}

OrtLoggingLevel LoggingLevel(int level) {
  Require(level >= ORT_LOGGING_LEVEL_VERBOSE && level <= ORT_LOGGING_LEVEL_FATAL,
          "a logging level is between 0 (verbose) and 4 (fatal)");
  return static_cast<OrtLoggingLevel>(level);
}

void AddEnvironment(OrtApi& api) {
  AddCreation(api);
  Serve(api.UpdateEnvWithCustomLogLevel, [](OrtEnv& env, OrtLoggingLevel level) {
    const std::scoped_lock lock(TheProcess().mutex);
    env.logger.severity = LoggingLevel(level);
  });
  Accept(api.EnableTelemetryEvents, api.DisableTelemetryEvents, api.SetLanguageProjection);

  Serve(api.CreateThreadingOptions, [](OrtThreadingOptions*& out) { out = new OrtThreadingOptions; });
  Serve(api.SetGlobalIntraOpNumThreads, [](OrtThreadingOptions& options, int threads) { options.threads = threads; });
  Serve(api.SetGlobalDenormalAsZero, [](OrtThreadingOptions& options) { options.flush_denormals = true; });
  ServeRelease(api.ReleaseThreadingOptions);
  Accept(api.SetGlobalInterOpNumThreads, api.SetGlobalSpinControl, api.SetGlobalIntraOpThreadAffinity);

  Serve(api.Logger_LogMessage, [](const OrtLogger& logger, OrtLoggingLevel level, const std::string& message,
                                  const std::string& file, int line, const std::string& function) {
    logger.Log(LoggingLevel(level), message, file + ":" + std::to_string(line) + " " + function);
  });
  Serve(api.Logger_GetLoggingSeverityLevel,
        [](const OrtLogger& logger, OrtLoggingLevel& out) { out = logger.severity; });
}

}  // namespace frit::ort
