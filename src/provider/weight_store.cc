// A weight's key is its format and the names of its sources. A source is named by its origin, which costs nothing, or
// else by a digest of its bytes. The key is looked up in turn:
//
//   1. among the weights of this load, which serves nodes that read one weight;
//   2. in the cache, if there is one, and then once more with digests for the origins, as the file may be a copy.
//
// Failing that, the weight is made, and dropped again if the process holds the same bytes, as it does for sessions of
// one model. So without a cache no load trusts a file's dates. A large weight that has no origin then goes straight
// there, as hashing would slow the load down, and gets a key only once a second node seems to read it.

#include "src/provider/weight_store.h"

#include <algorithm>
#include <vector>

#include "hwy/targets.h"
#include "src/base/denormals.h"
#include "src/base/digest.h"
#include "src/base/thread_pool.h"
#include "src/provider/held_weight.h"
#include "src/provider/weight_cache.h"

namespace frit {
namespace {

using Held = HeldWeights::Held;
using Sources = Span<const Tensor* const>;
using Make = absl::FunctionRef<StatusOr<Tensor>()>;

// A smaller weight is sooner made than mapped, and takes little room.
constexpr size_t kLarge = 16 << 10;

struct ProcessWeights {
  HeldWeights by_sample, by_inode;
};

ProcessWeights& Process() {
  static auto& weights = *new ProcessWeights;  // Other threads may load while the process exits.
  return weights;
}

// As a kernel's dispatch finds it.
size_t InstructionSet() {
  if (!hwy::GetChosenTarget().IsInitialized()) hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  return hwy::GetChosenTarget().GetIndex();
}

bool IsGiven(const Tensor* source) { return source != nullptr && source->defined(); }

bool IsLarge(const Tensor* source) { return IsGiven(source) && source->bytes() >= kLarge; }

bool HasOrigin(const Tensor* source) { return IsGiven(source) && !source->origin().empty(); }

std::string_view BytesOf(const Tensor& tensor) { return {tensor.data<char>(), tensor.bytes()}; }

// Tells most weights apart, at no cost.
std::string SampleOf(const Tensor& tensor) {
  constexpr size_t kPieces = 16;
  std::string sample = StrCat(tensor.dtype(), ToString(tensor.shape()));
  const size_t step = std::max(tensor.bytes() / kPieces, kAlignment);
  for (size_t start = 0; start < tensor.bytes(); start += step) sample += BytesOf(tensor).substr(start, kAlignment);
  return DigestOf(sample);
}

// The process's one copy of what `make` gives.
StatusOr<Held> Intern(Make make) {
  FRIT_ASSIGN(Tensor tensor, make());
  const Held made = std::make_shared<HeldWeight>(std::move(tensor), /*is_mapped=*/false);
  return Process().by_sample.FindOrAdd(SampleOf(made->tensor()), made,
                                       [&](const HeldWeight& other) { return other.tensor() == made->tensor(); });
}

}  // namespace

class WeightStore::State {
 public:
  State(std::string cache_folder, int threads) : pool(threads) {
    if (!cache_folder.empty()) cache_.emplace(std::move(cache_folder), pool);
  }

  bool has_cache() const { return cache_.has_value(); }

  StatusOr<Held> Get(Sources sources, std::string_view format, Make make) {
    if (!has_cache() && !IsWorthKey(sources)) return Intern(make);
    const std::string key = KeyOf(sources, format, /*by_origin=*/true);
    if (Held held = by_key_.Find(key)) return held;
    const bool is_cached = has_cache() && std::ranges::any_of(sources, IsLarge);
    FRIT_ASSIGN(Held held, is_cached ? GetMapped(key, sources, format, make) : Intern(make));
    return by_key_.FindOrAdd(key, std::move(held));
  }

  StatusOr<Buffer> HandOut(const Held& held) {
    const std::scoped_lock lock(mutex_);
    std::weak_ptr<HeldWeight>& earlier = handed_out_[held.get()];
    (earlier.expired() ? counts_.distinct : counts_.repeated) += held->tensor().bytes();
    if (earlier.expired() && held->is_mapped()) counts_.mapped += held->tensor().bytes();
    earlier = held;
    return held->Lend();
  }

