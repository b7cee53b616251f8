#pragma once

#include "src/generate/decoder.h"

namespace frit::generate {

// The keys and values of one batch's tokens so far: in stores where the decoder appends in place, and otherwise as the
// outputs of its latest step.
class Past {
 public:
  Past(const Decoder& decoder, int64_t prompts);

  // Adds the inputs for a step of `added` tokens in each row.
  Status Feed(int64_t added, Tensors& feeds);
  // Takes the caches that are not in stores from a step's outputs.
  Status Keep(const Tensors& outputs);
  // Fills the stores from the outputs of a first step that ran on another decoder.
  Status Import(const Tensors& outputs);
  // Row i continues what was row sources[i].
  Status Select(Span<const int64_t> sources);

 private:
  int64_t rows() const { return slots_.shape()[0]; }
  int64_t length() const { return slots_.shape()[1]; }
  bool IsStored(size_t cache) const;
  Status Grow(int64_t capacity);
  // Makes room in the stores, and gives each row its slots, for `added` more tokens.
  Status Extend(int64_t added);

  const Decoder& decoder_;
  int64_t prompts_;
  std::vector<Tensor> caches_;
  std::vector<Tensor> stores_;
  Tensor slots_;
  int64_t filled_ = 0;
  int64_t capacity_ = 0;
};

}  // namespace frit::generate
