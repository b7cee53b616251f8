#include <cmath>

#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

// How many GEMMs are left of `hot` times a weight, whose result must be that of the graph as written.
int ProductsLeft(std::string_view nodes, const Tensor& weight = Random({4, 3}, 1)) {
  const auto load = [&](const SessionOptions& options) {
    Model model = Check(Import(StrCat(R"(g (int64[N] ids, float[4, 3] w) => (y)
        <int64[1, 4] classes = {0, 1, 2, 3}, int64[4] shuffled = {0, 2, 1, 3}, int64[1] last = {-1}, int64 four = {4},
         float[2] plain = {0, 1}, float[2] smoothed = {0.1, 0.7}, float[3] bias = {1, 2, 3}> {
      column = Unsqueeze(ids, last) )",
                                      nodes, "}")));
    model.graph->ReplaceUses(model.graph->inputs()[1], model.graph->AddConstant(weight));
    return Check(Load(std::move(model), options));
  };
  const Inputs inputs = {{"ids", Ints({8}, {2, 0, 3, 4, -1, -4, -5, 1000})}, {"w", weight}};
  const auto session = load({});
  EXPECT_TRUE(Close(Outputs(*session, inputs)[0], Outputs(*load(Unfused()), inputs)[0])) << nodes;
  return Count(session->graph(), "frit.Linear");
}

constexpr std::string_view kCompared = "flags = Equal(column, classes) hot = Cast<to = 1>(flags) y = MatMul(hot, w)";

TEST(FuseOneHot, LooksUpRowsOfTheWeight) {
  EXPECT_EQ(ProductsLeft(kCompared), 0);
  EXPECT_EQ(ProductsLeft("hot = OneHot(ids, four, plain) y = Gemm(hot, w, bias)"), 0);
}

TEST(FuseOneHot, LeavesOtherProducts) {
  EXPECT_EQ(ProductsLeft("flags = Equal(column, shuffled) hot = Cast<to = 1>(flags) y = MatMul(hot, w)"), 1);
  EXPECT_EQ(ProductsLeft("hot = OneHot(ids, four, smoothed) y = MatMul(hot, w)"), 1);
  Tensor weight = Random({4, 3}, 1);
  weight.mutable_data<float>()[4] = INFINITY;
  EXPECT_EQ(ProductsLeft(kCompared, weight), 1);
}

}  // namespace
}  // namespace frit::test
