#include "src/base/datum.h"

#include <array>
#include <utility>

namespace frit {

std::string_view Name(Kind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"none", "tensor", "sequence", "map"};
  return kNames[static_cast<size_t>(kind)];
}

Datum Datum::Sequence(std::vector<Datum> items) {
  Datum datum;
  datum.kind_ = Kind::kSequence;
  datum.items_ = std::make_shared<std::vector<Datum>>(std::move(items));
  return datum;
}

Datum Datum::Map(Tensor keys, Tensor values) {
  Datum datum = Sequence({std::move(keys), std::move(values)});
  datum.kind_ = Kind::kMap;
  return datum;
}

std::vector<Datum> Datum::TakeItems() && {
  const std::shared_ptr<std::vector<Datum>> items = std::exchange(*this, Datum()).items_;
  if (items.use_count() == 1) return std::move(*items);
  return *items;
}

StatusOr<Datum> Datum::Owned() const {
  Datum result = *this;
  FRIT_ASSIGN(result.tensor_, tensor_.Owned());
  if (items_) {
    std::vector<Datum> items;
    items.reserve(items_->size());
    for (const Datum& item : *items_) {
      FRIT_ASSIGN(items.emplace_back(), item.Owned());
    }
    result.items_ = std::make_shared<std::vector<Datum>>(std::move(items));
  }
  return result;
}

}  // namespace frit
