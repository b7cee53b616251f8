#include <gmock/gmock.h>

#include "test/support/models.h"
#include "test/support/tensors.h"

// What the operators compute is checked by the cases in cases.tar.xz. These are the nodes that they refuse.
namespace frit::test {
namespace {

using testing::HasSubstr;

struct BadNode {
  std::string_view inputs, node, message;
};

constexpr std::string_view kProjection = "float[B, S, 8] x, float[8, 24] w, float[24] b";
constexpr std::string_view kHeads = "float[B, S, 8] q, float[B, S, 8] k";
constexpr std::string_view kGroups = "float[B, S, 32] q, float[B, S, 16] k, int32[B] n, int32[1] t";
constexpr std::string_view kExperts =
    "float[B, 32] x, float[B, 3] r, float[3, 32, 32] f, uint8[3, 32, 16] w, uint8[3, 32, 8] v, float[3, 32] s, "
    "float[3, 16] t";
constexpr std::string_view kRotary = "float[B, S, 8] x, int64[B, S] p, float[9, 2] c";
constexpr std::string_view kAxes = "float[B, S, 8] x, int64[3, B, S] p, float[9, 2] c";
constexpr std::string_view kDeltas = "float[T, 2, 4] x, int32[N] n, float[3] s";
constexpr std::string_view kBlocks = "float[B, 32] x, uint8[4, 2, 8] w, float[4, 2] s";
constexpr std::string_view kOrdered = "int8[B, S, 8] x, int8[8, 8] w, float s";
constexpr std::string_view kLstm = "float[S, B, 2] x, int8[1, 2, 8] w, float[1] s, int8[1] z, float[1, 3] t";

constexpr BadNode kBadNodes[] = {
    {kProjection, "Attention(x, w, b)", "attribute 'num_heads' is missing"},
    {kProjection, "Attention <num_heads = 0> (x, w, b)", "num_heads is 0"},
    {kProjection, "Attention <num_heads = 3> (x, w, b)", "do not divide into Q, K and V"},
    {kProjection, "Attention <num_heads = 2, qkv_hidden_sizes = [8, 16]> (x, w, b)", "must hold three widths"},
    {kProjection, "Attention <num_heads = 2, past_present_share_buffer = 1> (x, w, b)", "needs the inputs past"},
    {kProjection, "Attention <num_heads = 2, do_rotary = 1, rotary_embedding_dim = 8> (x, w, b)", "a head has 4"},
    {kProjection, "Attention <num_heads = 2, qkv_hidden_sizes = [-2, -2, 28]> (x, w, b)", "must hold three widths"},
    {"float[B, S, 8] x, float[8, 12884901888] w", "Attention <num_heads = 1, do_rotary = 1> (x, w)", "do_rotary would"},
    {"float[2, 3, 8] x, float[8, 24] w, int32[5] m", "Attention <num_heads = 2> (x, w, , m)", "needs B, 2B or 3B + 2"},
    {kHeads, "MultiHeadAttention <num_heads = 3> (q, k, k)", "does not divide into heads"},
    {kHeads, "MultiHeadAttention <num_heads = 2> (q, k)", "without a value"},
    {kHeads, "MultiHeadAttention <num_heads = 2> (q, k, k, , , , k)", "must be given together"},
    {kGroups, "GroupQueryAttention <num_heads = 4611686018427387904, kv_num_heads = 1> (q, , , , , n, t)", "32 bits"},
    {kGroups, "GroupQueryAttention <num_heads = 4, kv_num_heads = 3> (q, k, k, , , n, t)", "multiple of kv_num_heads"},
    {kGroups, "GroupQueryAttention <num_heads = 4, kv_num_heads = 2, do_rotary = 1> (q, k, k, , , n, t)", "cos_cache"},
    {kGroups, "GroupQueryAttention <num_heads = 4, kv_num_heads = 2, causal = 0> (q, k, k, , , n, t)", "causal=0"},
    {kGroups,
     R"(GroupQueryAttention <num_heads = 4, kv_num_heads = 2, k_quant_type = "PER_TENSOR"> (q, k, k, , , n, t))",
     "k_quant_type needs the input k_scale"},
    {kGroups, "GroupQueryAttention <num_heads = 4, kv_num_heads = 2, sliding_window_cache = 1> (q, k, k, , , n, t)",
     "needs local_window_size and past_key"},
    {kExperts, "MoE <k = 4> (x, r, f, , f)", "cannot choose 4 of 3 experts"},
    {kExperts, "MoE(x, x, f, , f)", "'router_probs'"},
    {kExperts, R"(MoE <activation_type = "swiglu"> (x, r, f, , f))", "'fc2_experts_weights'"},
    {kExperts, R"(MoE <activation_type = "cube"> (x, r, f, , f))", "activation_type is 'cube'"},
    {kExperts, "QMoE(x, r, w, , , w, s)", "'fc1_scales' is missing"},
    {kExperts, "QMoE <block_size = 16> (x, r, w, s, , w, s)", "'fc1_scales'"},
    {kExperts, "QMoE <expert_weight_bits = 3> (x, r, w, s, , w, s)", "must be 2, 4 or 8"},
    {kExperts, "QMoE(x, r, v, t, , v, s)", "prepacked weights must be stored in the model"},
    {kExperts, R"(QMoE <quant_type = "fp8"> (x, r, w, s, , w, s))", "-p int4 -e cpu"},
    {kRotary, "RotaryEmbedding <rotary_embedding_dim = 8, num_heads = 1> (x, p, c, c)", "cover only 4 channels"},
    {kRotary, "RotaryEmbedding <num_heads = -1> (x, p, c, c)", "num_heads must be given, and positive"},
    {kAxes, "MRotaryEmbedding <mrope_section = [1, 1], num_heads = 2> (x, p, c, c)", "must hold three counts"},
    {kAxes, "MRotaryEmbedding <mrope_section = [1, 1, 1], num_heads = 2> (x, p, c, c)", "covers 6 channels, but 4"},
    {kAxes, "MRotaryEmbedding <mrope_section = [1, 1, 0]> (x, p, c, c)", "needs a positive num_heads"},
    {kHeads, "PagedAttention(q, k, k)", "without the builder's option use_paged_attention"},
    {kDeltas, "GatedDeltaNet(x, x, x, n)", "without the builder's option use_paged_attention"},
    {kDeltas, "GatedDeltaNet(x, x, x)", "needs initial_state"},
    {kDeltas, "GatedRMSNorm(x, s, x)", "no multiple of the 3 of scale"},
    {kDeltas, "GatedAdd(x, x, x)", "input 'gate' has shape"},
    {kDeltas, "LinearAttentionGate(x, s, s)", "input 'dt_bias' has shape [3]"},
    {kDeltas, "SparseAttention <num_heads = 1, kv_num_heads = 1> (x, x, x, x, x, n, n, n, n)", "sparse_block_size"},
    {"float[8, 2] t, int64 n", "RelativePositionBias <max_distance = 4> (t, n, n)", "max_distance is 4"},
    {"float[B, 2, 2, 6] x, float[6] g", "GroupNorm <groups = 4, activation = 0> (x, g, g)", "into 4 groups"},
    {"float[B, 2, 2, 6] x, float[6] g", "GroupNorm <groups = 2, activation = 2> (x, g, g)", "0 (none) or 1 (SiLU)"},
    {"float[B, S, 7] x, float[7] b", "BiasSplitGelu(x, b)", "odd extent 7"},
    {"float[2, 2] x", R"(FusedGemm <activation = "Cube"> (x, x))", "activation 'Cube' is not supported"},
    {"float[1, 1, 2, 2] x", R"(FusedConv <activation = "Clip"> (x, x))", "Clip needs two parameters"},
    {kBlocks, "MatMulNBits <K = 32, N = 4, block_size = 16, bits = 3> (x, w, s)", "must be 2, 4 or 8"},
    {kBlocks, "MatMulNBits <K = 32, N = 4, block_size = 24> (x, w, s)", "must be a power of two"},
    {kBlocks, "MatMulNBits <K = 32, N = 5, block_size = 16> (x, w, s)", "call for [5, 2, 8]"},
    {kBlocks, "MatMulNBits <K = 32, N = 4, block_size = 16, weight_prepacked = 1> (x, w, s)", "weight_prepacked=0"},
    {"uint8[4, 8] w, int64[B] i, float[4, 2] s", "GatherBlockQuantized <block_size = 16> (w, i, s)", "shape [4, 1]"},
    {kBlocks, "MatMulBnb4 <K = 32, N = 4, block_size = 16, quant_type = 2> (x, w, s)", "0 (FP4) or 1 (NF4)"},
    {kBlocks, "MatMulBnb4 <K = 32, N = 4, block_size = 32, quant_type = 1> (x, w, s)", "call for [4, 1]"},
    {kLstm, "DynamicQuantizeLSTM <hidden_size = 3> (x, w, w, , , , , , s, z, s, z)", "[1, 2, 12]"},
    {kLstm, "DynamicQuantizeLSTM <hidden_size = 2> (x, w, w, , , , , , t, z, s, z)", "'W_scale'"},
    {kLstm, "DynamicQuantizeLSTM <hidden_size = 2> (x, w, w)", "'W_scale' is missing"},
    {"float[2, 3] x", R"(CDist <metric = "cosine"> (x, x))", "must be one of sqeuclidean, euclidean"},
    {"float[2, 3] x", "Inverse(x)", "the last two extents"},
    {"float[2, 3] x", "UnfoldTensor <size = 4> (x)", "axis 1 has 3 elements"},
    {"float[2, 3] x", "UnfoldTensor <size = 2, step = 0> (x)", "must be positive"},
    {"float[2, 2, 3] x", "DynamicTimeWarping(x)", "must be one matrix"},
    {"int64[2, 3] i, float[2, 3] x", "NGramRepeatBlock <ngram_size = 0> (i, x)", "ngram_size is 0"},
    {"float[1, 1, 2, 2] x, float[2, 5] r, int32[2] i", "CropAndResize(x, r, i, i)", "must have shape [2, 4]"},
    {kOrdered, "QOrderedGelu <order_X = 1, order_Y = 2> (x, s, s)", "must be the same"},
    {kOrdered, "DequantizeWithOrder <order_input = 5, order_output = 1, to = 1> (x, s)", "order_input is 5"},
    {kOrdered, "DequantizeWithOrder <order_input = 1, order_output = 1, to = 6> (x, s)", "float32 or float16"},
    {kOrdered, "DequantizeWithOrder <order_input = 2, order_output = 1, to = 1> (x, s)", "has 8 columns"},
    {kOrdered, "QOrderedMatMul <order_A = 1, order_B = 2, order_Y = 1> (x, s, w, s, s)", "not defined for weights"},
    {kOrdered, "QOrderedMatMul <order_A = 1, order_B = 0, order_Y = 1> (x, s, w, s, s, , x)", "without scale_C"},
    {kOrdered,
     "QOrderedAttention <num_heads = 2, order_input = 1, order_weight = 0, order_output = 1> "
     "(x, s, s, s, s, w, w, w, s, s, s, s, s, s, s, s, s, , x)",
     "past is not supported"},
    {"float[B] x", "SampleOp(x)", "com.microsoft.SampleOp"},
};

TEST(ContribOps, BadNodesAreRefusedWithTheReason) {
  for (const auto& [inputs, node, message] : kBadNodes) {
    EXPECT_THAT(Failure(StrCat("g (", inputs, ") => (y) { y = com.microsoft.", node, " }")), HasSubstr(message))
        << node;
  }
}

TEST(ContribOps, ANegativeIdDoesNotCountFromTheEndOfAnEmbedding) {
  constexpr std::string_view kModel = R"(g (int32[1, 1] ids, float[3, 2] table, float[2] g) => (y) {
    y, n = com.microsoft.EmbedLayerNormalization(ids, , table, table, , g, g) })";
  Inputs inputs = {{"ids", Make(kInt32, {1, 1}, {2})}, {"table", Random({3, 2}, 0)}, {"g", Random({2}, 1)}};
  EXPECT_EQ(Failure(kModel, inputs), "");
  inputs["ids"] = Make(kInt32, {1, 1}, {-1});
  EXPECT_NE(Failure(kModel, inputs), "");
}

