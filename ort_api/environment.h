#pragma once

#include <onnxruntime_c_api.h>

#include <optional>
#include <string>

struct OrtLogger {
  void Log(OrtLoggingLevel level, const std::string& message, const std::string& location = "frit") const;

  OrtLoggingLevel severity = ORT_LOGGING_LEVEL_WARNING;
  std::string id = "Default";
  OrtLoggingFunction function = nullptr;  // Null writes to standard error.
  void* parameter = nullptr;
};

struct OrtThreadingOptions {
  int threads = 0;
};

// There is one in a process, which lasts until each of its creators has released it.
struct OrtEnv {
  int holders = 0;
  OrtLogger logger;
  std::optional<OrtThreadingOptions> global_threads;
};

namespace frit::ort {

// That of the environment, if there is one.
OrtLogger DefaultLogger();
OrtLoggingLevel LoggingLevel(int level);

}  // namespace frit::ort
