#include "src/generate/states.h"

#include <algorithm>

#include "src/ops/transformer/paged_attention.h"

namespace frit::generate {
namespace {

// In most steps the rows are those of the step before, and still lie side by side in its output.
StatusOr<Tensor> Stacked(const Cache& cache, size_t index, const Chunks& step) {
  const Shape shape = cache.ShapeFor(std::ssize(step), 0);
  const size_t bytes = ElementCount(cache.ShapeFor(1, 0)) * ElementSize(cache.dtype);
  const auto row = [&](size_t i) -> const std::byte* {
    const State& state = step[i].sequence().state;
    return state != nullptr ? state->tensors[index].data<std::byte>() : nullptr;
  };
  bool are_adjacent = row(0) != nullptr;
  for (size_t i = 1; are_adjacent && i < step.size(); ++i) are_adjacent = row(i) == row(i - 1) + bytes;
  if (are_adjacent) return Tensor::Borrow(cache.dtype, shape, row(0));

  FRIT_ASSIGN(Tensor stacked, Tensor::Allocate(cache.dtype, shape));
  for (size_t i = 0; i < step.size(); ++i) {
    std::byte* target = stacked.mutable_data<std::byte>() + i * bytes;
    row(i) != nullptr ? std::copy_n(row(i), bytes, target) : std::fill_n(target, bytes, std::byte{0});
  }
  return stacked;
}

}  // namespace

Status FeedStates(const Signature& signature, const Chunks& step, Tensors& feeds) {
  size_t index = 0;
  for (const Cache& cache : signature.caches) {
    if (!cache.is_state) continue;
    FRIT_ASSIGN(feeds[cache.past], Stacked(cache, index++, step));
  }
  return OkStatus();
}

Status KeepStates(const Signature& signature, const Chunks& step, const Tensors& outputs) {
  for (size_t row = 0; row < step.size() && signature.has_state(); ++row) {
    Sequence& sequence = step[row].request->rows[step[row].row];
    // A snapshot would keep the other rows alive.
    const bool may_be_kept = (sequence.computed + step[row].count) % kBlockTokens == 0 && step.size() > 1;
    auto state = std::make_shared<StateTensors>();
    for (const Cache& cache : signature.caches) {
      if (!cache.is_state) continue;
      FRIT_ASSIGN(const Tensor present, Find(outputs, cache.present));
      const Shape shape = cache.ShapeFor(std::ssize(step), 0);
      FRIT_REQUIRE(present.dtype() == cache.dtype && present.shape() == shape, "output '", cache.present, "' is ",
                   present.dtype(), ToString(present.shape()), ", expected ", cache.dtype, ToString(shape));
      const Tensor own = present.Part(present.bytes() / step.size() * row, cache.ShapeFor(1, 0));
      FRIT_ASSIGN(state->tensors.emplace_back(), may_be_kept ? own.Clone() : own.Owned());
    }
    sequence.next_state = std::move(state);
  }
  return OkStatus();
}

}  // namespace frit::generate
