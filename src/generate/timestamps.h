#pragma once

#include <cstdint>

#include "src/base/shape.h"

// The rules for Whisper's timestamps that transformers and ONNX Runtime share. Its vocabulary has the text tokens, the
// end token, other special tokens, and from `first` on the timestamps in ascending order.
namespace frit::generate {

// Bans those tokens from `begin` up to `end` that exist.
void BanRange(int64_t begin, int64_t end, Span<float> scores);

// After the first, timestamps come in pairs, which close one segment and open the next. They never go back.
void PairTimestamps(Span<const int64_t> written, int64_t end_token, int64_t first, Span<float> scores);

// If all timestamps together are likelier than any other token, one of them must come next.
void PreferTimestamps(int64_t first, Span<float> scores);

}  // namespace frit::generate
