#include <gmock/gmock.h>

#include <cmath>

#include "test/providers/cpu/instruction_sets.h"
#include "test/support/float64_oracle.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

Tensor Levels(const Shape& shape, int seed) { return RandomInts(shape, 0, 255, seed, kUint8); }

// Float32 numbers that `type` holds exactly.
Tensor Scales(const Shape& shape, int seed, DataType type) { return Check(Random(shape, seed, type).To(kFloat32)); }

constexpr int64_t kInt4Depth = 64;

// Such as "a = ...(x, wa, sa)", whose weights go into `weights`.
std::string Int4Product(const std::string& name, int64_t columns, Inputs& weights, bool has_all = false) {
  const int seed = static_cast<unsigned char>(name[0]);
  weights["w" + name] = Levels({columns, 2, 16}, seed);
  weights["s" + name] = Scales({columns, 2}, seed, has_all ? kFloat32 : kBFloat16);
  if (has_all) {
    weights["z" + name] = RandomInts({columns, 2}, 0, 15, seed, kFloat32);
    weights["b" + name] = Random({columns}, seed);
  }
  return StrCat(name, " = frit.BlockQuantizedLinear<bits = 4, depth = 64, block_size = 32, int8_activations = 1>(x, w",
                name, ", s", name, has_all ? StrCat(", z", name, ", b", name) : "", ") ");
}

FRIT_SIMD_SUITE(BlockProduct);

TEST_P(BlockProduct, PackedBlocksAgreeWithTheirDecomposition) {
  constexpr int64_t kDepth = 421;
  constexpr int64_t kColumns = 70;
  for (const auto& [bits, block] : {std::pair{2, 16}, {4, 32}, {8, 256}}) {
    const int64_t blocks = CeilDiv(kDepth, block);
    Inputs weights = {{"w", Levels({kColumns, blocks, block * bits / 8}, 2)}, {"s", Random({kColumns, blocks}, 3)}};
    for (const char* rest : {"", ", z, bias"}) {
      const std::string node = StrCat("y = frit.BlockQuantizedLinear<depth = ", kDepth, ", bits = ", bits,
                                      ", block_size = ", block, ">(x, w, s", rest, ")");
      for (const int64_t rows : {1, 2, 7}) {
        Inputs operands = {{"x", Random({rows, kDepth}, 1)}};
        const Network packed(node, operands, weights);
        EXPECT_EQ(packed.Nodes("frit.BlockQuantizedLinear"), 1);
        operands.insert(weights.begin(), weights.end());
        EXPECT_TRUE(Close(packed.Run(), Network(node, operands, {}).Run(), 1e-5, 2e-5 * (1 << bits))) << node << rows;
      }
      weights["z"] = RandomInts({kColumns, blocks}, 0, (1 << bits) - 1, 4, kFloat32);
      weights["bias"] = Random({kColumns}, 5);
    }
  }
}

TEST_P(BlockProduct, Int8ActivationsLoseNothingThatFitsThem) {
  constexpr int64_t kDepth = 149;
  constexpr int64_t kRows = 7;
  // With 127 in every group its scale is one. The first row and the first columns give the largest sums.
  std::vector<double> x = RandomInts({kRows, kDepth}, -127, 127, 1).ToDoubles();
  for (size_t i = 0; i < x.size(); ++i) x[i] = i < kDepth || i % kDepth % 16 == 0 ? 127 : x[i];
  for (const int64_t block : {16, 32, 128}) {
    const int64_t blocks = CeilDiv(kDepth, block);
    Tensor levels = Levels({70, blocks, block / 2}, 2);
    std::fill_n(levels.mutable_data<uint8_t>(), blocks * block, 0xFF);
    const Inputs weights = {{"w", levels},
                            {"s", Random({70, blocks}, 3)},
                            {"bias", Random({70}, 5)},
                            {"z", RandomInts({70, blocks}, 0, 15, 4, kFloat32)}};
    for (const char* rest : {"", ", z, bias"}) {
      const auto run = [&](int int8) {
        const std::string node =
            StrCat("y = frit.BlockQuantizedLinear<bits = 4, depth = ", kDepth, ", block_size = ", block,
                   ", int8_activations = ", int8, ">(x, w, s", rest, ")");
        return Network(node, {{"x", Floats({kRows, kDepth}, x)}}, weights).Run();
      };
      ForEachInstructionSet([&] { EXPECT_TRUE(Close(run(1), run(0), 1e-5, 0.02)) << block << rest; });
    }
  }
}

TEST_P(BlockProduct, SixteenBitScalesAgreeWithTheDecomposition) {
  for (const DataType type : {kBFloat16, kFloat16}) {
    const Inputs weights = {
        {"w", Levels({35, 2, 16}, 2)}, {"s", Scales({35, 2}, 3, type)}, {"z", RandomInts({35, 2}, 0, 15, 4, kFloat32)}};
    for (const auto& [rows, int8] : {std::pair{1, 0}, {5, 0}, {1, 1}, {5, 1}}) {
      std::vector<double> x = RandomInts({rows, kInt4Depth}, -127, 127, 1).ToDoubles();
      for (size_t i = 0; i < x.size(); i += 32) x[i] = 127;
      const std::string node =
          StrCat("y = frit.BlockQuantizedLinear<bits = 4, depth = 64, block_size = 32, int8_activations = ", int8,
                 ">(x, w, s, z)");
      Inputs operands = {{"x", Floats({rows, kInt4Depth}, x)}};
      const Tensor actual = Network(node, operands, weights).Run();
      operands.insert(weights.begin(), weights.end());
      EXPECT_TRUE(Close(actual, Network(node, operands, {}).Run(), 1e-5, 0.01)) << StrCat(type, " ", rows, " ", int8);
    }
  }
}

