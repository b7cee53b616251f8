#pragma once

#include "src/generate/block_manager.h"
#include "src/generate/long_rope.h"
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
  bool running = false;   // It is in a step that has not ended.
  bool expected = false;  // The last step has answered it, and it will soon want another.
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
  // Besides those, for prompts that then are done. So a short prompt need not wait for the end of a long one.
  static constexpr int64_t kShortPromptTokens = 128;

  explicit Scheduler(BlockManager blocks, std::optional<LongRope> long_rope = {})
      : blocks_(std::move(blocks)), long_rope_(long_rope) {}

  int64_t block_limit() const { return blocks_.limit(); }
  const std::vector<Request*>& requests() const { return requests_; }

  void Add(Request& request);
  void Remove(Request& request);
  // Forks and drops the request's rows, and gives each one more token.
  void Continue(Request& request, const Continuation& next);

  // A step for all requests that wait. It is empty if none can go on. With a recurrent state, its chunks are equally
  // long: it has one prompt's, or the next token of every other row, and the two kinds take turns.
  Chunks NextForAll();
  // A step of all the pending tokens of one request, once the cache has room for its worst case.
  Chunks NextApart(Request& request);
  // A step that failed changes no sequence. If it was shared, its requests then take one step each alone.
  void Complete(const Chunks& step, const Status& status);

 private:
  // What a step may still take.
  struct Room {
    int64_t prompt_tokens;
    bool single_tokens;
    int64_t short_prompt_tokens = 0;
  };

  bool IsOldestAdmitted(const Request& request) const;
  bool Admit(Request& request);
  bool PreemptYoungerThan(const Request& request);
  void Release(Request& request);
  // Returns whether the cache had room.
  bool AddChunks(Request& request, Room& room, Chunks& step);
  int64_t ChunkSize(const Sequence& row, const Room& room) const;
  Chunks NextOf(bool suspects, Room room);
  bool IsLong(const Sequence& row) const { return long_rope_ && std::ssize(row.tokens) > long_rope_->threshold; }

  BlockManager blocks_;
  std::optional<LongRope> long_rope_;
  bool is_prompts_turn_ = true;
  std::vector<Request*> requests_;  // The oldest first.
};

// The error of a request that the KV cache cannot hold even alone.
Status CacheTooSmall(int64_t block_limit);

}  // namespace frit::generate
