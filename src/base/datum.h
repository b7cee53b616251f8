#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "src/base/tensor.h"

namespace frit {

enum class Kind : uint8_t { kNone, kTensor, kSequence, kMap };

std::string_view Name(Kind kind);

// Anything that flows along an edge at run time. An optional is its contents, or none. Copies share the data.
class Datum {
 public:
  Datum() = default;
  Datum(Tensor tensor) : kind_(Kind::kTensor), tensor_(std::move(tensor)) {}
  static Datum Sequence(std::vector<Datum> items);
  // Two vectors of one length.
  static Datum Map(Tensor keys, Tensor values);

  Kind kind() const { return kind_; }
  const Tensor& tensor() const { return tensor_; }
  const std::vector<Datum>& items() const { return *items_; }
  const Tensor& map_keys() const { return items()[0].tensor(); }
  const Tensor& map_values() const { return items()[1].tensor(); }

  // The items of a sequence, to make another of. They are copied only if something else holds this one.
  std::vector<Datum> TakeItems() &&;

  // The same value, with every borrowed tensor copied.
  StatusOr<Datum> Owned() const;

 private:
  Kind kind_ = Kind::kNone;
  Tensor tensor_;
  std::shared_ptr<std::vector<Datum>> items_;
};

}  // namespace frit