TEST(ContribOps, BadLayersWithStateAreRefusedWithTheReason) {
  const auto failure = [](std::string_view node) {
    return Failure(
        StrCat("g (float[B, 6, 6] x, float[6, 1, 3] w) => (y, state) { y, state = com.microsoft.", node, " }"));
  };
  EXPECT_THAT(failure("CausalConvWithState(x, w, , x)"), HasSubstr("past_state holds 6 tokens, but must hold 2"));
  EXPECT_THAT(failure("CausalConvWithState <state_length = 1> (x, w)"), HasSubstr("too few for 3 taps"));
  EXPECT_THAT(failure("CausalConvWithState <dilation = 0> (x, w)"), HasSubstr("dilation is 0"));
  EXPECT_THAT(failure("CausalConvWithState <state_window = 9> (x, w)"), HasSubstr("must be from 0 to 8"));
  EXPECT_THAT(failure("CausalConvWithState <ndim = 2> (x, w)"), HasSubstr("ndim is 2"));
  EXPECT_THAT(failure("LinearAttention <q_num_heads = 2, kv_num_heads = 3> (x, x, x)"),
              HasSubstr("must be a multiple"));
  EXPECT_THAT(failure("LinearAttention <q_num_heads = 2, kv_num_heads = 2> (x, x, x)"), HasSubstr("needs decay"));
}

