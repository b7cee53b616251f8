#pragma once

#include "src/generate/batch.h"
#include "src/generate/engine.h"

namespace frit::generate {

// One request on its way through a decoder. Each call answers questions about the logits of its rows' last tokens.
class Decoding {
 public:
  virtual ~Decoding() = default;

  // There is a row for each prompt.
  virtual StatusOr<Answers> Begin(Questions questions) = 0;
  virtual StatusOr<Answers> Continue(const Continuation& next, Questions questions) = 0;

  // Of the prompts: those that the cache held already.
  virtual int64_t reused_tokens() const { return 0; }
};

// For a decoder that shares its steps between requests.
std::unique_ptr<Decoding> DecodeInSharedSteps(const Decoder& decoder, Engine& engine, Span<const Tokens> prompts,
                                              const std::string& cache_salt, ThreadPool& pool);

// The most that a request may grow to.
struct Growth {
  int64_t rows, new_tokens;
};

// For any other: the request runs as one padded batch. `first` is the decoder for the prompts; null if there is none.
std::unique_ptr<Decoding> DecodeApart(const Decoder& decoder, const Decoder* first, Engine& engine, const Batch& batch,
                                      Growth growth, ThreadPool& pool);

}  // namespace frit::generate
