#include <cmath>
#include <numbers>

#include "src/graph/constants.h"
#include "src/passes/rules.h"

namespace frit::passes {

void FuseGelu(Rewrite& at) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  static const Pattern x = Pattern::Any();
  static const Pattern cubic = sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x);
  static const std::pair<Pattern, const char*> forms[] = {
      {0.5 * x * (1 + Pattern::Op("Erf", {1 / sqrt2 * x})), "none"},
      {0.5 * x * (1 - Pattern::Op("Erf", {-1 / sqrt2 * x})), "none"},
      {0.5 * x * (1 + Pattern::Op("Tanh", {cubic})), "tanh"},
      {x * Pattern::Op("Sigmoid", {2 * cubic}), "tanh"},
  };
  for (const auto& [pattern, approximate] : forms) {
    if (const std::optional<Match> match = at.Find(pattern)) {
      return at.Replace(at.builder().Op("Gelu", {(*match)[x]}, {{"approximate", approximate}}));
    }
  }
}

// With a factor of 1.702 this is QuickGelu.
void FuseSilu(Rewrite& at) {
  static const Pattern x = Pattern::Any();
  static const Pattern alpha = Pattern::AnyConstant();
  static const Pattern silu = Pattern::Either(x * Pattern::Op("Sigmoid", {Pattern::Either(x, alpha * x)}),
                                              x / (1 + Pattern::Op("Exp", {-1 * x})));
  const std::optional<Match> match =
      at.Find(silu, [](const Match& found) { return found[alpha] == nullptr || ScalarOf(found[alpha]); });
  if (!match) return;
  at.Replace(at.builder().Op("frit.Silu", {(*match)[x]}, {{"alpha", ScalarOf((*match)[alpha]).value_or(1)}}));
}

// Files spell it out before opset 14. As one node, a convolution can take it into its epilogue.
void FuseHardSwish(Rewrite& at) {
  static const Pattern x = Pattern::Any();
  static const Pattern gate = Pattern::Op("HardSigmoid", {x});
  static const Pattern hard_swish = Pattern::Either(x * gate, 1.0 / 6 * x * Pattern::Op("Clip", {x + 3, 0, 6}));
  const std::optional<Match> match = at.Find(hard_swish, [](const Match& found) {
    if (found[gate] == nullptr) return true;
    const Attributes& attributes = found[gate]->producer()->attributes;
    return std::abs(6 * attributes.GetFloat("alpha") - 1) <= 1e-5 && attributes.GetFloat("beta") == 0.5;
  });
  if (match) at.Replace(at.builder().Op("HardSwish", {(*match)[x]}));
}

}  // namespace frit::passes