  void Publish() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, record] : std::exchange(keys_in_cache_, {})) cache_->Link(key, record);
  }

  Counts counts() {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

  ThreadPool pool;

 private:
  // An address is only a hint, as memory is used again.
  bool IsWorthKey(Sources sources) {
    const auto* unnamed = std::ranges::find_if(sources, [](const Tensor* x) { return IsLarge(x) && !HasOrigin(x); });
    if (unnamed == sources.end()) return true;
    const void* address = (*unnamed)->data();
    const std::scoped_lock lock(mutex_);
    return ++sightings_[address] > 1;
  }

  std::string KeyOf(Sources sources, std::string_view format, bool by_origin) {
    std::string key = StrCat(format.size(), " ", format);
    for (const Tensor* source : sources) {
      key += '\n';
      if (!IsGiven(source)) continue;
      absl::StrAppend(&key, source->dtype(), ToString(source->shape()));
      if (by_origin && HasOrigin(source)) {
        key += source->origin();
      } else if (source->dtype() == kString) {
        for (const std::string& text : source->values<std::string>()) key += DigestOf(text);
      } else {
        key += DigestOf(BytesOf(*source), pool);
      }
    }
    return key;
  }

  // The cache is asked first even if the process holds the weight, so that a load mends whatever it finds damaged.
  StatusOr<Held> GetMapped(const std::string& key, Sources sources, std::string_view format, Make make) {
    std::vector<std::string> missing;
    const auto find = [&](const std::string& candidate) {
      std::optional<WeightCache::Entry> entry = cache_->Find(candidate);
      if (!entry) missing.push_back(candidate);
      return entry;
    };
    std::optional<WeightCache::Entry> entry = find(key);
    if (!entry && std::ranges::any_of(sources, HasOrigin)) entry = find(KeyOf(sources, format, /*by_origin=*/false));
    if (!entry) {
      FRIT_ASSIGN(Held held, Intern(make));
      entry = cache_->Add(held->tensor());
      if (!entry) return held;
    }
    const std::scoped_lock lock(mutex_);
    for (std::string& candidate : missing) keys_in_cache_.emplace_back(std::move(candidate), entry->record);
    return Process().by_inode.FindOrAdd(entry->inode + entry->record,
                                        std::make_shared<HeldWeight>(entry->tensor, /*is_mapped=*/true));
  }

  std::optional<WeightCache> cache_;
  HeldWeights by_key_;
  std::mutex mutex_;
  std::map<const HeldWeight*, std::weak_ptr<HeldWeight>> handed_out_;
  std::map<const void*, int> sightings_;
  Counts counts_;
  // For Publish.
  std::vector<std::pair<std::string, std::string>> keys_in_cache_;
};

WeightStore::WeightStore(std::string cache_folder, int threads)
    : state_(std::make_unique<State>(std::move(cache_folder), threads)) {}

WeightStore::~WeightStore() = default;

StatusOr<Tensor> WeightStore::Pack(Sources sources, std::string_view format, Make pack) {
  const auto make = [&]() -> StatusOr<Tensor> {
    FRIT_ASSIGN(Tensor packed, pack());
    // A source that needed no packing may be the application's memory, which other sessions cannot count on.
    const auto is_packed = [&](const Tensor* source) {
      return IsGiven(source) && !source->borrowed() && source->data() == packed.data();
    };
    return std::ranges::any_of(sources, is_packed) ? packed.Clone() : packed.Owned();
  };
  FRIT_ASSIGN(const Held held, state_->Get(sources, StrCat(InstructionSet(), " ", DenormalMode(), " ", format), make));
  FRIT_ASSIGN(Buffer elements, state_->HandOut(held));
  return Tensor::Share(held->tensor().dtype(), held->tensor().shape(), std::move(elements));
}

StatusOr<Tensor> WeightStore::Share(const Tensor& weight) {
  const auto own = [&] { return weight.Owned(&state_->pool); };
  // What something else holds too, such as the application, is not the store's to give away.
  if (weight.bytes() < kLarge || weight.dtype() == kString || (weight.shared() && !weight.borrowed())) return own();
  FRIT_ASSIGN(const Held held, state_->Get({&weight}, "", own));
  FRIT_ASSIGN(const Buffer elements, state_->HandOut(held));
  return Tensor::Borrow(weight.dtype(), weight.shape(), elements.get(), elements);
}

void WeightStore::Publish() { state_->Publish(); }

WeightStore::Counts WeightStore::counts() const { return state_->counts(); }

}  // namespace frit
