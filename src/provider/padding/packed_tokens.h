#pragma once

#include "src/ops/attention.h"
#include "src/ops/op_def.h"

// The operators that let an encoder run on its real tokens alone, packed end to end as [1, tokens, width].
namespace frit::padding {

// frit.FindTokens(padding, gate?) reads an attention mask or bias of shape [batch, 1, 1, length]. It keeps each token
// that has weight as a key, the positions in its attribute `rows`, those at which the gate is true, and all of a
// sequence in which no key stands out. With `coarse` it rounds their number up with tokens of no sequence, so that
// a device meets few different numbers of tokens.
enum FoundTokens : uint8_t {
  kSources,     // [tokens]: where each is in the flattened batch.
  kPlaces,      // [batch, length]: where each position is among the tokens; -1 if it is dropped.
  kRealPlaces,  // The same, with -1 for all padding, kept or not.
  kStarts,      // [batch + 1]: where each sequence starts among them.
};
const OpDef& FindTokensOp();

// frit.UnpackTokens(packed, places) gives [batch, length, width], with zeros where the place is -1.
const OpDef& UnpackTokensOp();

// frit.PackedAttention is frit.Attention with merged heads, within each sequence. Its inputs after the mask are the
// starts, which a plan is keyed on unless they are data, and the places. Rows of no sequence are not written.
enum PackedAttentionInput : uint8_t { kSequenceStarts = kMask + 1, kTokenPlaces };
const OpDef& PackedAttentionOp(bool starts_are_data);

}  // namespace frit::padding
