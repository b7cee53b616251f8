#include "src/generate/block_manager.h"

#include <algorithm>
#include <bit>

#include "src/ops/transformer/paged_attention.h"

namespace frit::generate {

int64_t BlocksFor(int64_t tokens) { return CeilDiv(tokens, kBlockTokens); }

BlockManager::BlockManager(Limits limits, Provide provide) : limits_(limits), provide_(std::move(provide)) {
  snapshots_.reserve(limits_.snapshots.value_or(0) + 1);
}

BlockManager::Key BlockManager::KeyOf(const Sequence& sequence, size_t index, int64_t end) const {
  const int64_t begin = static_cast<int64_t>(index) * kBlockTokens;
  // Negative, unlike any serial number.
  const int64_t root = ~static_cast<int64_t>(sequence.salt >> 2 << 1 | (sequence.is_long ? 1 : 0));
  return {index > 0 ? entries_[sequence.blocks[index - 1]].serial : root,
          Tokens(sequence.tokens.begin() + begin, sequence.tokens.begin() + std::min(end, begin + kBlockTokens))};
}

void BlockManager::Reuse(Sequence& sequence) {
  if (has_states() && !sequence.blocks.empty()) return;
  while (sequence.pending() > 1 && sequence.computed == std::ssize(sequence.blocks) * kBlockTokens) {
    const Key wanted = KeyOf(sequence, sequence.blocks.size(), std::ssize(sequence.tokens) - 1);
    const auto common = [&](Tree::iterator place) -> int64_t {
      if (place == tree_.end() || place->first.first != wanted.first) return 0;
      return std::ranges::mismatch(wanted.second, place->first.second).in1 - wanted.second.begin();
    };
    // The longest common start is that with a neighbour in the order.
    auto best = tree_.lower_bound(wanted);
    if (best != tree_.begin() && common(std::prev(best)) > common(best)) --best;
    if (common(best) == 0) break;
    sequence.blocks.push_back(best->second);
    Use(best->second);
    sequence.computed += common(best);
  }
  if (has_states()) RewindToSnapshot(sequence);
}

int64_t BlockManager::Reserve(Sequence& sequence, int64_t count) {
  if (!OwnTail(sequence)) return 0;
  while (std::ssize(sequence.blocks) < BlocksFor(sequence.computed + count)) {
    sequence.blocks.reserve(std::bit_ceil(sequence.blocks.size() + 1));  // So that no block is lost.
    const std::optional<Block> block = Allocate();
    if (!block) return std::ssize(sequence.blocks) * kBlockTokens - sequence.computed;
    sequence.blocks.push_back(*block);
  }
  return count;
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
  sequence.state = std::move(sequence.next_state);
  if (has_states() && sequence.computed % kBlockTokens == 0) KeepSnapshot(sequence, count == 1);
}

void BlockManager::KeepSnapshot(const Sequence& sequence, bool is_decoding) {
  const size_t index = sequence.computed / kBlockTokens - 1;
  const Block block = sequence.blocks[index];
  if (index > 0 && is_decoding && entries_[sequence.blocks[index - 1]].ends_a_reply) {
    DropSnapshot(sequence.blocks[index - 1]);
  }
  DropSnapshot(block);
  entries_[block].snapshot = sequence.state;
  entries_[block].ends_a_reply = is_decoding;
  snapshots_.push_back(block);
  if (std::ssize(snapshots_) > limits_.snapshots) DropSnapshot(snapshots_.front());
}

void BlockManager::DropSnapshot(Block block) {
  if (std::exchange(entries_[block].snapshot, nullptr) != nullptr) std::erase(snapshots_, block);
}

void BlockManager::RewindToSnapshot(Sequence& sequence) {
  for (; !sequence.blocks.empty(); sequence.blocks.pop_back()) {
    const Block last = sequence.blocks.back();
    if (std::ssize(sequence.blocks) * kBlockTokens <= sequence.computed && entries_[last].snapshot != nullptr) break;
    Drop(last, &Entry::users);
  }
  sequence.computed = std::ssize(sequence.blocks) * kBlockTokens;
  sequence.state = sequence.blocks.empty() ? nullptr : entries_[sequence.blocks.back()].snapshot;
  if (sequence.state == nullptr) return;
  std::erase(snapshots_, sequence.blocks.back());
  snapshots_.push_back(sequence.blocks.back());
}

// If another sequence has computed the same block meanwhile, this one takes that.
void BlockManager::Publish(Sequence& sequence, size_t index) try {
  if (!limits_.keeps_prefixes) return;
  Block& block = sequence.blocks[index];
  const auto [place, is_new] = tree_.emplace(KeyOf(sequence, index, sequence.computed), block);
  if (is_new) {
    entries_[block].place = place;
  } else {
    Use(place->second);
    Drop(std::exchange(block, place->second), &Entry::users);
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the block is then only not found again.
}

void BlockManager::Share(const Sequence& copy) {
  for (const Block block : copy.blocks) Use(block);
}

void BlockManager::Rewind(Sequence& sequence, int64_t length) {
  // A copy that has not been made yet holds nothing.
  if (sequence.tail_source) length = std::min(length, sequence.computed / kBlockTokens * kBlockTokens);
  DropTailSource(sequence);
  sequence.computed = std::min(sequence.computed, length);
  if (has_states()) RewindToSnapshot(sequence);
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

void BlockManager::Grow() {
  const int64_t size = std::ssize(entries_);
  if (size >= (idle_.empty() ? limits_.blocks : std::min(limits_.blocks, limits_.blocks_for_idle))) return;
  if (!provide_(size + 1)) {
    limits_.blocks_for_idle = size;
    return;
  }
  std::list<Block> node = {static_cast<Block>(size)};
  entries_.push_back({.node = node.begin()});
  free_.splice(free_.end(), node);
}

std::optional<Block> BlockManager::Allocate() {
  if (free_.empty()) Grow();
  std::list<Block>& source = !free_.empty() ? free_ : idle_;
  if (source.empty()) return std::nullopt;
  const Block block = source.front();
  Entry& entry = entries_[block];
  if (entry.place) tree_.erase(*entry.place);
  DropSnapshot(block);
  busy_.splice(busy_.end(), source, entry.node);
  entry = {.users = 1, .serial = ++serials_, .node = entry.node};
  return block;
}

void BlockManager::Use(Block block) {
  Entry& entry = entries_[block];
  if (entry.users++ == 0 && entry.readers == 0) busy_.splice(busy_.end(), idle_, entry.node);
}

void BlockManager::Drop(Block block, int Entry::* count) {
  Entry& entry = entries_[block];
  --(entry.*count);
  if (entry.users > 0 || entry.readers > 0) return;
  // The latest free block is used first, as it may still be in the processor's cache.
  entry.place ? idle_.splice(idle_.end(), busy_, entry.node) : free_.splice(free_.begin(), busy_, entry.node);
}

void BlockManager::DropTailSource(Sequence& sequence) {
  if (sequence.tail_source) Drop(*std::exchange(sequence.tail_source, std::nullopt), &Entry::readers);
}

}  // namespace frit::generate
