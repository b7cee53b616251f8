// The models of `frit check`. Their extents are multiples of 8 or 16, as tensor cores need, with ragged last tiles.
// They are no larger than that takes, because the tests run them on an emulator.

#include "tools/frit/check/families.h"

#include <cmath>

namespace frit::cli {
namespace {

using Name = Sketch::Name;

constexpr int64_t kWidth = 128;

// With a bias. Results are about as large as the inputs.
Name Linear(Sketch& m, const Name& x, int64_t depth = kWidth, int64_t width = kWidth) {
  return m.Op("Add", {m.Op("MatMul", {x, m.Weight({depth, width}, 2 / std::sqrt(depth))}), m.Weight({width})});
}

Name Conv(Sketch& m, const Name& x, int64_t side, int64_t channels = 32, int64_t groups = 1, int64_t stride = 1) {
  const Name filters =
      m.Weight({channels, channels / groups, side, side}, 2 / std::sqrt(channels / groups * side * side));
  return m.Op("Conv", {x, filters, m.Weight({channels})},
              {{"pads", Ints(4, side / 2)}, {"group", groups}, {"strides", Ints(2, stride)}});
}

Name Image(Sketch& m, int64_t channels = 32) { return m.Input({1, channels, 12, 12}); }

Name LayerNorm(Sketch& m, const Name& x, int64_t width = kWidth) {
  return m.Op("LayerNormalization", {x, m.Weight({width}), m.Weight({width})});
}

void Epilogues(Sketch& m, int64_t rows) {
  const Name x = m.Input({rows, kWidth});
  const Name hidden = m.Op("Gelu", {Linear(m, x)}, {{"approximate", "tanh"}});
  m.Op("Add", {Linear(m, m.Op("Relu", {Linear(m, hidden)})), x});
}

void Int4(Sketch& m, int64_t rows) {
  constexpr int64_t kDepth = 512, kColumns = 64, kBlock = 32, kBlocks = kDepth / kBlock;
  m.Op("com.microsoft.MatMulNBits",
       {m.Input({rows, kDepth}), m.IntegerWeight(FRIT_UINT8, {kColumns, kBlocks, kBlock / 2}, 0, 256),
        m.Weight({kColumns, kBlocks}, 0.02)},
       {{"K", kDepth}, {"N", kColumns}, {"bits", 4}, {"block_size", kBlock}});
}

// Two heads of queries share one of keys.
void Attend(Sketch& m, int64_t queries, int64_t keys, int64_t head, int64_t causal) {
  m.Op("Attention", {m.Input({1, 2, queries, head}, 2), m.Input({1, 1, keys, head}, 2), m.Input({1, 1, keys, head})},
       {{"is_causal", causal}});
}

// Spelled out, so that the reference does without an attention kernel.
void AttendWithBias(Sketch& m) {
  const Name keys = m.Op("Transpose", {m.Input({1, 2, 77, 40}, 2)}, {{"perm", Ints{0, 1, 3, 2}}});
  const Name scores = m.Op("Mul", {m.Op("MatMul", {m.Input({1, 2, 24, 40}, 2), keys}), m.Scalar(0.125)});
  const Name weights = m.Op("Softmax", {m.Op("Add", {scores, m.Input({1, 2, 24, 77})})});
  m.Op("MatMul", {weights, m.Input({1, 2, 77, 40})});
}

void Encoder(Sketch& m) {
  const Name words = m.Op("Gather", {m.Weight({50, kWidth}), m.IntegerInput(FRIT_INT64, {1, 24}, 50)});
  const Name places = m.Op("Gather", {m.Weight({24, kWidth}), m.IntegerInput(FRIT_INT64, {1, 24}, 24)});
  const Name x = LayerNorm(m, m.Op("Add", {words, places}));
  const Name seen =
      m.Op("Attention", {Linear(m, x), Linear(m, x), Linear(m, x)}, {{"q_num_heads", 2}, {"kv_num_heads", 2}});
  const Name y = LayerNorm(m, m.Op("Add", {Linear(m, seen), x}));
  m.Op("Add", {Linear(m, m.Op("Gelu", {Linear(m, y)})), y});
}

// Each token's successor leads by more than rounding can change. Attention still moves a beam's score.
void Decoder(Sketch& m) {
  constexpr int64_t kBatch = -1, kNew = -2, kPast = -3, kTokens = kVocabulary, kHead = 64;
  const Name ids = m.OpenInput("input_ids", {kBatch, kNew}, FRIT_INT64);
  const auto embed = [&](int64_t width) { return m.Op("Gather", {m.Weight({kTokens, width}, 2), ids}); };
  const auto past = [&](const Name& name) { return m.OpenInput(name, {kBatch, 1, kPast, kHead}); };
  const Name unread = m.Constant({1}, {1}, FRIT_INT32);
  const Name seen =
      m.Op("com.microsoft.GroupQueryAttention",
           {embed(2 * kHead), embed(kHead), embed(kHead), past("past_key"), past("past_value"), unread, unread},
           {{"num_heads", 2}, {"kv_num_heads", 1}}, {"seen", "present_key", "present_value"})[0];
  std::vector<double> leads(kTokens * kTokens);
  for (int64_t token = 0; token < kTokens; ++token) leads[token * kTokens + (token + 7) % kTokens] = 5;
  m.Op("Add",
       {m.Op("MatMul", {seen, m.Weight({2 * kHead, kTokens}, 0.1)}),
        m.Op("Gather", {m.Constant({kTokens, kTokens}, leads), ids})},
       {}, {"logits"});
}

void Recur(Sketch& m, const std::string& op, int64_t gates, const Sketch::Attributes& more = {}) {
  constexpr int64_t kHidden = 32;
  Sketch::Attributes attributes = {{"hidden_size", kHidden}, {"direction", "bidirectional"}};
  attributes.insert(attributes.end(), more.begin(), more.end());
  m.Op(op,
       {m.Input({5, 8, kHidden}), m.Weight({2, gates * kHidden, kHidden}, 0.3),
        m.Weight({2, gates * kHidden, kHidden}, 0.3), m.Weight({2, 2 * gates * kHidden})},
       attributes);
}

// Its scales are powers of two, so that no rounding is left to the order of a sum.
void QuantizedConv(Sketch& m) {
  const Name zero = m.Scalar(128, FRIT_UINT8);
  m.Op("QLinearConv",
       {m.IntegerInput(FRIT_UINT8, {1, 32, 12, 12}, 256), m.Scalar(0x1p-7), zero,
        m.IntegerWeight(FRIT_INT8, {32, 32, 3, 3}, -127, 128), m.Scalar(0x1p-7), m.Scalar(0, FRIT_INT8),
        m.Scalar(0x1p-3), zero},
       {{"pads", Ints(4, 1)}});
}

// clang-format off
const Family kFamilies[] = {
    {"GEMM and its epilogues", [](Sketch& m) { Epilogues(m, 72); }},
    {"GEMM of few rows", [](Sketch& m) { Epilogues(m, 2); }},
    {"GEMM of batches", [](Sketch& m) { m.Op("MatMul", {m.Input({3, 40, 64}), m.Input({3, 64, 48})}); }},
    {"int4 GEMM", [](Sketch& m) { Int4(m, 40); }},
    {"int4 GEMM of one row", [](Sketch& m) { Int4(m, 1); }},
    {"int8 GEMM", [](Sketch& m) {
       m.Op("MatMulInteger", {m.IntegerInput(FRIT_UINT8, {40, kWidth}, 256),
                              m.IntegerWeight(FRIT_INT8, {kWidth, 64}, -127, 128), m.Scalar(120, FRIT_UINT8)});
     }, Storage::kFloat32},
    {"int8 convolution", QuantizedConv, Storage::kFloat32},

    {"causal attention", [](Sketch& m) { Attend(m, 72, 72, 64, 1); }},
    {"attention with a bias", AttendWithBias},
    {"attention of one query", [](Sketch& m) { Attend(m, 1, 520, 128, 0); }},
    {"rotary embedding", [](Sketch& m) {
       m.Op("RotaryEmbedding", {m.Input({1, 2, 24, 64}), m.Weight({1, 24, 32}), m.Weight({1, 24, 32})});
     }},

    {"convolution and its epilogues", [](Sketch& m) {
       const Name x = m.Op("Relu", {Conv(m, Image(m), 3)});
       m.Op("Relu", {m.Op("Add", {Conv(m, x, 3), x})});
     }},
    {"depthwise and 1x1 convolution", [](Sketch& m) {
       const Name x = Conv(m, m.Op("Clip", {Conv(m, Image(m), 3, 32, 32, 2), m.Scalar(0), m.Scalar(6)}), 1);
       m.Op("Mul", {x, m.Op("Sigmoid", {x})});
     }},
    {"ConvTranspose", [](Sketch& m) {
       m.Op("ConvTranspose", {Image(m), m.Weight({32, 16, 4, 4}, 0.1)},
            {{"strides", Ints{2, 2}}, {"pads", Ints(4, 1)}});
     }},
    {"pooling", [](Sketch& m) {
       const Name x = Image(m, 8);
       for (const char* op : {"MaxPool", "AveragePool"}) m.Op(op, {x}, {{"kernel_shape", Ints{3, 3}}});
     }},
    {"Resize", [](Sketch& m) { m.Op("Resize", {Image(m, 4), "", "", m.List({1, 4, 20, 17})}, {{"mode", "linear"}}); }},
    {"GridSample", [](Sketch& m) { m.Op("GridSample", {Image(m, 8), m.Input({1, 10, 10, 2}, 1.1)}); }},
    {"RoiAlign", [](Sketch& m) {
       m.Op("RoiAlign", {Image(m, 8), m.Constant({2, 4}, {1, 2, 9, 11, 0.5, 3.25, 6, 7}), m.List({0, 0})},
            {{"output_height", 4}, {"output_width", 4}});
     }},

    {"LayerNorm", [](Sketch& m) { LayerNorm(m, m.Op("Add", {m.Input({9, 768}), m.Input({9, 768})}), 768); }},
    {"RMSNorm", [](Sketch& m) { m.Op("RMSNormalization", {m.Input({1, 4096}), m.Weight({4096})}); }},
    {"GroupNorm", [](Sketch& m) {
       m.Op("GroupNormalization", {m.Input({1, 320, 4, 8}), m.Weight({320}), m.Weight({320})}, {{"num_groups", 32}});
     }},
    {"Softmax", [](Sketch& m) { m.Op("Softmax", {m.Input({5, 1000}, 8)}); }},
    {"reductions", [](Sketch& m) {
       const Name x = m.Input({24, 200});
       for (const char* op : {"ReduceMean", "ReduceMax"}) m.Op(op, {x, m.List({1})});
       m.Op("ArgMax", {x});
       m.Op("CumSum", {x, m.Scalar(0, FRIT_INT64)});
     }},
    {"TopK", [](Sketch& m) { m.Op("TopK", {m.Input({3, 1000}), m.List({20})}, {}, {"values", "indices"}); }},

    {"one elementwise operator", [](Sketch& m) { m.Op("Mul", {m.Input({24, 200}), m.Input({200})}); }},
    {"an elementwise chain", [](Sketch& m) {
       const Name x = m.Input({24, 200}, 2);
       m.Op("Sub", {m.Op("Mul", {m.Op("Tanh", {x}), m.Input({24, 1})}), m.Op("Erf", {x})});
     }},
    {"Transpose, Slice and Concat", [](Sketch& m) {
       const Name x = m.Op("Transpose", {m.Input({72, 40})});
       m.Op("Concat", {x, m.Op("Slice", {x, m.List({3}), m.List({30})})}, {{"axis", 0}});
     }},
    {"reflect Pad", [](Sketch& m) { m.Op("Pad", {m.Input({24, 40}), m.List({2, 3, 1, 4})}, {{"mode", "reflect"}}); }},
    {"Trilu", [](Sketch& m) { m.Op("Trilu", {m.Input({2, 24, 40}), m.Scalar(1, FRIT_INT64)}); }},
    {"Gather", [](Sketch& m) { m.Op("Gather", {m.Input({50, 72}), m.IntegerInput(FRIT_INT64, {24}, 50)}); }},
    {"ScatterND", [](Sketch& m) {
       m.Op("ScatterND", {m.Input({24, 40}), m.Constant({3, 1}, {5, 0, 17}, FRIT_INT64), m.Input({3, 40})});
     }},
    {"scatter with a reduction", [](Sketch& m) {
       m.Op("ScatterElements", {m.Input({8, 40}), m.IntegerInput(FRIT_INT64, {16, 40}, 8), m.Input({16, 40})},
            {{"reduction", "add"}});
     }},
    {"TensorScatter", [](Sketch& m) {
       m.Op("TensorScatter", {m.Input({2, 2, 16, 32}), m.Input({2, 2, 3, 32}), m.IntegerInput(FRIT_INT64, {2}, 13)});
     }},

    {"LSTM", [](Sketch& m) { Recur(m, "LSTM", 4); }},
    {"GRU", [](Sketch& m) { Recur(m, "GRU", 3, {{"linear_before_reset", 1}}); }},

    {"an encoder in mixed precision", Encoder, Storage::kConverted},
    {"beam search with a KV cache", Decoder, Storage::kConverted, R"({"max_new_tokens": 8, "num_beams": 2})"},
    // The keys are split, and the beams pass into a new block.
    {"a KV cache of many blocks", Decoder, Storage::kFloat32, R"({"max_new_tokens": 6, "num_beams": 2})", 286},
    {"top-k and top-p sampling", Decoder, Storage::kFloat32,
     R"({"max_new_tokens": 8, "do_sample": true, "top_k": 40, "top_p": 0.1, "seed": 1})"},
};
// clang-format on

}  // namespace

std::span<const Family> Families() { return kFamilies; }

}  // namespace frit::cli
