#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ort_api/environment.h"
#include "ort_api/key_value_pairs.h"
#include "ort_api/operators/attribute.h"
#include "ort_api/type_info.h"

// A node, as a custom operator's or a plugin's kernel sees it. It lasts as long as that kernel, which may keep it.
struct OrtKernelInfo {
  struct Operand {
    std::string name;
    std::optional<OrtTypeInfo> type;  // Empty for one that is left out.
  };

  std::string name, domain, op;
  int since_version = 1;
  std::vector<Operand> inputs, outputs;
  std::function<std::optional<OrtOpAttr>(const std::string& name)> attribute;
  // Null unless the input is a constant.
  std::function<const OrtValue*(size_t input)> constant;
  const OrtLogger* logger = nullptr;
  const frit::ort::Settings* config = nullptr;
  // These two are null for a custom operator. The first is also null for a plugin that computes in host memory.
  OrtAllocator* device_allocator = nullptr;
  const OrtEp* ep = nullptr;
};
