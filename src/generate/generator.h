#pragma once

#include "src/generate/batch.h"
#include "src/generate/decoder.h"
#include "src/generate/search.h"

namespace frit::generate {

class Decoding;
class Engine;

// The optimised graphs of a model. Only the decoder is always there.
struct Graphs {
  std::shared_ptr<Graph> encoder;
  std::shared_ptr<Graph> first;  // A decoder for the first step alone.
  std::shared_ptr<Graph> decoder;
  // Whether the decoder ignores padding, whatever its inputs suggest.
  bool needs_full_rows = false;
  // Those that the caller has switched off. Others run again once the cache is paged.
  DisabledPasses disabled_passes;
};

struct CacheOptions {
  size_t limit = 0;  // In bytes. Zero takes what memory allows.
  // Whether requests may share steps and prefixes. The last bits of their logits then depend on what else has run.
  bool is_shared = true;
};

// The decoding loop around a model, and its KV cache. Any number of threads may run it at once.
class Generator {
 public:
  static StatusOr<Generator> Compile(Graphs graphs, const CompileContext& context, const CacheOptions& cache = {});

  Generator();
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  // `inputs` go by Hugging Face's names. The prompt is input_ids, unless an encoder reads those; then it is
  // decoder_input_ids, or the start token. `on_tokens` may be empty.
  StatusOr<Results> Run(Tensors inputs, const Settings& settings, const TokenCallback& on_tokens,
                        ThreadPool& pool) const;
  // The same for a cache that is not shared, with padding left where it is, and counted as tokens.
  StatusOr<Results> RunPadded(Tensors inputs, const Settings& settings, ThreadPool& pool) const;

  const Decoder& decoder() const { return decoder_; }
  size_t weight_bytes() const;
  // The longest sequence that the KV cache can hold.
  int64_t cache_positions() const;

 private:
  // Whether the model takes an input of this name from the caller, apart from its prompt.
  bool Takes(std::string_view name) const;
  bool TakesPadding() const;
  StatusOr<Batch> Read(Tensors inputs, const Settings& settings) const;
  Status Encode(Tensors& context, ThreadPool& pool) const;
  // Replaces a batch's start tokens by Whisper's prompts.
  Status PromptWhisper(Batch& batch, const Settings& settings, ThreadPool& pool) const;
  // For each row of a batch, the likeliest of `choices` to follow it.
  StatusOr<Tokens> Likeliest(const Batch& batch, const Settings& settings, const Tokens& choices,
                             ThreadPool& pool) const;
  // A request that may grow to so many rows, of so many new tokens.
  std::unique_ptr<Decoding> Start(const Batch& batch, const Settings& settings, int64_t rows, int64_t new_tokens,
                                  ThreadPool& pool) const;
  // Returns whether the callback lets the run go on.
  StatusOr<bool> Decode(const Batch& batch, const Task& task, const TokenCallback& on_tokens, ThreadPool& pool,
                        Results& results) const;
  // One prompt after another.
  StatusOr<Results> DecodeInTurn(const Batch& batch, Task task, const TokenCallback& on_tokens, ThreadPool& pool) const;

  std::optional<Network> encoder_;
  std::optional<Decoder> first_;
  Decoder decoder_;
  std::unique_ptr<Engine> engine_;
  bool needs_full_rows_ = false;
  bool mixes_rows_ = false;
};

}  // namespace frit::generate
