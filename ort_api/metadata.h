#pragma once

#include <array>
#include <map>
#include <string>

#include "frit/frit.h"

// A copy, as it may outlive its session.
struct OrtModelMetadata {
  std::array<std::string, FRIT_GRAPH_DESCRIPTION + 1> fields;
  int64_t version = 0;
  std::map<std::string, std::string> properties;
};
