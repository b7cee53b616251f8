#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "src/graph/rewrite_log.h"

namespace frit {

struct PassOptions {
  bool fuse = true;
  // The storage type that float32 products run in.
  DataType precision = kFloat32;
  // Operators and nodes, by name, that stay float32 whatever the precision.
  std::set<std::string, std::less<>> keep_float32;
  // Names from PassNames().
  std::set<std::string, std::less<>> disabled;
};

// What passes need from the layers above them.
struct PassContext {
  const PassOptions& options;
  RewriteLog& log;
  // Whether the CPU can run the node as it stands.
  std::function<bool(const Node&)> has_kernel;
  // Runs a node whose inputs are all constants, and returns one datum per result.
  std::function<StatusOr<std::vector<Datum>>(const Node&)> evaluate;
};

// Runs every enabled pass on the graph and on the bodies inside it.
Status RunPasses(Graph& graph, const PassContext& context);

// Whether the factors of this GEMM, convolution or attention may be rounded, if the caller asks for a lower precision.
bool MayRoundFactors(const Node& node, const PassOptions& options);

// The passes that can be switched off, in the order in which they run.
std::vector<std::string_view> PassNames();

}  // namespace frit
