#pragma once

#include "src/generate/block_manager.h"
#include "src/generate/search.h"

namespace frit::generate {

// The sequences of one call, which advance together: its prompts, and later their beams or samples.
struct Request {
  std::vector<Sequence> rows;
  // For a request that runs apart, and so cannot be computed again: the most blocks that it may need.
  int64_t worst_case = 0;

  // Whether it waits for steps to compute its pending tokens. Afterwards `status` tells how they went.
  bool waiting = false;
  Status status;
  int64_t computed = 0;  // Tokens that steps have run for it.

  bool admitted = false;  // Whether it may hold blocks.
  bool suspect = false;   // It was in a shared step that failed.
};

// The next tokens of one sequence.
struct Chunk {
  const Sequence& sequence() const { return request->rows[row]; }
  bool is_last() const { return count == sequence().pending(); }

  Request* request;
  size_t row;
  int64_t count;
};

// What one run of the model computes. The chunks of a request lie together, in the order of its rows.
using Chunks = std::vector<Chunk>;

// Decides what each step computes. It touches no tensor, and is for one thread at a time.
//
// Requests are served in the order in which they came. One is admitted when the cache has room for its prompts. If the
// cache fills later, the youngest gives up its blocks, and is admitted and computed again; so the oldest always ends.
class Scheduler {
 public:
  // The most tokens of prompts in a step. While other requests are decoding it is fewer, as they wait for the step.
  static constexpr int64_t kPromptTokens = 512;
  static constexpr int64_t kPromptTokensBesideDecoding = 128;

  explicit Scheduler(BlockManager blocks) : blocks_(std::move(blocks)) {}

  int64_t block_limit() const { return blocks_.limit(); }

  void Add(Request& request) { requests_.push_back(&request); }
  void Remove(Request& request);
  // Forks and drops the request's rows, and gives each one more token.
  void Continue(Request& request, const Continuation& next);

  // A step for all requests that wait. It is empty if none can go on.
  Chunks NextForAll();
  // A step of all the pending tokens of one request, once the cache has room for its worst case.
  Chunks NextApart(Request& request);
  // A step that failed changes no sequence. If it was shared, its requests then take one step each alone.
  void Complete(const Chunks& step, const Status& status);

 private:
  bool IsOldestAdmitted(const Request& request) const;
  bool Admit(Request& request);
  bool PreemptYoungerThan(const Request& request);
  void Release(Request& request);
  // Returns whether the cache had room.
  bool AddChunks(Request& request, int64_t& budget, Chunks& step);
  Chunks NextOf(bool suspects);

  BlockManager blocks_;
  std::vector<Request*> requests_;  // The oldest first.
};

// The error of a request that the KV cache cannot hold even alone.
Status CacheTooSmall(int64_t block_limit);

}  // namespace frit::generate
