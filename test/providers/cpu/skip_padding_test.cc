#include "test/passes/speller.h"

namespace frit::test {
namespace {

using Name = Speller::Name;

constexpr int64_t kBatch = 5, kLength = 7, kWidth = 8;

// Three layers, with norms before or after, and one of the ways to mask padding.
struct Encoder : Speller {
  explicit Encoder(int seed) : Speller(seed) {
    for (int64_t i = 0; i < kLength; ++i) {
      real[i] = 1;
      real[kLength + i] = i < 3;
      real[2 * kLength + i] = i > 4;
      real[3 * kLength + i] = Flip();  // The last sequence is all padding.
    }
    flags = Input("B, S", test::Ints({kBatch, kLength}, real));
    const Name mask = Unsqueeze(flags, {1, 2});
    const Name lowest = Number(std::numeric_limits<float>::lowest());
    bias = Flip() ? Op("Where", {Op("Cast <to = 9>", {mask}), Number(0), lowest})
                  : Op("Mul", {Op("Sub", {Number(1), Op("Cast <to = 1>", {mask})}), lowest});
    hidden = RandomInput("B, S, 8", {kBatch, kLength, kWidth});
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
    const auto heads = [&](const Shape& order) { return Transpose(Reshape(Linear(x), {0, 0, 2, 4}), order); };
    const Name weights = Op("Softmax", {Op("Add", {Op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), bias})});
    return Reshape(Transpose(Op("MatMul", {weights, heads({0, 2, 1, 3})}), {0, 2, 1, 3}), {0, 0, kWidth});
  }
  Name Row(int64_t row) { return Op("Gather <axis = 1>", {hidden, Int(row)}); }

  std::vector<int64_t> real = std::vector<int64_t>(kBatch * kLength);
  Name flags, bias, hidden;
};

TEST(SkipPadding, AClassifierRunsOnRealTokensAndThenOnItsOneRow) {
  for (int seed = 0; seed < 24; ++seed) {
    Encoder encoder(seed);
    encoder.Output(encoder.Row(seed % 3 - 1));
    const std::unique_ptr<Session> session = encoder.CheckAgreement();
    ASSERT_EQ(Count(session->graph(), "frit.PackedAttention"), 2) << session->graph().ToString();
    for (const Node* node : session->graph().nodes()) {
      if (node->is("frit.Attention")) {
        EXPECT_EQ(node->output()->shape()[1], 1);
      }
    }
  }
}

TEST(SkipPadding, RowsThatAreReadCountEvenIfTheyArePadding) {
  for (int seed = 0; seed < 12; ++seed) {
    Encoder encoder(seed);
    encoder.Output(encoder.Op("Add", {encoder.Row(0), encoder.Row(-2)}));
    EXPECT_EQ(Count(encoder.CheckAgreement()->graph(), "frit.PackedAttention"), 3);
  }
}

TEST(SkipPadding, PoolingReadsOnlyTheTokensThatItsOwnMaskLetsThrough) {
  for (int seed = 0; seed < 32; ++seed) {
    Encoder e(seed);
    std::vector<int64_t> others(kBatch * kLength);
    for (int64_t& flag : others) flag = e.Flip();
    const Name flags = e.Unsqueeze(seed < 16 ? e.flags : e.Input("B, S", Ints({kBatch, kLength}, others)), {2});
    const Name truth = e.Op("Cast <to = 9>", {flags});
    const Name spread = e.Op("Expand", {flags, e.Op("Shape", {e.hidden})});
    const Name spellings[] = {e.Op("Mul", {e.hidden, e.Op("Cast <to = 1>", {flags})}),
                              e.Op("Mul", {e.Op("Cast <to = 1>", {spread}), e.hidden}),
                              e.Op("Where", {truth, e.hidden, e.Number(0)}),
                              e.Op("Where", {e.Op("Not", {truth}), e.Number(-9), e.hidden})};
    e.Output(e.Op("ReduceSum", {spellings[seed % 4], e.Ints({1})}));
    const std::unique_ptr<Session> session = e.CheckAgreement();
    EXPECT_EQ(Count(session->graph(), "frit.PackedAttention"), 3) << session->graph().ToString();
  }
}

TEST(SkipPadding, OnRequestTheRowsOfPaddingComeOutAsZeros) {
  for (int seed = 0; seed < 8; ++seed) {
    Encoder encoder(seed);
    encoder.Output(encoder.hidden);
    encoder.Output(encoder.Row(0));
    const auto session = Check(Load(encoder.Text(), {.rewrites = {.zero_padding = true}}));
    EXPECT_EQ(Count(session->graph(), "frit.PackedAttention"), 3);
    std::vector<Tensor> expected = Outputs(encoder.Text(), encoder.inputs());
    for (int64_t token = 0; token < kBatch * kLength; ++token) {
      if (encoder.real[token] == 0) std::fill_n(expected[0].mutable_data<float>() + token * kWidth, kWidth, 0);
    }
    const std::vector<Tensor> actual = Outputs(*session, encoder.inputs());
    for (const int output : {0, 1}) EXPECT_TRUE(Close(actual[output], expected[output], 1e-4, 1e-4));
  }
}

TEST(SkipPadding, NothingIsSkippedIfPaddedRowsReachAnOutput) {
  for (int seed = 0; seed < 4; ++seed) {
    Encoder encoder(seed);
    encoder.Output(encoder.Row(0));
    encoder.Output(encoder.Op("ReduceMean", {encoder.hidden, encoder.Ints({1})}));
    EXPECT_EQ(Count(encoder.CheckAgreement()->graph(), "frit.Attention"), 3);
  }
}

}  // namespace
}  // namespace frit::test
