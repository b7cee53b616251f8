#pragma once

#include <map>

#include "src/api/handles.h"

// A custom operator's node as the application sees it, and what the application says of its results.
struct frit_node {
  static frit::StatusOr<std::unique_ptr<frit_node>> Of(const frit::Node& node);

  void Describe(size_t output, const frit::Fact& fact);

  const frit::Node& node;
  std::vector<std::optional<frit_port>> inputs;
  std::vector<frit_port> outputs;
  // By output, an input whose shape it has even if not so much as the rank is known; or -1.
  std::vector<int> like_inputs;
  std::map<std::string, frit_value, std::less<>> attributes;
};
