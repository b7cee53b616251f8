#include <bit>

#include "providers/cpu/microkernels/float_microkernels.h"
#include "providers/cpu/product/packed_matrix.h"
#include "test/providers/cpu/instruction_sets.h"
#include "test/support/models.h"
#include "test/support/simd.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

// Takes the pairs apart for the float32 tile.
void MultiplyPairsInSoftware(int64_t rows, const float* left, int64_t left_stride, const cpu::Tile& tile) {
  const cpu::FloatMicrokernels& floats = *cpu::CurrentMicrokernels().float32;
  const auto element = [](const float* word, int64_t half) {
    return std::bit_cast<float>(std::bit_cast<uint32_t>(*word) >> (16 * half) << 16);
  };
  const int64_t depth = 2 * tile.depth, width = floats.PanelWidth(tile.columns);
  std::vector<float> lefts(rows * depth), panel(depth * width);
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t r = 0; r < rows; ++r) lefts[r * depth + k] = element(left + r * left_stride + k / 2, k % 2);
    for (int64_t c = 0; c < width; ++c)
      panel[k * width + c] = element(tile.panel + k / 2 * tile.panel_stride + c, k % 2);
  }
  cpu::Tile wide = tile;
  wide.depth = depth;
  wide.panel = panel.data();
  wide.panel_stride = width;
  floats.multiply(rows, lefts.data(), depth, wide);
}

// Calls `body` with each instruction set that multiplies pairs. Where none does, software stands in.
template <class Body>
void ForEachPairKernel(const Body& body) {
  ForEachInstructionSet([&] {
    cpu::Microkernels table = cpu::CurrentMicrokernels();
    if (table.bfloat16_pairs != nullptr) return body();
    if (table.name != cpu::AvailableMicrokernels().back().name) return;
    cpu::FloatMicrokernels pairs = *table.float32;
    pairs.gemv_panels = {1, 1};
    pairs.depth_per_word = 2;
    pairs.depth_step = 4;
    pairs.multiply = MultiplyPairsInSoftware;
    table.bfloat16_pairs = &pairs;
    cpu::SetMicrokernelsForTest(&table);
    body();
  });
}

Tensor Rounded(Shape shape, int seed) { return Check(Random(std::move(shape), seed, kBFloat16).To(kFloat32)); }

// Checks that some `op` reads bfloat16 if the caller asks for that, and that the result is as close as rounding allows.
void ExpectPairs(std::string_view op, std::string_view model, const Inputs& inputs, SessionOptions options = {}) {
  const Tensor expected = Outputs(model, inputs, options)[0];
  options.passes.precision = kBFloat16;
  const auto session = Check(Load(model, options));
  EXPECT_TRUE(std::ranges::any_of(session->graph().nodes(), [&](const Node* node) {
    return node->is(op) && node->input(0)->dtype() == kBFloat16;
  })) << session->graph().ToString();
  EXPECT_TRUE(Close(Outputs(*session, inputs)[0], expected, 0x1p-8, 0x1p-7));
}

FRIT_SIMD_SUITE(BFloat16Product);

TEST_P(BFloat16Product, SumsInFloat32) {
  int seed = 0;
  const auto check = [&] {
    for (const auto& [rows, depth, columns] : {std::array<int64_t, 3>{1, 64, 300},
                                               {2, 6, 128},
                                               {13, 1600, 70},
                                               {7, 33, 16},
                                               {3, 32, 5},
                                               {33, 96, 112},
                                               {197, 34, 40}}) {
      for (const bool transposed : {false, true}) {
        const Tensor x = Random({rows, depth}, ++seed, kBFloat16), bias = Random({columns}, ++seed);
        const Tensor w = Random(transposed ? Shape{columns, depth} : Shape{depth, columns}, ++seed, kBFloat16);
        const auto result = [&](DataType dtype) {
          Model model = Check(Import(
              StrCat("g (", dtype == kFloat32 ? "float" : "bfloat16", "[N, K] x, ",
                     dtype == kFloat32 ? "float" : "bfloat16", ToString(w.shape()),
                     " w, float[M] b) => (y) { y = frit.Linear<wide_result = 1, activation = \"relu\", transposed = ",
                     transposed, ">(x, w, b) }")));
          model.graph->ReplaceUses(model.graph->inputs()[1], model.graph->AddConstant(Check(w.To(dtype))));
          return Outputs(*Check(Load(std::move(model))),
                         {{"x", Check(x.To(dtype))}, {"w", Check(w.To(dtype))}, {"b", bias}})[0];
        };
        EXPECT_TRUE(Close(result(kBFloat16), result(kFloat32), 1e-4, 1e-4)) << rows << " " << depth << " " << columns;
      }
    }
  };
  ForEachPairKernel(check);
}

