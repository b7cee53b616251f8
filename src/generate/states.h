#pragma once

#include "src/generate/network.h"
#include "src/generate/scheduler.h"

// The recurrent states of sequences, into and out of a shared step that has a row for each chunk.
namespace frit::generate {

// One row of each of the signature's caches that is a state.
struct StateTensors {
  std::vector<Tensor> tensors;
};

Status FeedStates(const Signature& signature, const Chunks& step, Tensors& feeds);
// Leaves each sequence's in its next_state.
Status KeepStates(const Signature& signature, const Chunks& step, const Tensors& outputs);

}  // namespace frit::generate
