#pragma once

#include <cstdint>
#include <memory>

#include "src/ops/ml/lists.h"

namespace frit::cpu {

// Finds strings or numbers in a fixed list. Of equal entries the last counts, and NaN equals NaN.
class Vocabulary {
 public:
  static constexpr int64_t kAbsent = -1;

  static StatusOr<Vocabulary> Of(const ListAttribute& list);

  const Tensor& entries() const { return entries_; }
  // What Find costs for one value, as ThreadPool::ForRanges counts.
  int64_t cost() const { return entries_.dtype() == kString ? 512 : 64; }
  // `values` are strings if and only if the entries are. For a list of integers, they are truncated.
  void Find(DataType dtype, const void* values, int64_t count, int64_t* positions) const;

 private:
  struct Index;

  // Writes integers that are equal where the values are.
  void Encode(DataType dtype, const void* values, int64_t count, int64_t* codes) const;

  Tensor entries_;
  std::shared_ptr<const Index> index_;
};

}  // namespace frit::cpu
