#pragma once

#include <map>
#include <string>
#include <string_view>

#include "src/onnx/model.h"
#include "src/ops/op_def.h"

namespace frit {

inline constexpr int kNewestOpset = 28;

// Sets aside what exporters often declare wrongly of a model's inputs, and ONNX Runtime does not check.
struct Loosening {
  bool operator==(const Loosening&) const = default;

  bool distinct_dims = false;           // Dimensions of one name may differ.
  std::map<std::string, size_t> ranks;  // Inputs that are declared scalars have this many axes.
  bool any_ranks = false;               // They have any number.
};

// Stands in for an initializer of the main graph, whose own data is then not read.
struct Replacement {
  Tensor tensor;
  bool required;  // Whether it is an error that the model has none of that name.
};

struct ImportOptions {
  // Must outlive the graph.
  const OpRegistry* ops = &StandardOps();
  // Fixes named input dimensions.
  std::map<std::string, int64_t> dims;
  // The same by name and by denotation, but the model need not have them.
  std::map<std::string, int64_t> named_overrides, denoted_overrides;
  std::map<std::string, Replacement, std::less<>> initializers;
  // The bytes of external data, by location.
  std::map<std::string, Tensor> external_files;
  Loosening loosening;
  // Whether the model gets a transcript. It may then have operators that Frit does not know, until they are claimed.
  bool transcribes = false;
  // Opens the files. If null, the model gets a set of its own.
  std::shared_ptr<InputFiles> files;
};

// Large weights stay in their files until they are used. Once all are, the caller must check those to be unchanged.
StatusOr<Model> ImportFile(const std::string& path, const ImportOptions& options = {});

// Large weights are borrowed from `bytes`. External data is looked up in `folder`, and refused if that is empty.
StatusOr<Model> ImportBytes(std::string_view bytes, const std::string& folder = "", const ImportOptions& options = {});

}  // namespace frit
