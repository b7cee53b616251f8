#include <algorithm>
#include <cmath>

#include "providers/cuda/operators/map.h"
#include "providers/cuda/supported.h"

namespace frit::cuda {
namespace {

using enum Operation;

// clang-format off
constexpr std::pair<std::string_view, Operation> kOperations[] = {
    {"Abs", kAbs}, {"Acos", kAcos}, {"Add", kAdd}, {"And", kAnd}, {"Atan", kAtan}, {"BitwiseAnd", kBitwiseAnd},
    {"BitwiseNot", kBitwiseNot}, {"BitwiseOr", kBitwiseOr}, {"BitwiseXor", kBitwiseXor}, {"Ceil", kCeil},
    {"Clip", kClip}, {"Cos", kCos}, {"Div", kDiv}, {"Elu", kElu}, {"Equal", kEqual}, {"Erf", kErf}, {"Exp", kExp},
    {"Floor", kFloor}, {"Gelu", kGelu}, {"Greater", kGreater}, {"GreaterOrEqual", kGreaterOrEqual},
    {"HardSigmoid", kHardSigmoid}, {"HardSwish", kHardSwish}, {"IsInf", kIsEither}, {"IsNaN", kIsNaN},
    {"LeakyRelu", kLeakyRelu}, {"Less", kLess}, {"LessOrEqual", kLessOrEqual}, {"Log", kLog}, {"Max", kMax},
    {"Min", kMin}, {"Mish", kMish}, {"Mod", kMod}, {"Mul", kMul}, {"Neg", kNeg}, {"Not", kNot}, {"Or", kOr},
    {"PRelu", kPRelu}, {"Pow", kPow}, {"Reciprocal", kReciprocal}, {"Relu", kRelu}, {"Round", kRound}, {"Selu", kSelu},
    {"Sigmoid", kSigmoid}, {"Sign", kSign}, {"Sin", kSin}, {"Softplus", kSoftplus}, {"Softsign", kSoftsign},
    {"Sqrt", kSqrt}, {"Sub", kSub}, {"Tan", kTan}, {"Tanh", kTanh}, {"Where", kWhere}, {"Xor", kXor},
    {"Cast", kNone}, {"frit.Silu", kSilu}};
// clang-format on

StatusOr<Step> PrepareCombine(PrepareContext& context) {
  CombineArgs planned{.output_type = ElementOf(context.output(0).dtype),
                      .function = *FunctionOf(context.node().op(), context.attributes())};
  for (size_t n = 0; n < context.input_count(); ++n) planned.input_types[n] = ElementOf(context.input(n).dtype);
  Operation& operation = planned.function.operation;
  const bool has_second = context.has_input(1);
  const bool lacks_low = operation == kClip && !has_second && context.has_input(2);
  if (operation == kClip && !(has_second && context.has_input(2))) operation = lacks_low ? kMin : kMax;
  if ((operation == kMin || operation == kMax) && context.input_count() == 1) operation = kNone;
  if (lacks_low) planned.input_types[1] = planned.input_types[2];
  const Element arithmetic = operation == kWhere ? planned.output_type : planned.input_types[0];

  return [=, map = PlannedMap<CombineArgs::kMaxInputs>(context)](const RunContext& run) {
    CombineArgs args = planned;
    const bool packs = map.Bind(run, args.map);
    // Both bounds are scalars, so the walk serves either.
    if (lacks_low) std::swap(args.map.inputs[1], args.map.inputs[2]);
    return Launch(run, CombineKernel(arithmetic, packs), map.items(packs), args);
  };
}

bool CanCombine(const Node& node) {
  const auto is_element = [](const Value* value) { return value == nullptr || kElementTypes.contains(value->dtype()); };
  return (node.inputs().size() <= 2 || node.is("Where") || node.is("Clip")) && is_element(node.output()) &&
         std::ranges::all_of(node.inputs(), is_element);
}

}  // namespace

std::optional<Function> FunctionOf(std::string_view op, const Attributes& attributes) {
  const auto* entry = std::ranges::find_if(kOperations, [&](const auto& known) { return known.first == op; });
  if (entry == std::end(kOperations)) return std::nullopt;
  Function function{entry->second};
  if (attributes.Has("alpha")) function.alpha = attributes.GetFloat("alpha");
  if (attributes.Has("beta")) function.beta = attributes.GetFloat("beta");
  if (function.operation == kGelu && attributes.GetString("approximate") == "tanh") function.operation = kGeluTanh;
  if (function.operation == kMod && attributes.GetBool("fmod")) function.operation = kFMod;
  if (function.operation == kSelu) function.beta = attributes.GetFloat("gamma");
  if (function.operation == kIsEither) {
    function.alpha = attributes.GetBool("detect_negative") ? -HUGE_VALF : NAN;
    function.beta = attributes.GetBool("detect_positive") ? HUGE_VALF : NAN;
  }
  return function;
}

void AddElementwise(KernelTable& table) {
  for (const auto& [op, operation] : kOperations) table.Add(op, kAllTypes, PrepareCombine).accepts = CanCombine;
}

}  // namespace frit::cuda
