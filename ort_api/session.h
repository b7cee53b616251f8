#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frit/frit.hpp"
#include "ort_api/environment.h"

// Copies share the model.
struct OrtSession {
  // The position among all of the model's outputs.
  size_t FindOutput(std::string_view name) const;

  frit::Session session;
  OrtLogger logger;
  std::optional<void*> stream;
  std::vector<frit::Port> inputs;        // Those without a default.
  std::vector<frit::Port> initializers;  // Those with one.
  std::vector<frit::Port> outputs;
};
