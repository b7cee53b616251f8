#pragma once

#include <string>

#include "frit/frit.hpp"
#include "tools/frit/json.h"

namespace frit::cli {

// Times each node of one run, writes the trace to `path`, and adds the operators and the nodes to bench's report.
void AddProfile(const Session& session, const Inputs& inputs, const std::string& path, Json& report);
void PrintProfile(const Json& report);

}  // namespace frit::cli