TEST(ContribOps, ABoxMustNameAnImageOfTheBatch) {
  constexpr std::string_view kModel = R"(g (float[2, 1, 3, 3] x, float[1, 4] box, int32[1] image) => (y)
    <int32[2] size = {2, 2}> { y = com.microsoft.CropAndResize(x, box, image, size) })";
  const auto failure = [&](double image) {
    return Failure(kModel, {{"x", Random({2, 1, 3, 3}, 0)},
                            {"box", Make(kFloat32, {1, 4}, {0, 0, 1, 1})},
                            {"image", Make(kInt32, {1}, {image})}});
  };
  EXPECT_EQ(failure(1), "");
  EXPECT_NE(failure(2), "");
  EXPECT_NE(failure(-1), "");
}

TEST(ContribOps, APredictionMustCoverTheRestOfTheSource) {
  constexpr std::string_view kModel = R"(g (int64[2] tokens, int64[1] start) => (y, next) {
    y, next = com.microsoft.BifurcationDetector(tokens, tokens, start, tokens) })";
  const auto failure = [&](double start) {
    return Failure(kModel, {{"tokens", Make(kInt64, {2}, {4, 5})}, {"start", Make(kInt64, {1}, {start})}});
  };
  EXPECT_EQ(failure(1), "");
  EXPECT_THAT(failure(0), HasSubstr("pred_tokens has 2 tokens, but must have 3"));
  EXPECT_THAT(failure(-1), HasSubstr("prev_suffix_match_idx is -1"));
}

TEST(ContribOps, ARowCannotClaimMorePastThanItsCacheHolds) {
  constexpr std::string_view kModel =
      R"(g (float[1, 1, 8] q, float[1, 1, 2, 8] past, int32[1] last, int32[1] total) => (y) {
    y, k, v = com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1> (q, q, q, past, past, last, total) })";
  const auto failure = [&](double last) {
    return Failure(kModel, {{"q", Random({1, 1, 8}, 0)},
                            {"past", Random({1, 1, 2, 8}, 1)},
                            {"last", Make(kInt32, {1}, {last})},
                            {"total", Make(kInt32, {1}, {last + 1})}});
  };
  EXPECT_EQ(failure(2), "");
  EXPECT_THAT(failure(3), HasSubstr("seqlens_k"));
}

}  // namespace
}  // namespace frit::test
