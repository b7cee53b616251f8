#include "providers/cpu/ml/vocabulary.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "absl/hash/hash.h"
#include "src/base/convert.h"

namespace frit::cpu {
namespace {

// Open addressing, in a table that never grows and is at most a quarter full: a mispredicted second probe costs more
// than all the rest of a search.
template <class Key>
class Positions {
 public:
  Positions() = default;
  explicit Positions(size_t count) : slots_(std::bit_ceil(4 * count + 1)) {}

  void Set(Key key, int64_t position) { slots_[SlotOf(key)] = {key, position}; }
  int64_t Find(Key key) const { return slots_[SlotOf(key)].position; }

 private:
  struct Slot {
    Key key = {};
    int64_t position = Vocabulary::kAbsent;
  };

  size_t SlotOf(Key key) const {
    const size_t mask = slots_.size() - 1;
    size_t index = absl::HashOf(key) & mask;
    while (slots_[index].position != Vocabulary::kAbsent && slots_[index].key != key) index = (index + 1) & mask;
    return index;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1);
};

}  // namespace

struct Vocabulary::Index {
  void AddNumbers(const std::vector<int64_t>& codes) {
    if (codes.empty()) return;
    const auto [low, high] = std::ranges::minmax(codes);
    lowest = low;
    if (const uint64_t span = static_cast<uint64_t>(high) - lowest; span < 8 * codes.size() + 256) {
      dense.resize(span + 2, kAbsent);
      for (int64_t i = 0; i < std::ssize(codes); ++i) dense[codes[i] - lowest] = i;
      return;
    }
    numbers = Positions<int64_t>(codes.size());
    for (int64_t i = 0; i < std::ssize(codes); ++i) numbers.Set(codes[i], i);
  }

  Positions<std::string_view> strings;
  Positions<int64_t> numbers;
  // In place of `numbers` where they lie close together, as labels do: the positions from `lowest` on, then kAbsent.
  std::vector<int64_t> dense;
  uint64_t lowest = 0;
};

StatusOr<Vocabulary> Vocabulary::Of(const ListAttribute& list) {
  Vocabulary vocabulary;
  FRIT_ASSIGN(vocabulary.entries_, list.ToTensor());
  const Tensor& entries = vocabulary.entries_;
  auto index = std::make_shared<Index>();
  if (entries.dtype() == kString) {
    index->strings = Positions<std::string_view>(list.size());
    for (int64_t i = 0; i < list.size(); ++i) index->strings.Set(entries.data<std::string>()[i], i);
  } else {
    std::vector<int64_t> codes(list.size());
    vocabulary.Encode(entries.dtype(), entries.data(), list.size(), codes.data());
    index->AddNumbers(codes);
  }
  vocabulary.index_ = std::move(index);
  return vocabulary;
}

void Vocabulary::Encode(DataType dtype, const void* values, int64_t count, int64_t* codes) const {
  if (kIntegerTypes.contains(entries_.dtype())) return ConvertElements(dtype, values, kInt64, codes, count);
  ConvertElements(dtype, values, kFloat64, codes, count);
  for (int64_t& code : Span<int64_t>(codes, count)) {
    const auto value = std::bit_cast<double>(code);
    if (value == 0) code = 0;
    if (std::isnan(value)) code = -1;
  }
}

void Vocabulary::Find(DataType dtype, const void* values, int64_t count, int64_t* positions) const {
  const Index& index = *index_;
  if (dtype == kString) {
    for (int64_t i = 0; i < count; ++i) positions[i] = index.strings.Find(static_cast<const std::string*>(values)[i]);
    return;
  }
  const int64_t* codes = static_cast<const int64_t*>(values);
  if (dtype != kInt64 || !kIntegerTypes.contains(entries_.dtype())) {
    Encode(dtype, values, count, positions);
    codes = positions;
  }
  if (index.dense.empty()) {
    for (int64_t i = 0; i < count; ++i) positions[i] = index.numbers.Find(codes[i]);
    return;
  }
  const uint64_t lowest = index.lowest, outside = index.dense.size() - 1;
  for (int64_t i = 0; i < count; ++i) positions[i] = index.dense[std::min(codes[i] - lowest, outside)];
}

}  // namespace frit::cpu