TEST_P(BlockProduct, ARowInInt8HasTheSameBitsBesideAnyOthers) {
  constexpr int64_t kRows = 71, kColumns = 131;
  Inputs weights;
  const std::string node = Int4Product("y", kColumns, weights, /*has_all=*/true);
  std::vector<double> values = Random({kRows, kInt4Depth}, 1).ToDoubles();
  values[20 * kInt4Depth] = INFINITY;
  values[21 * kInt4Depth + 40] = NAN;
  const Tensor x = Floats({kRows, kInt4Depth}, values);
  const auto last = [&](const Tensor& all, int64_t rows) {
    return Check(all.Part((kRows - rows) * all.shape()[1] * sizeof(float), {rows, all.shape()[1]}).Clone());
  };
  ForEachInstructionSet([&] {
    const Tensor all = Network(node, {{"x", x}}, weights, {.threads = 3}).Run();
    for (const int64_t rows : {1, 2, 7})
      EXPECT_EQ(Network(node, {{"x", last(x, rows)}}, weights).Run(), last(all, rows));
    EXPECT_EQ(std::ranges::count_if(all.values<float>(), [](float y) { return std::isnan(y); }), 2 * kColumns);
  });
}

// In `apart`, each product reads a copy of x.
void ExpectJoined(const std::vector<std::string>& products, std::string_view rest, const Inputs& weights, int chains) {
  for (const int64_t rows : {1, 67}) {
    const Tensor x = Random({rows, kInt4Depth}, 1);
    std::string together, apart;
    Inputs copies;
    for (size_t i = 0; i < products.size(); ++i) {
      copies[StrCat("x", i)] = x;
      together += products[i];
      apart += std::string(products[i]).insert(products[i].find("(x") + 2, StrCat(i));
    }
    const Network joined(StrCat(together, rest), {{"x", x}}, weights);
    EXPECT_EQ(joined.Nodes("cpu.Int4Products"), 1) << rest;
    EXPECT_EQ(joined.Nodes("frit.Elementwise"), chains) << rest;
    EXPECT_TRUE(Close(joined.Run(), Network(StrCat(apart, rest), copies, weights).Run(), 1e-5, 1e-4)) << rest;
  }
}

TEST_P(BlockProduct, ProductsOfOneInputRunAsOne) {
  Inputs weights;
  ExpectJoined({Int4Product("q", 70, weights), Int4Product("k", 9, weights, true), Int4Product("v", 32, weights)},
               "y = Concat<axis = 1>(q, k, v)", weights, 0);
}

TEST_P(BlockProduct, AGateRunsInsideItsProducts) {
  Inputs weights;
  const std::vector<std::string> products = {Int4Product("g", 70, weights, true), Int4Product("u", 70, weights)};
  ExpectJoined(products, "t = Sigmoid(g) a = Mul(g, t) y = Mul(a, u)", weights, 0);
  ExpectJoined(products, "a = Relu(u) y = Mul(g, a)", weights, 0);
  ExpectJoined(products, "a = Relu(u) y = Add(g, a)", weights, 1);
  ExpectJoined(products, "n = Neg(u) a = Relu(n) y = Mul(g, a)", weights, 1);
}

TEST_P(BlockProduct, ATiedEmbeddingIsReadFromThePackedWeight) {
  for (const auto& [bits, type] : {std::pair{4, kBFloat16}, {8, kFloat32}}) {
    const Tensor levels = Levels({37, 2, 4 * bits}, 2);
    const Inputs weights = {{"w", levels}, {"table", levels.Reshaped({37, 8 * bits})}, {"s", Scales({37, 2}, 3, type)}};
    const std::string nodes = StrCat(
        "l = Gather(table, ids) f = Cast<to = 1>(l) scales = Gather(s, ids) "
        "p = frit.BlockQuantizedLinear<depth = 64, block_size = 32, int8_activations = 1, bits = ",
        bits, ">(x, w, s) y = Concat<axis = 1>(f, scales, p)");
    Inputs fed = {{"ids", Ints({3}, {36, 0, -20})}, {"x", Floats({3, kInt4Depth}, std::vector(3 * kInt4Depth, 0.0))}};
    const Network shared(nodes, fed, weights);
    EXPECT_EQ(shared.Nodes("cpu.BlockLookup"), 2);
    fed.insert(weights.begin(), weights.end());
    EXPECT_TRUE(Close(shared.Run(), Network(nodes, fed, {}).Run(), 0, 0));
  }
}

}  // namespace
}  // namespace frit::test
