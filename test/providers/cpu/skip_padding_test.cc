#include "test/providers/padded_encoder.h"

namespace frit::test {
namespace {

using Name = Speller::Name;
using Encoder = PaddedEncoder;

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
    std::vector<int64_t> others(e.real.size());
    for (int64_t& flag : others) flag = e.Flip();
    const Name flags = e.Unsqueeze(seed < 16 ? e.flags : e.Input("B, S", Ints({Encoder::kBatch, 7}, others)), {2});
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
    for (int64_t token = 0; token < encoder.real.size(); ++token) {
      if (encoder.real[token] == 0)
        std::fill_n(expected[0].mutable_data<float>() + token * Encoder::kWidth, Encoder::kWidth, 0);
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
