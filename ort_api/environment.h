#pragma once

#include <onnxruntime_c_api.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "ort_api/memory_info.h"

struct OrtLogger {
  void Log(OrtLoggingLevel level, const std::string& message, const std::string& location = "frit") const;

  OrtLoggingLevel severity = ORT_LOGGING_LEVEL_WARNING;
  std::string id = "Default";
  OrtLoggingFunction function = nullptr;  // Null writes to standard error.
  void* parameter = nullptr;
};

struct OrtThreadingOptions {
  int threads = 0;
  bool flush_denormals = false;
};

// There is one in a process, which lasts until each of its creators has released it.
struct OrtEnv {
  int holders = 0;
  OrtLogger logger;
  std::optional<OrtThreadingOptions> global_threads;
  std::map<OrtMemoryInfo, OrtAllocator*> allocators;  // Those that were registered.
};

namespace frit::ort {

// Held while the environment is read or changed.
std::mutex& EnvironmentMutex();

// That of the environment, if there is one.
OrtLogger DefaultLogger();
OrtLoggingLevel LoggingLevel(int level);

}  // namespace frit::ort
