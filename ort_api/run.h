#pragma once

#include <atomic>
#include <span>

#include "ort_api/key_value_pairs.h"
#include "ort_api/session.h"
#include "ort_api/value.h"

namespace frit::ort {
using NamedValues = std::vector<std::pair<std::string, OrtValue>>;
}

struct OrtRunOptions {
  std::atomic<bool> terminate = false;
  std::string tag;
  int log_severity = -1;
  int log_verbosity = 0;
  frit::ort::Settings config;
  frit::ort::NamedValues adapter_inputs;  // The parameters of the active LoRA adapters.
};

namespace frit::ort {

// An output that the caller asks for.
struct Fetch {
  std::string name;
  // The run sets it. A tensor that is there already is written in place.
  OrtValue value;
  std::string device = "cpu";  // For a new tensor.
};

// `options` may be null. After a failure no fetch has a new value.
void Run(const OrtSession& session, const OrtRunOptions* options, const Inputs& inputs, std::span<Fetch> fetches);

}  // namespace frit::ort
