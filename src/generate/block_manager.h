#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "src/generate/settings.h"

namespace frit::generate {

// Room for the keys and values of kBlockTokens tokens, in every layer.
using Block = int32_t;

int64_t BlocksFor(int64_t tokens);

// What a decoder's recurrent layers hold after some tokens. It never changes.
using State = std::shared_ptr<const struct StateTensors>;

// Tokens, and the blocks that hold their keys and values.
struct Sequence {
  int64_t pending() const { return std::ssize(tokens) - computed; }

  Tokens tokens;
  uint64_t salt = 0;     // It finds the prefixes of sequences with the same.
  int64_t computed = 0;  // The first so many are in the blocks.
  std::vector<Block> blocks;
  // Where the computed tokens of the block that it will write next still lie. The step that writes copies them.
  std::optional<Block> tail_source;
  State state;           // After the computed tokens; null before the first.
  State next_state;      // A step leaves it here.
  bool is_long = false;  // As in LongRope. The same tokens then have other keys.
};

// Decides which sequence has which block of the KV cache. It touches no tensor, and is for one thread at a time.
//
// Sequences share the blocks of a common start, and one that would write to a shared block gets a copy. Blocks that are
// finished form a tree of prefixes, in which a new sequence finds what has been computed before. A block of the tree
// that no sequence uses is idle, and stays until its room is needed. A recurrent state cannot be taken back, so with
// one a prefix counts only up to a block whose end has a snapshot of the state.
class BlockManager {
 public:
  struct Limits {
    int64_t blocks;
    // The cache grows to this size rather than evict an idle block.
    int64_t blocks_for_idle;
    bool keeps_prefixes;
    std::optional<int64_t> snapshots;  // Empty if the decoder has no state.
  };
  // Makes sure that there is memory for so many blocks, and returns whether there is.
  using Provide = std::function<bool(int64_t blocks)>;

  BlockManager(Limits limits, Provide provide);

  int64_t limit() const { return limits_.blocks; }
  bool has_states() const { return limits_.snapshots.has_value(); }
  // The blocks that are free or idle, or that the cache may still grow by.
  int64_t available() const { return limits_.blocks - std::ssize(busy_); }

  // Takes from the tree what it has of the pending tokens, short of the last, whose logits are wanted.
  void Reuse(Sequence& sequence);
  // Gives the sequence blocks of its own for `count` more tokens, and returns how many of those it has room for.
  int64_t Reserve(Sequence& sequence, int64_t count);

  // The rest cannot fail, even when memory runs out.

  // After a step has written them.
  void Commit(Sequence& sequence, int64_t count);
  // Makes the copy of a sequence a user of its blocks.
  void Share(const Sequence& copy);
  // Gives up the blocks past the first `length` tokens, which become pending again. With a state it may go back
  // further.
  void Rewind(Sequence& sequence, int64_t length);
  // Rewinds to the start, and leaves all that was computed in the tree.
  void Retire(Sequence& sequence);

 private:
  // A block's parent, by its serial number, and its tokens. So the children of a block lie together, in the order of
  // their tokens, and no two prefixes can be mistaken for each other.
  using Key = std::pair<int64_t, Tokens>;
  using Tree = std::map<Key, Block>;

  struct Entry {
    int users = 0;
    int readers = 0;  // Sequences whose tail_source it is.
    int64_t serial = 0;
    std::optional<Tree::iterator> place;
    State snapshot;
    bool ends_a_reply = false;        // The snapshot is from decoding, and the next block's will replace it.
    std::list<Block>::iterator node;  // In one of the three lists.
  };

  Key KeyOf(const Sequence& sequence, size_t index, int64_t end) const;
  void Grow();
  std::optional<Block> Allocate();
  void Use(Block block);
  // Lowers one of the block's counts.
  void Drop(Block block, int Entry::* count);
  void DropTailSource(Sequence& sequence);
  bool OwnTail(Sequence& sequence);
  void Publish(Sequence& sequence, size_t index);
  void KeepSnapshot(const Sequence& sequence, bool is_decoding);
  void DropSnapshot(Block block);
  void RewindToSnapshot(Sequence& sequence);

  Limits limits_;
  Provide provide_;
  std::vector<Entry> entries_;
  std::list<Block> free_, busy_;
  std::list<Block> idle_;         // The longest idle first, and so a block before its parent.
  std::vector<Block> snapshots_;  // The longest unused first.
  Tree tree_;
  int64_t serials_ = 0;
};

}  // namespace frit::generate
