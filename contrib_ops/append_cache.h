#pragma once

#include "src/ops/builder.h"

// A KV cache whose rows differ in length. `past` is [batch, heads, stored, size] and `added` is [batch, heads, tokens,
// size]. The result is [batch, heads, capacity, size], and holds in row b the first starts[b] tokens of the past, and
// then the added ones. `capacity` is an int64 vector of one element.
namespace frit::contrib {

// Zeros follow the added tokens. `past` may be null.
Value* CopyCache(Builder& b, Value* past, Value* added, Value* starts, Value* capacity);

// frit.AppendCache, which may work in place if the past has the result's shape. It then leaves whatever follows the
// added tokens, NaN included, so that must not be read.
Value* AppendCache(Builder& b, Value* past, Value* added, Value* starts, Value* capacity);

// The `count` tokens of each row b of a cache that start at firsts[b]. Past its end, the last one repeats.
Value* CacheFrom(Builder& b, Value* cache, Value* firsts, Value* count);

void DefineAppendCache(OpRegistry& ops);

}  // namespace frit::contrib
