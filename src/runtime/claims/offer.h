#pragma once

#include "src/onnx/transcript.h"
#include "src/runtime/providers.h"

namespace frit {

// Makes a transcribed graph, and its bodies, ready to be offered: folds constants, drops the nodes that are then
// needless, and gives each value its fact and a name of its own. Frit's graph keeps its dead nodes for now, as the
// transcript may still read them.
Status PrepareOffer(Transcript& transcript, ImportedGraph& graph, const Providers& host, ThreadPool& pool);

}  // namespace frit
