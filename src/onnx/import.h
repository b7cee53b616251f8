#pragma once

#include <map>
#include <string>
#include <string_view>

#include "src/onnx/model.h"
#include "src/ops/op_def.h"

namespace frit {

inline constexpr int kNewestOpset = 28;

struct ImportOptions {
  // Must outlive the graph.
  const OpRegistry* ops = &StandardOps();
  // Fixes named input dimensions.
  std::map<std::string, int64_t> dims;
};

// Large weights are borrowed from the mapped file, which stays mapped until the last of them is dropped.
StatusOr<Model> ImportFile(const std::string& path, const ImportOptions& options = {});

// Large weights are borrowed from `bytes`. External data is looked up in `folder`, and refused if that is empty.
StatusOr<Model> ImportBytes(std::string_view bytes, const std::string& folder = "", const ImportOptions& options = {});

}  // namespace frit
