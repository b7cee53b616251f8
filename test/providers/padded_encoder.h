#pragma once

#include "test/passes/speller.h"

namespace frit::test {

// Three layers, with norms before or after, and one of the ways to mask padding.
struct PaddedEncoder : Speller {
  static constexpr int64_t kBatch = 5, kWidth = 16;

  explicit PaddedEncoder(int seed, int64_t length = 7) : Speller(seed), real(kBatch * length) {
    for (int64_t i = 0; i < length; ++i) {
      real[i] = 1;
      real[length + i] = i < 3;
      real[2 * length + i] = i > 4;
      real[3 * length + i] = Flip();  // The last sequence is all padding.
    }
    flags = Input("B, S", test::Ints({kBatch, length}, real));
    const Name mask = Unsqueeze(flags, {1, 2});
    const Name lowest = Number(std::numeric_limits<float>::lowest());
    bias = Flip() ? Op("Where", {Op("Cast <to = 9>", {mask}), Number(0), lowest})
                  : Op("Mul", {Op("Sub", {Number(1), Op("Cast <to = 1>", {mask})}), lowest});
    hidden = RandomInput("B, S, 16", {kBatch, length, kWidth});
    const bool norms_first = Flip();
    for (int layer = 0; layer < 3; ++layer) {
      for (const bool attends : {true, false}) {
        const Name x = norms_first ? Norm(hidden) : hidden;
        hidden = Op("Add", {hidden, Linear(attends ? Attend(x) : Op("Gelu", {Linear(x)}))});
        if (!norms_first) hidden = Norm(hidden);
      }
    }
  }

  Name Norm(const Name& x) { return Op("LayerNormalization", {x, Weight({kWidth})}); }
  Name Linear(const Name& x) { return Op("Add", {Op("MatMul", {x, Weight({kWidth, kWidth})}), Weight({kWidth})}); }
  Name Attend(const Name& x) {
    const auto heads = [&](const Shape& order) { return Transpose(Reshape(Linear(x), {0, 0, 2, 8}), order); };
    const Name weights = Op("Softmax", {Op("Add", {Op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), bias})});
    return Reshape(Transpose(Op("MatMul", {weights, heads({0, 2, 1, 3})}), {0, 2, 1, 3}), {0, 0, kWidth});
  }
  Name Row(int64_t row) { return Op("Gather <axis = 1>", {hidden, Int(row)}); }

  std::vector<int64_t> real;
  Name flags, bias, hidden;
};

}  // namespace frit::test