TEST_P(BFloat16Product, ReadsAColumnOfPairs) {
  const Tensor w = Random({4, 70}, 1, kBFloat16);
  const std::vector<double> values = w.ToDoubles();
  ForEachPairKernel([&] {
    std::vector<float> column(4);
    Check(cpu::PackedMatrix::Pack({w.data(), 4, 70, 70, false, kBFloat16}, cpu::Packing::kPairs))
        .ReadColumn(67, column.data());
    for (int k = 0; k < 4; ++k) EXPECT_EQ(column[k], values[k * 70 + 67]);
  });
}

TEST_P(BFloat16Product, ReachesProductsOfTwoActivations) {
  ForEachPairKernel([] {
    ExpectPairs("frit.TransposedMatMul", "g (float[2, 9, 64] a, float[2, 64, 70] b) => (y) { y = MatMul(a, b) }",
                {{"a", Rounded({2, 9, 64}, 1)}, {"b", Rounded({2, 64, 70}, 2)}});
    ExpectPairs("frit.TransposedMatMul",
                "g (float[2, 21, 34] a) => (y) { t = Transpose<perm = [0, 2, 1]>(a) y = MatMul(a, t) }",
                {{"a", Rounded({2, 21, 34}, 1)}});
  });
}

TEST_P(BFloat16Product, ReachesAttention) {
  const auto model = [](std::string_view band) {
    return StrCat("g (float[1, 2, Q, 32] q, float[1, 1, K, 32] k, float[1, 1, K, 21] v) => (y) <int64[2] band = {",
                  band,
                  "}> { y = frit.Attention<scale = 0.1, heads = 2, kv_heads = 1, head_size = 32, value_size = 21>"
                  "(q, k, v, , , band) }");
  };
  const auto inputs = [](int64_t queries, int64_t keys) {
    return Inputs{{"q", Rounded({1, 2, queries, 32}, 1)},
                  {"k", Rounded({1, 1, keys, 32}, 2)},
                  {"v", Rounded({1, 1, keys, 21}, 3)}};
  };
  ForEachPairKernel([&] {
    ExpectPairs("frit.Attention", model("-1000, 1000"), inputs(1, 301));
    ExpectPairs("frit.Attention", model("3, 20"), inputs(90, 101));
  });
}

TEST_P(BFloat16Product, ReachesAttentionThatSkipsPadding) {
  constexpr std::string_view kModel = R"(g (float[B, S, 192] x, bool[B, 1, 1, S] mask) => (y) {
    y = frit.Attention<scale = 0.1, heads = 2, kv_heads = 2, head_size = 32, value_size = 32, offsets = [0, 64, 128],
                       merge_heads = 1>(x, x, x, , mask)
  })";
  SessionOptions options;
  options.rewrites.zero_padding = true;
  const Inputs inputs = {{"x", Rounded({2, 5, 192}, 1)},
                         {"mask", Make(kBool, {2, 1, 1, 5}, {1, 1, 1, 0, 0, 1, 1, 1, 1, 0})}};
  ForEachPairKernel([&] { ExpectPairs("frit.PackedAttention", kModel, inputs, options); });
}

}  // namespace
}  // namespace frit::test
