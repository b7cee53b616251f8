#pragma once

#include <memory>
#include <string>
#include <vector>

#include "src/graph/graph.h"

// Makes the graphs of an export into what the loop expects, before they are optimised.
namespace frit::generate {

inline constexpr std::string_view kEmbeddingsInput = "inputs_embeds";

// A file's own name for an input or an output, and the usual one. In both, "%d" stands for a layer's number.
struct Alias {
  std::string own, usual;
};
using Aliases = std::vector<Alias>;

// Gives the inputs and outputs their usual names.
Status Rename(std::unique_ptr<Graph>& graph, const Aliases& aliases);

// Makes a decoder that takes inputs_embeds one that takes input_ids, by running `embedding` first. What that takes
// besides tokens, such as the features of images, is empty.
Status PrependEmbedding(std::unique_ptr<Graph>& decoder, const Graph& embedding);

}  // namespace frit::generate
