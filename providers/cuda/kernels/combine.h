#pragma once

#include "providers/cuda/kernels/functions.h"
#include "providers/cuda/kernels/threads.h"

namespace frit::cuda {

// kWidth neighbouring positions of a walk over broadcast operands. Only float types come in packs.
template <int kInputs, int kWidth>
class MapItem {
 public:
  FRIT_DEVICE MapItem(const MapArgs<kInputs>& args, int64_t position) : args_(args), position_(position) {
    Locate(args.walk, position, offsets_);
  }

  template <class Number>
  FRIT_DEVICE void Load(int input, Element type, Number (&values)[kWidth]) const {
    const bool repeats = kWidth > 1 && args_.walk.strides[args_.walk.rank - 1][input] == 0;
    LoadNumbers(args_.inputs[input], type, offsets_[input], values, repeats);
  }

  template <class Number>
  FRIT_DEVICE void Store(Element type, const Number (&values)[kWidth]) const {
    StoreNumbers(args_.output, type, position_, values);
  }

 private:
  const MapArgs<kInputs>& args_;
  int64_t position_;
  int64_t offsets_[kInputs];
};

template <int kWidth, int kInputs, class Visit>
FRIT_DEVICE void ForEachMapItem(const MapArgs<kInputs>& args, Visit visit) {
  for (int64_t i = ThreadPerItem::FirstItem() * kWidth; i < args.walk.count; i += ThreadPerItem::ItemStep() * kWidth) {
    visit(MapItem<kInputs, kWidth>(args, i));
  }
}

// Any one operation on operands of any types.
template <class Number, int kWidth>
struct Combine : ThreadPerItem {
  using Args = CombineArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    ForEachMapItem<kWidth>(args.map, [&](const auto& item) {
      Number x[Args::kMaxInputs][kWidth] = {};
      FRIT_UNROLL
      for (int n = 0; n < Args::kMaxInputs; ++n) {
        if (args.map.inputs[n] != nullptr) item.Load(n, args.input_types[n], x[n]);
      }
      Apply(args.function, x[0], x[1], x[2]);
      item.Store(args.output_type, x[0]);
    });
  }
};

}  // namespace frit::cuda
