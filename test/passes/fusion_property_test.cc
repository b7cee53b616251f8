// Random spellings of each pattern always fuse. Near misses do not, and neither changes a result.

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <numbers>

#include "test/passes/speller.h"

namespace frit::test {
namespace {

using Name = Speller::Name;

enum class Flaw : uint8_t { kNone, kOtherAxis, kOtherConstant, kInnerOutput };

// Every axis has the same extent, so that the wrong one still fits.
constexpr int64_t kWidth = 6;

struct Draft : Speller {
  Draft(int seed, Flaw flaw) : Speller(seed), flaw(flaw), x(RandomInput("N, 6, 6", {kWidth, kWidth, kWidth})) {
    if (Flip()) x = Combine("Add", {x, Scale(RandomInput("N, 6, 6", {kWidth, kWidth, kWidth}), 3)});
  }

  double Constant(double right) const { return flaw == Flaw::kOtherConstant ? right * 1.1 : right; }
  int64_t Axis() { return (flaw == Flaw::kOtherAxis ? 1 : 2) - 3 * Pick(2); }
  Name Inner(const Name& value) {
    if (flaw == Flaw::kInnerOutput) Output(value);
    return value;
  }

  Name OverRoot(const Name& numerator, const Name& of) {
    if (Pick(4) == 0) return Op("Div", {numerator, Op("Sqrt", {of})});
    return Combine("Mul", {numerator, InverseRoot(of)});
  }
  Name InverseRoot(const Name& of) {
    if (Pick(3) == 0) return Op("Pow", {of, Number(-0.5)});
    return Flip() ? Op("Reciprocal", {Op("Sqrt", {of})}) : Op("Div", {Number(1), Op("Sqrt", {of})});
  }
  Name Spread(const Name& centered) {
    Name variance = Inner(Op("ReduceMean", {Power(centered, 2), Ints({Axis()})}));
    if (centered != x && Pick(4) == 0) {
      const Name of = Flip() ? x : centered;
      const auto mean = [&](const Name& y) { return Op("ReduceMean", {y, Ints({Axis()})}); };
      variance = Inner(Op("Sub", {mean(Power(of, 2)), Power(mean(of), 2)}));
      if (Flip()) variance = Combine("Max", {variance, Number(0)});
    }
    return Combine("Add", {flaw == Flaw::kOtherConstant ? Scale(variance, 1.2) : variance, Number(1e-3)});
  }
  Name Affine(Name y, bool with_bias) {
    if (Flip()) y = Combine("Mul", {y, Weight(Flip() ? Shape{kWidth} : Shape{1, 1, kWidth})});
    return with_bias && Flip() ? Combine("Add", {y, Weight({kWidth})}) : y;
  }

