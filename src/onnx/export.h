#pragma once

#include <string>

#include "src/onnx/model.h"

namespace frit {

struct ExportOptions {
  // Past this total, the weights go into a file of their own. The rest of protobuf's 2 GiB is left for the graph.
  size_t max_embedded_bytes = 2'000'000'000;
  // Whether the file checks what the passes have assumed of its inputs.
  bool guards_inputs = true;
  // Whether ONNX Runtime's own operators are written as they are, rather than as functions.
  bool keeps_contrib_ops = false;
  // Unless null, receives the size of the file and its external data.
  size_t* bytes_written = nullptr;
};

// Fails if ExportFile could not write there.
Status CheckExportPath(const Model& model, const std::string& path);

// Saves standard ONNX, with fused operators as local functions and any external data at `path` + ".data".
// The graph must not be partitioned. Its shape expressions are rewritten as nodes on the way.
Status ExportFile(Model& model, const std::string& path, const ExportOptions& options = {});

}  // namespace frit
