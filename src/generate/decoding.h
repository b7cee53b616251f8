#pragma once

#include "src/generate/past.h"
#include "src/generate/search.h"

namespace frit::generate {

// One batch on its way through a decoder. Each step answers questions about its logits.
class Decoding {
 public:
  // `tokens` and `mask` are int64 [prompts, length], padded on the left. The context has a row per prompt.
  Decoding(const Decoder& decoder, Tensor tokens, Tensor mask, Tensors context, ThreadPool& pool);

  // `first` is the decoder for this step alone; null if there is none.
  StatusOr<Answers> Begin(const Decoder* first, Questions questions);
  StatusOr<Answers> Continue(const Continuation& next, Questions questions);

 private:
  Status Select(Span<const int64_t> sources);
  // The inputs for the last `added` tokens.
  StatusOr<Tensors> Feeds(const Decoder& decoder, int64_t added);
  Status Hoist();
  StatusOr<Answers> Step(int64_t added);
  StatusOr<Answers> AnswersOf(const Decoder& decoder, const Tensors& outputs) const;

  const Decoder& decoder_;
  ThreadPool& pool_;
  Tensor tokens_, mask_;
  Tensors context_;
  std::optional<Tensors> hoisted_;  // For the present rows: the prelude's outputs, and the context on a device.
  Past past_;
  Questions questions_;
};

}  // namespace frit::generate
