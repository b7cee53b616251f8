#pragma once

#include "src/ops/op_def.h"

// frit.Search: a whole decoding loop as one node. Its bodies are `decoder`, and optionally `init_decoder` and
// `encoder`. Inputs, attributes and conventions are those of ONNX Runtime's BeamSearch, WhisperBeamSearch and Sampling
// together. It is a beam search if num_beams is given, and otherwise greedy unless do_sample is set. It is Whisper's if
// input_ids holds floats, the spectrogram. src/generate runs it.
namespace frit::ops {

enum SearchInput : uint8_t {
  kInputIds,
  kMaxLength,
  kMinLength,
  kNumBeams,
  kNumReturnSequences,
  kLengthPenalty,
  kRepetitionPenalty,
  kVocabMask,
  kPrefixVocabMask,
  kAttentionMask,
  kDecoderInputIds,
  kPresenceMask,
  kSeed,
  kLogitsProcessor,
  kExtraDecodingIds,
  kTemperature,
};

// The bodies, and the attributes that every kind of search has.
OpDef& AddLoopAttributes(OpDef& def);

// Whisper's special tokens.
OpDef& AddWhisperAttributes(OpDef& def);

void DefineSearch(OpRegistry& ops);

}  // namespace frit::ops
