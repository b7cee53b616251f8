#pragma once

#include <onnxruntime_c_api.h>

#include <climits>
#include <map>
#include <string>
#include <vector>

#include "src/graph/imported.h"

struct OrtDataType {
  frit::DataType dtype;
};

struct OrtKernelDef {
  bool ReadsOnHost(size_t input) const { return inputs.contains(input) && inputs.at(input) != OrtMemTypeDefault; }
  bool WritesOnHost(size_t output) const { return outputs.contains(output) && outputs.at(output) != OrtMemTypeDefault; }

  std::string op, domain, provider;
  int first_version = 1, last_version = INT_MAX;
  std::map<size_t, OrtMemType> inputs, outputs;
  std::map<std::string, frit::TypeSet> types;  // By type parameter.
  std::map<size_t, size_t> aliases;            // The input whose memory an output may share.
};

struct OrtKernelDefBuilder {
  OrtKernelDef def;
};

struct OrtKernelRegistry {
  struct Entry {
    OrtKernelDef def;
    OrtKernelCreateFunc create;
    void* state;
  };

  // Null if no kernel serves the node. None serves one that has a body, or a value that is not a tensor.
  const Entry* Find(const frit::ImportedNode& node) const;

  std::multimap<std::string, Entry> entries;  // By operator.
};
