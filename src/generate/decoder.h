#pragma once

#include <optional>
#include <set>
#include <string>

#include "src/generate/choice.h"
#include "src/generate/long_rope.h"
#include "src/generate/network.h"
#include "src/generate/rewrites.h"
#include "src/generate/signature.h"

namespace frit::generate {

using DisabledPasses = std::set<std::string, std::less<>>;

// A decoder's graph, rewritten and compiled for the loop.
struct Decoder {
  static StatusOr<Decoder> Compile(std::shared_ptr<Graph> graph, bool may_share, const DisabledPasses& disabled,
                                   const CompileContext& context);
  // A decoder for the first step alone, after which `next` takes over.
  static StatusOr<Decoder> CompileFirst(std::shared_ptr<Graph> graph, const Decoder& next,
                                        const CompileContext& context);

  // `positions` is int64 [rows, length].
  Status FeedPositions(const Tensor& positions, Tensors& feeds) const;
  // For a step that gives logits for `rows` rows. Null asks for those logits in place of answers.
  Status FeedQuestions(const Questions* questions, int64_t rows, Tensors& feeds) const;
  // float32 [rows, vocabulary]
  StatusOr<Tensor> LogitsIn(const Tensors& outputs, int64_t rows) const;

  bool tokens_are_rows() const { return shares_steps && !signature.has_state(); }
  size_t weight_bytes() const;

  Signature signature;
  std::vector<Store> stores;
  std::optional<int64_t> position_limit;
  std::optional<int64_t> vocabulary;
  Network step;
  // Whether the step answers questions about its logits itself.
  bool chooses = false;
  // Whether the step is as MakeShareable gives it.
  bool shares_steps = false;
  std::optional<LongRope> long_rope;

  // Only a decoder that runs requests apart has the rest.

  // Runs once, on the context. The step reads its outputs.
  std::optional<Network> prelude;
  bool prelude_has_rows = false;  // Whether each of those has the context's rows on its first axis.
  bool groups_context = false;    // As GroupContext says.
  // Runs on the host before each step, which reads its outputs. So steps keep their shapes and their plan, once the
  // outputs in `per_key` are padded with keys that do not exist.
  std::optional<Network> lengths;
  std::vector<std::string> per_key;
};

// Of a step that has answered questions.
StatusOr<Answers> AnswersIn(const Tensors& outputs);

}  // namespace frit::generate
