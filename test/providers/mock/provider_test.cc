#include <gmock/gmock.h>

#include "providers/cpu/provider.h"
#include "src/provider/module.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {
namespace {

std::unique_ptr<Session> LoadMixed(std::string_view model) {
  return Check(Load(model, {.providers = {Check(LoadProviderModule("mock")), cpu::CreateProvider()}}));
}

// One letter for each node that computes: m for the mock provider, c for the CPU.
std::string Placement(const Graph& graph) {
  std::string letters;
  for (const Node* node : graph.nodes()) {
    if (!node->op().starts_with("frit.CopyTo")) letters += node->provider->name()[0];
  }
  return letters;
}

void ExpectSameAsCpu(const Session& session, std::string_view model, const Inputs& inputs) {
  const std::vector<Tensor> expected = Outputs(model, inputs);
  const std::vector<Tensor> actual = Outputs(session, inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i], 1e-5, 1e-5)) << "output " << i;
}

TEST(MockProvider, AMixedPlacementGivesTheSameResults) {
  constexpr const char* kModel = R"(g (float[N, 2] x) => (y, h) <float[2, 2] w = {1, -2, 0.5, 3}> {
      h = MatMul(x, w) s = Softmax(h) p = MatMul(s, w) q = Softmax<axis=0>(p) y = Add(q, h) })";
  const auto session = LoadMixed(kModel);
  EXPECT_EQ(Placement(session->graph()), "mcmcm");
  // h goes to the host once, for the Softmax and as an output.
  EXPECT_EQ(Count(session->graph(), "frit.CopyToDevice"), 3);
  EXPECT_EQ(Count(session->graph(), "frit.CopyToHost"), 3);
  for (const int64_t rows : {3, 40, 0, 3}) ExpectSameAsCpu(*session, kModel, {{"x", Random({rows, 2}, rows)}});
}

TEST(MockProvider, AFusedOperatorIsTakenApartToRunOnIt) {
  constexpr const char* kModel = R"(g (float[3, 4] x, float[4, 5] w, float[5] b) => (y) {
      y = frit.Linear<activation="tanh">(x, w, b) })";
  const auto session = LoadMixed(kModel);
  EXPECT_EQ(Placement(session->graph()), "mmm");
  ExpectSameAsCpu(*session, kModel, {{"x", Random({3, 4}, 1)}, {"w", Random({4, 5}, 2)}, {"b", Random({5}, 3)}});
}

TEST(MockProvider, ItsValuesSurviveASizeThatDependsOnData) {
  constexpr const char* kModel = R"(g (float[N] x) => (y) {
      r = Relu(x) i = NonZero(r) picked = Gather(r, i) u = Transpose(picked) y = Mul(u, r) })";
  const auto session = LoadMixed(kModel);
  EXPECT_THAT(Placement(session->graph()), testing::MatchesRegex("mc+m"));
  for (const int seed : {1, 2, 3}) ExpectSameAsCpu(*session, kModel, {{"x", Random({9}, seed)}});
}

}  // namespace
}  // namespace frit::test
