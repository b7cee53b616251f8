#include "src/generate/block_manager.h"

#include <algorithm>

#include "src/ops/transformer/paged_attention.h"

namespace frit::generate {

int64_t BlocksFor(int64_t tokens) { return CeilDiv(tokens, kBlockTokens); }

BlockManager::Key BlockManager::KeyOf(const Sequence& sequence, size_t index, int64_t end) const {
  const int64_t begin = static_cast<int64_t>(index) * kBlockTokens;
  return {index > 0 ? entries_[sequence.blocks[index - 1]].serial : 0,
          Tokens(sequence.tokens.begin() + begin, sequence.tokens.begin() + std::min(end, begin + kBlockTokens))};
}

void BlockManager::Reuse(Sequence& sequence) {
  while (sequence.pending() > 1 && sequence.computed == std::ssize(sequence.blocks) * kBlockTokens) {
    const Key wanted = KeyOf(sequence, sequence.blocks.size(), std::ssize(sequence.tokens) - 1);
    const auto common = [&](Tree::iterator place) -> int64_t {
      if (place == tree_.end() || place->first.first != wanted.first) return 0;
      return std::ranges::mismatch(wanted.second, place->first.second).in1 - wanted.second.begin();
    };
    // The longest common start is that with a neighbour in the order.
    auto best = tree_.lower_bound(wanted);
    if (best != tree_.begin() && common(std::prev(best)) > common(best)) --best;
    if (common(best) == 0) return;
    Use(best->second);
    sequence.blocks.push_back(best->second);
    sequence.computed += common(best);
  }
}

bool BlockManager::Reserve(Sequence& sequence, int64_t count) {
  if (!OwnTail(sequence)) return false;
  while (std::ssize(sequence.blocks) < BlocksFor(sequence.computed + count)) {
    const std::optional<Block> block = Allocate();
    if (!block) return false;
    sequence.blocks.push_back(*block);
  }
  return true;
}

// Of the sequences that share a block after a fork, the last may write to it: it writes past what the others copy.
bool BlockManager::OwnTail(Sequence& sequence) {
  if (sequence.computed % kBlockTokens == 0) return true;
  Block& tail = sequence.blocks[sequence.computed / kBlockTokens];
  if (entries_[tail].users == 1 && !entries_[tail].place) return true;
  const std::optional<Block> copy = Allocate();
  if (!copy) return false;
  ++entries_[tail].readers;
  --entries_[tail].users;
  sequence.tail_source = std::exchange(tail, *copy);
  return true;
}

void BlockManager::Commit(Sequence& sequence, int64_t count) {
  DropTailSource(sequence);
  const int64_t first = sequence.computed / kBlockTokens;
  sequence.computed += count;
  for (int64_t index = first; index < sequence.computed / kBlockTokens; ++index) Publish(sequence, index);
}

// If another sequence has computed the same block meanwhile, this one takes that.
void BlockManager::Publish(Sequence& sequence, size_t index) {
  if (!limits_.keeps_prefixes) return;
  Block& block = sequence.blocks[index];
  const auto [place, is_new] = tree_.emplace(KeyOf(sequence, index, sequence.computed), block);
  if (is_new) {
    entries_[block].place = place;
    entries_[block].serial = ++serials_;
  } else {
    Use(place->second);
    Drop(std::exchange(block, place->second), &Entry::users);
  }
}

Sequence BlockManager::Fork(const Sequence& sequence) {
  for (const Block block : sequence.blocks) Use(block);
  return sequence;
}

void BlockManager::Rewind(Sequence& sequence, int64_t length) {
  // A copy that has not been made yet holds nothing.
  if (sequence.tail_source) length = std::min(length, sequence.computed / kBlockTokens * kBlockTokens);
  DropTailSource(sequence);
  sequence.computed = std::min(sequence.computed, length);
  for (; std::ssize(sequence.blocks) > BlocksFor(sequence.computed); sequence.blocks.pop_back()) {
    Drop(sequence.blocks.back(), &Entry::users);
  }
}

void BlockManager::Retire(Sequence& sequence) {
  Rewind(sequence, sequence.computed);
  if (sequence.computed % kBlockTokens != 0) {
    const Entry& tail = entries_[sequence.blocks.back()];
    if (tail.users == 1 && !tail.place) Publish(sequence, sequence.blocks.size() - 1);
  }
  Rewind(sequence, 0);
}

std::optional<Block> BlockManager::Allocate() {
  const int64_t size = std::ssize(entries_);
  if (free_.empty() && size < (idle_.empty() ? limits_.blocks : std::min(limits_.blocks, limits_.blocks_for_idle))) {
    if (provide_(size + 1)) {
      free_.push_back(static_cast<Block>(size));
      entries_.emplace_back();
    } else {
      limits_.blocks_for_idle = size;
    }
  }
  if (free_.empty() && idle_.empty()) return std::nullopt;
  if (free_.empty()) {
    free_.push_back(idle_.front());
    idle_.pop_front();
    tree_.erase(*entries_[free_.back()].place);
  }
  const Block block = free_.back();
  free_.pop_back();
  entries_[block] = {.users = 1};
  return block;
}

void BlockManager::Use(Block block) {
  Entry& entry = entries_[block];
  ++entry.users;
  if (entry.idle) idle_.erase(*std::exchange(entry.idle, std::nullopt));
}

void BlockManager::Drop(Block block, int Entry::* count) {
  Entry& entry = entries_[block];
  --(entry.*count);
  if (entry.users > 0 || entry.readers > 0) return;
  if (entry.place) {
    entry.idle = idle_.insert(idle_.end(), block);
  } else {
    free_.push_back(block);
  }
}

void BlockManager::DropTailSource(Sequence& sequence) {
  if (sequence.tail_source) Drop(*std::exchange(sequence.tail_source, std::nullopt), &Entry::readers);
}

}  // namespace frit::generate
