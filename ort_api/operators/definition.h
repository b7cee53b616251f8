#pragma once

#include <limits>
#include <string>
#include <vector>

#include "frit/frit.hpp"
#include "ort_api/environment.h"
#include "ort_api/key_value_pairs.h"

namespace frit::ort {

// The inputs or the outputs that a kernel declares.
struct Parameters {
  struct Parameter {
    frit_dtype dtype;  // Undefined for any.
    bool is_optional;
  };

  // The last one stands for all positions after it, if it is variadic.
  const Parameter& at(size_t position) const { return list[std::min(position, list.size() - 1)]; }
  // Whether the values at this position and after it may differ in type.
  bool IsMixed(size_t position) const { return is_variadic && !is_homogeneous && position + 1 >= list.size(); }

  std::vector<Parameter> list;
  bool is_variadic = false;
  bool is_homogeneous = true;
  size_t min_arity = 1;  // Of the variadic one.
};

// An OrtCustomOp, read once. That struct has grown with each version, and only this looks past its first form.
struct Definition {
  explicit Definition(const OrtCustomOp& op);

  // Why the kernel cannot serve the node; empty if it can.
  std::string Mismatch(Node node) const;

  const OrtCustomOp* op;
  Parameters inputs, outputs;
  int first_version = 1;
  int last_version = std::numeric_limits<int>::max();
  // Null where the library has none.
  decltype(OrtCustomOp::CreateKernelV2) create = nullptr;
  decltype(OrtCustomOp::KernelComputeV2) compute = nullptr;
  decltype(OrtCustomOp::InferOutputShapeFn) infer = nullptr;
};

// All the kernels of one name, and what they may ask of their session.
struct CustomOperator {
  // The first that can serve the node.
  const Definition& Select(Node node) const;

  std::string domain, name;
  std::vector<Definition> definitions;
  OrtLogger logger;
  Settings config;
};

}  // namespace frit::ort
