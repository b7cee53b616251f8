#pragma once

#include "src/generate/network.h"
#include "src/generate/settings.h"

namespace frit::generate {

// The inputs of one call.
struct Batch {
  // Checks the decoder's prompts and their mask, which may be undefined. Their padding counts as tokens.
  static StatusOr<Batch> Of(const Tensor& tokens, const Tensor& mask, Tensors context,
                            std::optional<int64_t> vocabulary);

  // Takes the padding out of the prompts and the sources, as transformers does. If the context holds an encoder's
  // tokens, those are the sources, and their padding goes to the right.
  Status DropPadding(bool has_encoder);
  // Puts prompts of one length in place of the present ones.
  Status ReplacePrompts(std::vector<Tokens> replacements);

  bool has_padding() const;
  // One prompt without its padding.
  StatusOr<Batch> Alone(int64_t row) const;

  Tensor tokens, mask;  // int64 [prompts, length]
  std::vector<Tokens> prompts;
  std::vector<Tokens> sources;  // As in Prefix.
  Tensors context;              // All else that the model takes.
};

// An encoder's inputs go by two sets of names, and its mask may be left out.
Status CompleteEncoderInputs(Tensors& context);

StatusOr<Tensor> Filled(Shape shape, int64_t value);

}  // namespace frit::generate