  Flaw flaw;
  Name x;
};

Name Gelu(Draft& d) {
  const Name gate = d.Inner(d.Op("Erf", {d.Scale(d.x, d.Constant(1 / std::numbers::sqrt2))}));
  if (d.Pick(4) == 0) return d.Scale(d.Combine("Add", {d.x, d.Combine("Mul", {d.x, gate})}), 0.5);
  return d.Product({d.x, d.Combine("Add", {gate, d.Number(1)})}, 0.5);
}

Name TanhGelu(Draft& d) {
  const double slope = std::sqrt(2 / std::numbers::pi), bend = d.Constant(0.044715);
  const Name inner = d.Flip() ? d.Scale(d.Combine("Add", {d.x, d.Scale(d.Power(d.x, 3), bend)}), slope)
                              : d.Product({d.x, d.Combine("Add", {d.Number(1), d.Product({d.x, d.x}, bend)})}, slope);
  return d.Product({d.x, d.Combine("Add", {d.Inner(d.Op("Tanh", {inner})), d.Number(1)})}, 0.5);
}

Name Silu(Draft& d) {
  const Name gate = d.Inner(d.Op("Sigmoid", {d.Flip() ? d.x : d.Combine("Mul", {d.x, d.Number(1.702)})}));
  return d.Combine("Mul", {d.x, d.flaw == Flaw::kOtherConstant ? d.Combine("Add", {gate, d.Number(0.5)}) : gate});
}

Name HardSwish(Draft& d) {
  if (d.Flip()) {
    const std::string gate = StrCat("HardSigmoid <alpha = ", d.Constant(1.0 / 6), ">");
    return d.Combine("Mul", {d.x, d.Inner(d.Op(gate, {d.x}))});
  }
  const Name shifted = d.Combine("Add", {d.x, d.Number(d.Constant(3))});
  return d.Product({d.x, d.Inner(d.Op("Clip", {shifted, d.Number(0), d.Number(6)}))}, 1.0 / 6);
}

Name LayerNorm(Draft& d) {
  const Name mean = d.Op("ReduceMean", {d.x, d.Ints({d.Axis()})});
  const Name centered = d.Op("Sub", {d.x, mean});
  if (d.Pick(3) > 0) return d.Affine(d.OverRoot(centered, d.Spread(centered)), true);
  const Name factor = d.Combine("Mul", {d.InverseRoot(d.Spread(centered)), d.Weight({kWidth})});
  const Name shift = d.Op("Sub", {d.Weight({kWidth}), d.Combine("Mul", {mean, factor})});
  return d.Combine("Add", {d.Combine("Mul", {d.x, factor}), shift});
}

Name RmsNorm(Draft& d) { return d.Affine(d.OverRoot(d.x, d.Spread(d.x)), false); }

Name Softmax(Draft& d) {
  const Name shifted = d.Op("Sub", {d.x, d.Op("ReduceMax", {d.x, d.Ints({2})})});
  const Name powers = d.Inner(d.Op("Exp", {shifted}));
  Name sum = d.Op("ReduceSum", {powers, d.Ints({d.Axis()})});
  if (d.flaw == Flaw::kOtherConstant) sum = d.Combine("Add", {sum, d.Number(1)});
  return d.Flip() ? d.Op("Div", {powers, sum}) : d.Combine("Mul", {powers, d.Op("Reciprocal", {sum})});
}

Name GroupNorm(Draft& d) {
  const Name grouped = d.Reshape(d.x, {d.flaw == Flaw::kOtherAxis ? 3 : 0, 2, -1});
  const Name ones =
      d.Op(StrCat("Constant <value_floats = [1.0, ", d.flaw == Flaw::kOtherConstant ? "1.1" : "1.0", "]>"), {});
  const Name normalized = d.Inner(d.Op("InstanceNormalization", {grouped, ones, d.Op("Sub", {ones, ones})}));
  Name y = d.Combine("Mul", {d.Op("Reshape", {normalized, d.Op("Shape", {d.x})}), d.Weight({kWidth, 1})});
  y = d.Combine("Add", {y, d.Weight({1, kWidth, 1})});
  return d.Flip() ? y : d.Combine("Mul", {y, d.Op("Sigmoid", {y})});
}

Name Rotary(Draft& d) {
  const int64_t width = d.Flip() ? kWidth : 4, half = width / 2;
  const bool interleaved = d.Flip();
  const Name x = width == kWidth ? d.x : d.Slice(d.x, 0, width);
  Name first = interleaved ? d.Slice(x, 0, width, 2) : d.Slice(x, 0, half);
  Name second = interleaved ? d.Slice(x, 1, width, 2) : d.Slice(x, half, 1000);
  if (!interleaved && d.Flip()) {
    const std::vector<Name> halves = d.MultiOp("Split <axis = -1, num_outputs = 2>", {x}, 2);
    first = halves[0], second = halves[1];
  }
  if (d.flaw == Flaw::kOtherConstant) second = first;
  const auto join = [&](const Name& a, const Name& b) {
    if (interleaved == (d.flaw == Flaw::kOtherAxis)) return d.Join({a, b}, -1);
    return d.Reshape(d.Join({d.Unsqueeze(a, {-1}), d.Unsqueeze(b, {-1})}, -1), {0, 0, -1});
  };
  const bool per_pair = d.Flip();
  const Shape angles = {kWidth, per_pair ? half : width};
  const Name cos = d.Weight(angles), sin = d.Weight(angles);
  const auto times = [&](const Name& a, const Name& b) { return d.Combine("Mul", {a, b}); };
  const Name y = per_pair ? join(d.Op("Sub", {d.Inner(times(first, cos)), times(second, sin)}),
                                 d.Combine("Add", {times(second, cos), times(first, sin)}))
                          : d.Combine("Add", {d.Inner(times(x, cos)), times(join(d.Op("Neg", {second}), first), sin)});
  return width == kWidth ? y : d.Join({y, d.Slice(d.x, width, kWidth)}, -1);
}

Name Embeddings(Draft& d) {
  std::vector<Name> rows;
  for (int table = 2 + d.Pick(2); table > 0; --table) {
    const Name ids =
        table == 1 ? d.Input("1, S", RandomInts({1, 6}, 0, 4, 1)) : d.Input("B, S", RandomInts({2, 6}, -5, 4, table));
    rows.push_back(d.Op("Gather", {d.Weight({5, kWidth}), ids}));
  }
  d.Inner(rows[0]);
  if (d.flaw == Flaw::kOtherConstant) rows[0] = d.Scale(rows[0], 2);
  const Name sum = d.Combine("Add", rows);
  if (d.Flip()) d.Output(sum);
  return d.Op(StrCat("LayerNormalization <axis = ", d.Axis(), ">"), {sum, d.Weight({kWidth}), d.Weight({kWidth})});
}

Name SkipNorm(Draft& d) {
  const Name skip = d.Flip() ? d.RandomInput("N, 6, 6", {6, 6, 6}) : d.RandomInput("6, 6", {6, 6});
  const Name sum = d.Combine("Add", {d.x, skip});
  if (d.Flip()) d.Output(d.Op("Relu", {sum}));
  return d.Op(StrCat(d.Flip() ? "Layer" : "RMS", "Normalization <axis = ", d.Axis(), ">"), {sum, d.Weight({kWidth})});
}

struct Family {
  const char* pass;
  Name (*spell)(Draft&);
  std::vector<Flaw> flaws;
};

int Applications(const Session& session, std::string_view pass) {
  return static_cast<int>(std::ranges::count(session.log().applied(), pass, &RewriteLog::Entry::rule));
}

TEST(FusionProperty, EverySpellingFusesAndNoNearMissDoes) {
  using enum Flaw;
  const std::vector<Flaw> all = {kNone, kOtherAxis, kOtherConstant, kInnerOutput};
  const std::vector<Flaw> without_axes = {kNone, kOtherConstant, kInnerOutput};
  const Family families[] = {
      {"fuse_gelu", Gelu, without_axes},
      {"fuse_gelu", TanhGelu, without_axes},
      {"fuse_silu", Silu, without_axes},
      {"fuse_hard_swish", HardSwish, without_axes},
      {"fuse_layer_norm", LayerNorm, all},
      {"fuse_rms_norm", RmsNorm, all},
      {"fuse_softmax", Softmax, all},
      {"fuse_group_norm", GroupNorm, all},
      {"fuse_rotary", Rotary, all},
      {"fuse_embed_layer_norm", Embeddings, all},
      {"fuse_skip_norm", SkipNorm, {kNone, kOtherAxis}},
  };
  for (const Family& family : families) {
    for (const Flaw flaw : family.flaws) {
      for (int seed = 0; seed < (flaw == kNone ? 60 : 15); ++seed) {
        Draft draft(seed, flaw);
        draft.Output(family.spell(draft));
        const std::unique_ptr<Session> session = draft.CheckAgreement();
        ASSERT_EQ(Applications(*session, family.pass), flaw == kNone ? 1 : 0) << family.pass << "\n"
                                                                              << draft.Text() << "\n"
                                                                              << session->graph().ToString();
      }
    }
  }
}

TEST(FusionProperty, NearMissesAreExplained) {
  const auto reasons = [](Name (*spell)(Draft&), Flaw flaw) {
    Draft draft(0, flaw);
    draft.Output(spell(draft));
    std::string text;
    const std::unique_ptr<Session> session = draft.CheckAgreement();
    for (const RewriteLog::Entry& entry : session->log().refused())
      absl::StrAppend(&text, entry.rule, ": ", entry.reason, "\n");
    return text;
  };
  using testing::HasSubstr;
  EXPECT_EQ(reasons(LayerNorm, Flaw::kNone), "");
  EXPECT_THAT(reasons(Gelu, Flaw::kOtherConstant), HasSubstr("fuse_gelu: the arithmetic is right, but a constant"));
  EXPECT_THAT(reasons(Gelu, Flaw::kInnerOutput), HasSubstr("is needed elsewhere too"));
  EXPECT_THAT(reasons(LayerNorm, Flaw::kOtherAxis), HasSubstr("fuse_layer_norm: the means are not over"));
}

// This is the operator's decomposition, and so what a saved model holds.
TEST(FusionProperty, GroupsNormalisedAsRowsFuseWithTheirNeighbours) {
  Speller s(0);
  const auto image = [&] { return s.RandomInput("N, 6, H, W", {2, 6, 3, 5}); };
  const Name first = image();
  const Name x = s.Op("Add", {first, image()});
  Name y = s.Reshape(s.Op("LayerNormalization", {s.Reshape(x, {0, 2, -1}), s.Number(1)}), {0, 6, -1});
  y = s.Op("Mul", {y, s.Weight({6, 1})});
  y = s.Op("Reshape", {s.Op("Add", {y, s.Weight({6, 1})}), s.Op("Shape", {x})});
  s.Output(s.Op("Mul", {y, s.Op("Sigmoid", {y})}));
  const std::unique_ptr<Session> session = s.CheckAgreement();
  for (const char* pass : {"fuse_group_norm", "unflatten_group_norm", "fuse_group_norm_silu", "fuse_skip_norm"}) {
    EXPECT_EQ(Applications(*session, pass), 1) << pass << "\n" << session->graph().ToString();
  }
}

TEST(FusionProperty, ProductsTakeInTheirNeighbours) {
  for (int seed = 0; seed < 40; ++seed) {
    Draft d(seed, Flaw::kNone);
    const Name x = d.RandomInput("N, 6, 6", {6, 6, 6});
    Name y = d.Flip()
                 ? d.Combine("Add", {d.Op("MatMul", {x, d.Weight({6, 6})}), d.Weight({6})})
                 : d.Op("Reshape", {d.Op("Gemm <transB = 1>", {d.Reshape(x, {-1, 6}), d.Weight({6, 6}), d.Weight({6})}),
                                    d.Op("Shape", {x})});
    if (d.Flip()) y = d.Op(std::array{"Relu", "Gelu", "Tanh", "Sigmoid"}[d.Pick(4)], {y});
    if (d.Flip()) y = d.Combine("Add", {y, x});
    const Name swapped = d.Transpose(x, {0, 2, 1});
    y = d.Flip() ? d.Op("MatMul", {y, swapped}) : d.Op("MatMul", {swapped, y});
    d.Output(d.Flip() ? y : d.Scale(y, 0.3));
    const std::unique_ptr<Session> session = d.CheckAgreement();
    ASSERT_EQ(session->graph().nodes().size(), 2) << d.Text() << session->graph().ToString();
  }
}

}  // namespace
}  // namespace frit::test
