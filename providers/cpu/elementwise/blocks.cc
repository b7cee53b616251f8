#include "providers/cpu/elementwise/blocks.h"

#include <cstring>
#include <limits>
#include <numeric>

namespace frit::cpu {
namespace {

using Runs = BroadcastReader::Runs;

// Shorter runs are copied an element at a time.
constexpr int64_t kShortestCopy = 16;
// The most elements that a function takes in one step.
constexpr int64_t kWidestStep = 64;

template <class Word>
void GatherElements(const Runs& runs, const std::byte* source, int64_t count, std::byte* target) {
  const uint16_t* starts = runs.starts.data();
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * sizeof(Word), source + starts[i] * sizeof(Word), sizeof(Word));
  }
}

template <class Word>
void CopyRuns(const Runs& runs, const std::byte* source, int64_t count, std::byte* target) {
  const uint16_t* start = runs.starts.data();
  for (int64_t done = 0; done < count; done += runs.length) {
    std::memcpy(target + done * sizeof(Word), source + *start++ * sizeof(Word), runs.length * sizeof(Word));
  }
}

// Writes whole chunks. Each run covers what the one before wrote in excess.
template <class Word>
void RepeatElements(const Runs& runs, const std::byte* source, int64_t count, std::byte* target) {
  using Half = uint64_t __attribute__((vector_size(BroadcastReader::kExcess / 2)));
  constexpr uint64_t kRepeater = std::numeric_limits<uint64_t>::max() / std::numeric_limits<Word>::max();
  const uint16_t* start = runs.starts.data();
  const size_t bytes = std::min(runs.length, count) * sizeof(Word);
  for (const std::byte* end = target + count * sizeof(Word); target < end; target += bytes) {
    Word element;
    std::memcpy(&element, source + *start++ * sizeof(Word), sizeof(Word));
    const Half half = {element * kRepeater, element * kRepeater};
    for (size_t done = 0; done < bytes; done += 2 * sizeof(half)) {
      std::memcpy(target + done, &half, sizeof(half));
      std::memcpy(target + done + sizeof(half), &half, sizeof(half));
    }
  }
}

template <class Word>
auto ChooseSpread(int64_t length, bool repeats) {
  return length == 1 ? GatherElements<Word> : repeats ? RepeatElements<Word> : CopyRuns<Word>;
}

}  // namespace

BroadcastReader::BroadcastReader(Span<const int64_t> extents, Span<const int64_t> strides, size_t width)
    : width_(width) {
  const bool repeats = strides[0] == 0;
  size_t axis = 0;
  for (; axis < extents.size() && (extents[axis] == 1 || strides[axis] == (repeats ? 0 : runs_.length)); ++axis) {
    runs_.length *= extents[axis];
  }
  if (axis == extents.size() && (!repeats || runs_.length == 1)) return;
  if (!repeats && runs_.length < kShortestCopy) {
    runs_.length = 1;
    axis = 0;
  }
  std::vector<uint16_t>& starts = runs_.starts;
  for (starts = {0}; axis < extents.size(); ++axis) {
    const size_t inside = starts.size();
    starts.resize(inside * extents[axis]);
    for (size_t i = inside; i < starts.size(); ++i) starts[i] = starts[i - inside] + strides[axis];
  }
  spread_ = (width == 1   ? ChooseSpread<uint8_t>
             : width == 2 ? ChooseSpread<uint16_t>
             : width == 4 ? ChooseSpread<uint32_t>
                          : ChooseSpread<uint64_t>)(runs_.length, repeats);
}

Blocks::Blocks(const Shape& result, Span<const Shape> operands, int64_t limit) : strides_(operands.size()) {
  std::vector<Shape> strides;
  for (const Shape& shape : operands) strides.push_back(BroadcastStrides(shape, result.size()));
  for (size_t axis = result.size(); axis-- > 0;) {
    if (result[axis] == 1) continue;
    bool continues = !extents_.empty();
    for (size_t i = 0; continues && i < strides.size(); ++i) {
      continues = strides[i][axis] == extents_.back() * strides_[i].back();
    }
    if (continues) {
      extents_.back() *= result[axis];
      continue;
    }
    extents_.push_back(result[axis]);
    for (size_t i = 0; i < strides.size(); ++i) strides_[i].push_back(strides[i][axis]);
  }
  if (extents_.empty()) {
    extents_ = {1};
    std::ranges::fill(strides_, Shape{0});
  }

  while (cut_ + 1 < extents_.size() && extents_[cut_] <= limit / slab_) slab_ *= extents_[cut_++];
  steps_ = limit / slab_;
  // Whole vectors, where so many steps fit.
  int64_t multiple = kWidestStep / std::gcd(slab_, kWidestStep);
  while (multiple > steps_) multiple /= 2;
  steps_ = std::min(steps_ - steps_ % multiple, extents_[cut_]);
  count_ = CeilDiv(extents_[cut_], steps_) * ElementCount(Span<const int64_t>(extents_).subspan(cut_ + 1));
}

BroadcastReader Blocks::Reader(size_t operand, size_t width) const {
  Shape extents(extents_.begin(), extents_.begin() + cut_);
  extents.push_back(steps_);
  return {extents, strides_[operand], width};
}

Blocks::Cursor Blocks::At(int64_t block) const {
  Cursor cursor = {.size = size(), .position = Shape(extents_.size() - cut_)};
  if (block == 0) return cursor;
  const int64_t blocks_per_row = CeilDiv(extents_[cut_], steps_);
  int64_t row = block / blocks_per_row;
  cursor.position[0] = block % blocks_per_row * steps_;
  cursor.begin = (row * extents_[cut_] + cursor.position[0]) * slab_;
  cursor.size = SizeAt(cursor.position[0]);
  for (size_t i = 1; i < cursor.position.size(); row /= extents_[cut_ + i], ++i) {
    cursor.position[i] = row % extents_[cut_ + i];
  }
  return cursor;
}

}  // namespace frit::cpu
