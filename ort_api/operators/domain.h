#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <vector>

#include "frit/frit.hpp"

// Copies share the operators, as libraries go on adding to a domain after they have given it to the options.
struct OrtCustomOpDomain {
  std::string name;
  std::shared_ptr<std::vector<const OrtCustomOp*>> operators;
};

namespace frit::ort {

// Adds the operators of the source's domains. Those of one name become one operator, whichever library they are from.
void AddCustomOperators(const OrtSessionOptions& source, Options& target);

// Has the library add its domains. Returns its handle, for dlclose.
void* RegisterLibrary(OrtSessionOptions& options, const std::string& path);

}  // namespace frit::ort
