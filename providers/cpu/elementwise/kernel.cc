// Translates an elementwise node, or the body of a frit.Elementwise, into a chain. Where a type lacks a function,
// as half precision lacks all, its elements are widened, a block at a time.

#include <cmath>
#include <cstring>
#include <optional>

#include "providers/cpu/elementwise/chain.h"
#include "providers/cpu/elementwise/wide_elements.h"
#include "providers/cpu/kernels/families.h"
#include "src/graph/constants.h"

namespace frit::cpu {
namespace {

using Register = Chain::Register;
using Registers = std::vector<Register>;

constexpr std::string_view kOperators[] = {"Abs",         "Acos",      "Acosh",
                                           "Add",         "And",       "Asin",
                                           "Asinh",       "Atan",      "Atanh",
                                           "BitCast",     "BitShift",  "BitwiseAnd",
                                           "BitwiseNot",  "BitwiseOr", "BitwiseXor",
                                           "Cast",        "Ceil",      "Celu",
                                           "Clip",        "Cos",       "Cosh",
                                           "Div",         "Elu",       "Equal",
                                           "Erf",         "Exp",       "Floor",
                                           "Gelu",        "Greater",   "GreaterOrEqual",
                                           "HardSigmoid", "HardSwish", "IsInf",
                                           "IsNaN",       "LeakyRelu", "Less",
                                           "LessOrEqual", "Log",       "Max",
                                           "Min",         "Mish",      "Mod",
                                           "Mul",         "Neg",       "Not",
                                           "Or",          "PRelu",     "Pow",
                                           "Reciprocal",  "Relu",      "Round",
                                           "Selu",        "Sigmoid",   "Sign",
                                           "Sin",         "Sinh",      "Softplus",
                                           "Softsign",    "Sqrt",      "Sub",
                                           "Tan",         "Tanh",      "ThresholdedRelu",
                                           "Where",       "Xor",       "frit.Elementwise",
                                           "frit.Silu"};

void Copy(const ElementBlock& block, const Parameters& p) {
  std::memmove(block.target, block.operands[0], block.count * ElementSize(p.to));
}

void DecodeTinyFloats(const ElementBlock& block, const Parameters& p) {
  for (int64_t i = 0; i < block.count; ++i) {
    block.result<double>()[i] = DecodeTinyFloat(p.from, block.operand<uint8_t>(0)[i]);
  }
}

void EncodeTinyFloats(const ElementBlock& block, const Parameters& p) {
  for (int64_t i = 0; i < block.count; ++i) {
    block.result<uint8_t>()[i] = EncodeTinyFloat(p.to, block.operand<double>(0)[i], p.saturate, p.round_mode);
  }
}

DataType ByteTypeOf(DataType tiny_integer) { return tiny_integer == kInt4 || tiny_integer == kInt2 ? kInt8 : kUint8; }

// Keeps the low bits of each byte, as every narrowing of an integer does.
void WrapTinyIntegers(const ElementBlock& block, const Parameters& p) {
  const int range = 1 << StoredBits(p.to);
  const int lowest = ByteTypeOf(p.to) == kInt8 ? -range / 2 : 0;
  for (int64_t i = 0; i < block.count; ++i) {
    block.result<uint8_t>()[i] = ((block.operand<uint8_t>(0)[i] - lowest) & (range - 1)) + lowest;
  }
}

// The next type that holds every value of this one; undefined if there is none.
DataType Wider(DataType type) {
  if ((kHalfTypes | kTinyFloatTypes).contains(type)) return kFloat32;
  if (ElementSize(type) != 4) return ElementSize(type) < 4 ? kInt32 : kUndefined;
  return type == kFloat32 ? kFloat64 : type == kInt32 ? kInt64 : kUint64;
}

std::string_view FunctionName(const Node& node) {
  const Attributes& attributes = node.attributes;
  if (node.is("Gelu") && attributes.GetString("approximate") == "tanh") return "GeluTanh";
  if (node.is("Mod") && attributes.GetBool("fmod")) return "FMod";
  if (node.is("BitShift")) return attributes.GetString("direction") == "LEFT" ? "ShiftLeft" : "ShiftRight";
  return node.is("frit.Silu") ? "Silu" : node.op();
}

bool IsSquare(const Node& pow) { return kFloatTypes.contains(pow.input(0)->dtype()) && ScalarOf(pow.input(1)) == 2; }

// The bounds of a Clip in single or half precision, if they are known numbers.
std::optional<Parameters> FixedBounds(const Node& clip) {
  const auto bound = [&](size_t input, float absent) {
    return clip.input(input) == nullptr ? absent : static_cast<float>(ScalarOf(clip.input(input)).value_or(NAN));
  };
  if (!(kHalfTypes | kFloat32).contains(clip.input(0)->dtype())) return std::nullopt;
  const Parameters p = {.alpha = bound(1, -INFINITY), .beta = bound(2, INFINITY)};
  return std::isnan(p.alpha) || std::isnan(p.beta) ? std::nullopt : std::optional(p);
}

Parameters ParametersOf(const Node& node) {
  const Attributes& attributes = node.attributes;
  Parameters p;
  if (attributes.Has("alpha")) p.alpha = attributes.GetFloat("alpha");
  if (attributes.Has("beta")) p.beta = attributes.GetFloat("beta");
  if (attributes.Has("gamma")) p.beta = attributes.GetFloat("gamma");
  if (node.is("IsInf")) {
    p.alpha = attributes.GetBool("detect_negative") ? 1 : 0;
    p.beta = attributes.GetBool("detect_positive") ? 1 : 0;
  }
  if (node.is("Cast")) {
    const std::string& mode = attributes.GetString("round_mode");
    p.saturate = attributes.GetBool("saturate");
    if (mode != "up") p.round_mode = mode == "down" ? RoundMode::kDown : RoundMode::kNearest;
  }
  return p;
}

class ChainKernel final : public Kernel {
 public:
  Status Compile(const Node& node) {
    Registers operands(node.inputs().size());
    for (size_t i = 0; i < operands.size(); ++i) {
      if (node.input(i) != nullptr) operands[i] = chain_.Input(i, node.input(i)->dtype());
    }
    FRIT_ASSIGN(const Register result, Translate(node, operands));
    if (!chain_.EndsWith(result)) chain_.Call(Copy, {result}, result.dtype, {.to = result.dtype});
    return OkStatus();
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override { return chain_.Prepare(context); }

 private:
  StatusOr<Register> Translate(const Node& node, const Registers& x) {
    const DataType result = node.output()->dtype();
    if (node.is("frit.Elementwise")) return TranslateBody(node.attributes.GetGraph("body"), x);
    if (node.is("Cast")) return Convert(x[0], result, ParametersOf(node));
    if (node.is("BitCast")) return Reinterpret(x[0], result);
    if (node.is("Where")) return chain_.Call(FindSelection(ElementSize(result)), x, result);
    if (node.is("Clip")) return Clip(node, x);
    if (node.is("Greater")) return Apply("Less", {x[1], x[0]}, result);
    if (node.is("GreaterOrEqual")) return Apply("LessOrEqual", {x[1], x[0]}, result);
    if (node.is("Pow")) return IsSquare(node) ? Apply("Mul", {x[0], x[0]}, result) : Pow(x[0], x[1]);
    return Apply(FunctionName(node), x, result, ParametersOf(node));
  }

  StatusOr<Register> TranslateBody(const Graph& body, const Registers& arguments) {
    Registers registers(body.value_count());
    for (size_t i = 0; i < arguments.size(); ++i) registers[body.inputs()[i]->id()] = arguments[i];
    for (const Node* node : body.nodes()) {
      Registers operands;
      for (const Value* input : node->inputs()) {
        if (input != nullptr && input->constant() != nullptr) {
          FRIT_ASSIGN(registers[input->id()], chain_.Constant(*input->constant()));
        }
        operands.push_back(input != nullptr ? registers[input->id()] : Register());
      }
      FRIT_ASSIGN(registers[node->output()->id()], Translate(*node, operands));
    }
    return registers[body.outputs()[0]->id()];
  }

  StatusOr<Register> Apply(std::string_view name, Registers operands, DataType result, const Parameters& p = {}) {
    for (DataType type = operands[0].dtype; type != kUndefined; type = Wider(type)) {
      const ElementFunction function = FindFunction(name, type);
      if (function == nullptr) continue;
      for (Register& operand : operands) operand = Convert(operand, type);
      return Convert(chain_.Call(function, operands, result == kBool ? kBool : type, p), result);
    }
    return Unsupported("no kernel for ", name, " on ", operands[0].dtype);
  }

  StatusOr<Register> Clip(const Node& node, const Registers& x) {
    if (const std::optional<Parameters> bounds = FixedBounds(node)) return Apply("Clip", {x[0]}, x[0].dtype, *bounds);
    Register result = x[0];
    for (size_t bound = 1; bound < x.size(); ++bound) {
      if (x[bound].dtype == kUndefined) continue;
      FRIT_ASSIGN(result, Apply(bound == 1 ? "Max" : "Min", {result, x[bound]}, result.dtype));
    }
    return result;
  }

  StatusOr<Register> Pow(Register base, Register exponent) {
    const bool truncates = kIntegerTypes.contains(base.dtype) && kFloatTypes.contains(exponent.dtype);
    return Apply("Pow", {truncates ? Convert(base, kFloat64) : base, exponent}, base.dtype);
  }

  Register Reinterpret(Register x, DataType to) {
    // A bool holds zero or one, and tiny signed integers are stored sign-extended.
    if (to == kBool) return Convert({x.index, kUint8}, kBool);
    if (StoredBits(to) < 8) return chain_.Call(WrapTinyIntegers, {x}, to, {.to = to});
    return {x.index, to};
  }

  Register Convert(Register x, DataType to, Parameters p = {}) {
    if (x.dtype == to) return x;
    if (kTinyIntegerTypes.contains(x.dtype)) return Convert({x.index, ByteTypeOf(x.dtype)}, to, p);
    p.from = x.dtype;
    p.to = to;
    if (kTinyFloatTypes.contains(x.dtype)) return Convert(chain_.Call(DecodeTinyFloats, {x}, kFloat64, p), to, p);
    if (kTinyFloatTypes.contains(to)) return chain_.Call(EncodeTinyFloats, {Convert(x, kFloat64)}, to, p);
    if (kTinyIntegerTypes.contains(to)) return chain_.Call(WrapTinyIntegers, {Convert(x, kInt8)}, to, p);
    return chain_.Call(FindConversion(x.dtype, to), {x}, to, p);
  }

  Chain chain_;
};

StatusOr<std::unique_ptr<Kernel>> CompileElementwise(const Node& node) {
  if (HasWideElements(node)) return CreateWideKernel();
  auto kernel = std::make_unique<ChainKernel>();
  FRIT_TRY(kernel->Compile(node));
  return kernel;
}

}  // namespace

void AddElementwise(KernelTable& table) {
  for (const std::string_view op : kOperators) {
    KernelTable::Entry& entry = table.AddFactory(op, kAllTypes, CompileElementwise);
    if (op == "Max" || op == "Min") entry.accepts = [](const Node& node) { return node.inputs().size() == 2; };
  }
}

}  // namespace frit::cpu
