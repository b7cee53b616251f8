#include "providers/cpu/signal/gate_function.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "providers/cpu/product/epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/signal/gate_function.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/product/tile-inl.h"

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(FinishRow);

using ops::recurrent::GateFunction;

struct Forms {
  double (*formula)(double x, double alpha, double beta);
  std::optional<Activation::Kind> vector_form;
};

using enum Activation::Kind;

// In the order of GateFunction::Kind.
constexpr Forms kForms[] = {
    {[](double x, double, double) { return std::max(x, 0.0); }, kRelu},
    {[](double x, double, double) { return std::tanh(x); }, kTanh},
    {[](double x, double, double) { return 1 / (1 + std::exp(-x)); }, kSigmoid},
    {[](double x, double a, double b) { return a * x + b; }},
    {[](double x, double a, double) { return x < 0 ? a * x : x; }, kLeakyRelu},
    {[](double x, double a, double) { return x < a ? 0 : x; }},
    {[](double x, double a, double b) { return a * std::tanh(b * x); }},
    {[](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); }, kHardSigmoid},
    {[](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; }},
    {[](double x, double, double) { return x / (1 + std::abs(x)); }},
    {[](double x, double, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }},
};
static_assert(std::size(kForms) == static_cast<size_t>(GateFunction::Kind::kSoftplus) + 1);

}  // namespace

void ApplyGate(const GateFunction& function, float* values, int64_t count) {
  const auto& [kind, alpha, beta] = function;
  const auto& [formula, vector_form] = kForms[static_cast<size_t>(kind)];
  if (vector_form)
    return HWY_DYNAMIC_DISPATCH(FinishRow)({.activation = {*vector_form, alpha, beta}}, 0, values, count);
  for (float& value : Span<float>(values, count)) value = static_cast<float>(formula(value, alpha, beta));
}

void ApplyGate(const GateFunction& function, double* values, int64_t count) {
  const auto formula = kForms[static_cast<size_t>(function.kind)].formula;
  for (double& value : Span<double>(values, count)) value = formula(value, function.alpha, function.beta);
}

}  // namespace frit::cpu
#endif
