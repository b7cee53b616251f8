#pragma once

#include "src/onnx/model.h"
#include "src/runtime/providers.h"

namespace frit {

// Offers a model that has a transcript to the providers that claim regions, and puts a frit.Region in place of each
// that they take. Fails if an operator is left that Frit does not know.
Status ClaimRegions(Model& model, const Providers& providers, ThreadPool& pool);

// The same for a model that is then saved at `path`: the regions become EPContext nodes. Fails if none does.
Status PrecompileRegions(Model& model, const Providers& providers, ThreadPool& pool, const std::string& path);

}  // namespace frit
