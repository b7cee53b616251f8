#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "src/graph/graph.h"

namespace frit {

class InputFiles;
class Transcript;

// What a file declares for an input or an output, in more detail than the graph needs.
struct Declaration {
  Fact fact;
  std::string denotation;
  DataType key_dtype = kUndefined;    // Of a map.
  std::vector<Declaration> contents;  // One, for a sequence, a map or an optional.
};

// A model file in Frit's terms.
struct Model {
  std::unique_ptr<Graph> graph;
  // Values for inputs that the caller may leave out.
  std::map<std::string, Tensor> defaults;
  // What the file declares for each output. It is shown to users and never relied on.
  std::vector<Fact> declared_outputs;
  // The graph in the file's own words, if that was asked for. It holds only until the graph changes.
  std::shared_ptr<Transcript> transcript;

  struct Metadata {
    std::string producer_name, producer_version, graph_name, domain, description, graph_description;
    int64_t version = 0;
    std::map<std::string, std::string> properties;
    std::map<std::string, Declaration> declarations;  // By the name of the input or output.
  } metadata;

  // What only saving the model again needs.
  struct Source {
    std::shared_ptr<InputFiles> files;  // The model's own, and those that hold its external data.
    std::map<std::string, int64_t> opsets;
    std::set<std::string> loosened_scalars;  // Inputs of unknown rank that the file declares scalars.
    // The TypeProto of each input and output that is not a tensor, as a Fact does not say all that it does.
    std::map<std::string, std::string> container_types;
  } source;
};

}  // namespace frit
