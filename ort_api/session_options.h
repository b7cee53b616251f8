#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frit/frit.hpp"
#include "ort_api/environment.h"
#include "ort_api/key_value_pairs.h"
#include "ort_api/operators/domain.h"

struct OrtSessionOptions {
  // Applies the settings that the caller may still change, and then the rest.
  frit::Options ToFrit(const OrtEnv& env) const;
  OrtLogger Logger() const;

  // Settings that only add up, in the order of their calls.
  std::vector<std::function<void(frit::Options&)>> additions;
  // In order of priority. A plugin reads the configuration as it is when the session is made.
  std::vector<std::function<void(frit::Options&, const frit::ort::Settings& config)>> providers;
  bool has_plugin = false;

  std::vector<OrtCustomOpDomain> domains;
  frit::ort::Settings config;
  int threads = 0;
  bool uses_global_threads = false;
  GraphOptimizationLevel level = ORT_ENABLE_ALL;
  std::string optimized_model_path;
  std::optional<std::string> profile_prefix;
  std::optional<void*> stream;  // The application's, on the GPU.

  // Another thread may set it during a load. Copies share it.
  std::shared_ptr<std::atomic<bool>> is_cancelled = std::make_shared<std::atomic<bool>>();
  EpSelectionDelegate select_device = nullptr;
  void* selection_state = nullptr;

  // Only for the caller to read back: Frit always plans its memory, and runs one node at a time.
  bool memory_pattern = true;
  ExecutionMode execution_mode = ORT_SEQUENTIAL;

  std::optional<std::string> log_id;
  std::optional<OrtLoggingLevel> log_severity;
  OrtLoggingFunction log_function = nullptr;
  void* log_parameter = nullptr;
};
