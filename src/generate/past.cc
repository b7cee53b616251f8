#include "src/generate/past.h"

#include <algorithm>
#include <numeric>

#include "src/runtime/device_set.h"

namespace frit::generate {
namespace {

// Stores grow by half when they are full, and in multiples of this, so that their shapes recur.
constexpr int64_t kLeastGrowth = 256;

// Copies the first `length` slots of each head into a store. The source's heads start from its head `first`.
Status CopySlots(DeviceSet& devices, const Tensor& source, int64_t first, int64_t length, const Tensor& store) {
  const auto slots_of = [&](const Tensor& heads, int64_t head) {
    const int64_t size = heads.shape().back();
    const size_t offset = head * heads.shape().end()[-2] * size * ElementSize(heads.dtype());
    return Tensor::Borrow(heads.dtype(), {length, size}, heads.data<std::byte>() + offset).On(heads.device());
  };
  for (int64_t head = 0; length > 0 && head < store.shape()[0] * store.shape()[1]; ++head) {
    FRIT_TRY(devices.Copy(slots_of(source, first + head), slots_of(store, head)));
  }
  return OkStatus();
}

}  // namespace

Past::Past(const Decoder& decoder, int64_t prompts)
    : decoder_(decoder), prompts_(prompts), stores_(decoder.stores.size()), slots_(Phantom(kInt64, {prompts, 0})) {
  for (const Cache& cache : decoder.signature.caches)
    caches_.push_back(Phantom(cache.dtype, cache.ShapeFor(prompts, 0)));
}

bool Past::IsStored(size_t cache) const { return std::ranges::count(decoder_.stores, cache, &Store::cache) > 0; }

Status Past::Grow(int64_t capacity) {
  // One store at a time, so that only that one is held twice.
  for (size_t i = 0; i < stores_.size(); ++i) {
    const Value& input = *decoder_.stores[i].input;
    const Shape& shape = decoder_.signature.caches[decoder_.stores[i].cache].shape;
    Tensor grown;
    FRIT_TRY(decoder_.step.program().WithDevices([&](DeviceSet& devices) -> Status {
      FRIT_ASSIGN(grown,
                  devices.Allocate(input.device, input.dtype(), {prompts_, shape.end()[-3], capacity, shape.back()}));
      return CopySlots(devices, stores_[i], 0, filled_, grown);
    }));
    stores_[i] = std::move(grown);
  }
  capacity_ = capacity;
  return OkStatus();
}

Status Past::Extend(int64_t added) {
  const int64_t group = rows() / prompts_;
  if (const int64_t needed = filled_ + group * added; needed > capacity_) {
    FRIT_TRY(Grow(RoundUp(needed + std::max(needed / 2, kLeastGrowth), kLeastGrowth)));
  }
  FRIT_ASSIGN(Tensor slots, Tensor::Allocate(kInt64, {rows(), length() + added}));
  int64_t* target = slots.mutable_data<int64_t>();
  for (int64_t row = 0; row < rows(); ++row, target += added) {
    target = std::copy_n(slots_.data<int64_t>() + row * length(), length(), target);
    std::iota(target, target + added, filled_ + row % group);
  }
  slots_ = std::move(slots);
  filled_ += group * added;
  return OkStatus();
}

Status Past::Feed(int64_t added, Tensors& feeds) {
  const std::vector<Cache>& caches = decoder_.signature.caches;
  for (size_t i = 0; i < caches.size(); ++i) {
    feeds[caches[i].past] = IsStored(i) ? Phantom(caches[i].dtype, caches[i].ShapeFor(rows(), length())) : caches_[i];
  }
  feeds[std::string(kFilledInput)] = Tensor::Of<int64_t>({}, {filled_});
  FRIT_TRY(Extend(added));
  feeds[std::string(kSlotsInput)] = slots_;
  for (size_t i = 0; i < stores_.size(); ++i) feeds[decoder_.stores[i].input->name] = stores_[i];
  return OkStatus();
}

Status Past::Keep(const Tensors& outputs) {
  const std::vector<Cache>& caches = decoder_.signature.caches;
  for (size_t i = 0; i < caches.size(); ++i) {
    if (IsStored(i)) continue;
    FRIT_ASSIGN(caches_[i], Find(outputs, caches[i].present));
  }
  return OkStatus();
}

Status Past::Import(const Tensors& outputs) {
  for (size_t i = 0; i < stores_.size(); ++i) {
    const Cache& cache = decoder_.signature.caches[decoder_.stores[i].cache];
    FRIT_ASSIGN(const Tensor present, Find(outputs, cache.present));
    FRIT_REQUIRE(present.shape() == cache.ShapeFor(rows(), length()), "output '", cache.present, "' has shape ",
                 ToString(present.shape()), ", expected ", ToString(cache.ShapeFor(rows(), length())));
    FRIT_ASSIGN(const Tensor converted, present.To(stores_[i].dtype()));
    const int64_t first = decoder_.stores[i].half * prompts_ * stores_[i].shape()[1];
    FRIT_TRY(decoder_.step.program().WithDevices(
        [&](DeviceSet& devices) { return CopySlots(devices, converted, first, length(), stores_[i]); }));
  }
  return OkStatus();
}

Status Past::Select(Span<const int64_t> sources) {
  for (size_t i = 0; i < caches_.size(); ++i) {
    if (IsStored(i)) continue;
    FRIT_ASSIGN(caches_[i], TakeRows(caches_[i], decoder_.signature.caches[i].batch_axis(), sources));
  }
  FRIT_ASSIGN(slots_, TakeRows(slots_, 0, sources));
  return OkStatus();
}

}  // namespace frit::generate
