#pragma once

#include <memory>
#include <vector>

#include "src/provider/provider.h"

namespace frit {

// In order of priority. The last one computes in host memory and is the last resort.
using Providers = std::vector<std::shared_ptr<const Provider>>;

// What compiling a graph needs, for the main graph and for the bodies inside it.
struct CompileContext {
  const Providers& providers;
  int threads;
  RewriteLog& log;
  // Whether it is an error that a node computes on the last provider, if there are others.
  bool strict = false;
  RewriteOptions rewrites;
  // Null for a graph that is compiled in passing. Its weights then go to no cache.
  WeightStore* weights = nullptr;
};

}  // namespace frit
