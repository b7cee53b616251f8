#pragma once

#include <string>

#include "src/generate/generator.h"
#include "src/generate/stitching.h"
#include "src/onnx/import.h"

namespace frit::generate {

// The files of a model. A path is empty if there is no such file.
struct Files {
  std::string encoder, first, decoder;
  std::string embedding;  // Makes inputs_embeds of tokens, for a decoder that takes those.
  Aliases encoder_aliases, decoder_aliases, embedding_aliases;
  std::string config, generation_config, genai_config, tokenizer;
};

StatusOr<Graphs> LoadGraphs(const Files& files, const ImportOptions& import, const SessionOptions& options);

}  // namespace frit::generate
