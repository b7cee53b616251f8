#pragma once

#include <optional>

#include "src/generate/network.h"
#include "src/generate/rewrites.h"
#include "src/generate/signature.h"

namespace frit::generate {

// A decoder's graph, rewritten and compiled for the loop.
struct Decoder {
  // `next` is the decoder that takes over after the first step, if that is another one.
  static StatusOr<Decoder> Compile(std::shared_ptr<Graph> graph, const Decoder* next, const CompileContext& context);

  size_t weight_bytes() const;

  Signature signature;
  std::vector<Store> stores;
  std::optional<int64_t> position_limit;
  std::optional<int64_t> vocabulary;
  // Runs once, on the context. The step reads its outputs.
  std::optional<Network> prelude;
  Network step;

  // The rest let a device run every step of one token at the same shapes, and so as one recorded graph.

  // Runs on the host before each step, which reads its outputs.
  std::optional<Network> lengths;
  // If set, these inputs and the slots may be padded with keys that do not exist.
  std::optional<std::vector<std::string>> per_key;
  // Whether the step answers questions about its logits, and gives those only for questions that need the host.
  bool chooses = false;
};

}  // namespace frit::generate
