#pragma once

#include <string_view>

#include "src/base/data_type.h"

// What the CUDA provider runs. This header needs no toolkit, so documentation can be made from it anywhere.
namespace frit::cuda {

inline constexpr TypeSet kRealTypes = kFloat32 | kHalfTypes;
inline constexpr TypeSet kArithmeticTypes = kRealTypes | kIndexTypes;
inline constexpr TypeSet kByteTypes = kInt8 | kUint8;
inline constexpr TypeSet kElementTypes = kArithmeticTypes | kByteTypes | kBool;
inline constexpr TypeSet kMovableTypes = kAllTypes - kString - kComplexTypes;

struct SupportedOperator {
  std::string_view op;
  TypeSet types;  // Of the first input; for Where and ConstantOfShape, of the result.
};

// Besides, every operand must have a known rank of at most 8.
inline constexpr SupportedOperator kSupportedOperators[] = {
    {"Abs", kArithmeticTypes},
    {"Acos", kRealTypes},
    {"Add", kArithmeticTypes},
    {"AffineGrid", kRealTypes},
    {"And", kBool},
    {"ArgMax", kArithmeticTypes | kByteTypes},
    {"ArgMin", kArithmeticTypes | kByteTypes},
    {"Atan", kRealTypes},
    {"AveragePool", kRealTypes},
    {"BitwiseAnd", kIndexTypes | kUint8},
    {"BitwiseNot", kIndexTypes | kUint8},
    {"BitwiseOr", kIndexTypes | kUint8},
    {"BitwiseXor", kIndexTypes | kUint8},
    {"Cast", kElementTypes},
    {"Ceil", kRealTypes},
    {"Clip", kArithmeticTypes | kByteTypes},
    {"Concat", kMovableTypes},
    {"ConstantOfShape", kElementTypes},
    {"Conv", kRealTypes},
    {"ConvInteger", kByteTypes},
    {"ConvTranspose", kRealTypes},
    {"Cos", kRealTypes},
    {"CumSum", kArithmeticTypes},
    {"Div", kArithmeticTypes},
    {"DynamicQuantizeLinear", kFloat32},
    {"Elu", kRealTypes},
    {"Equal", kElementTypes},
    {"Erf", kRealTypes},
    {"Exp", kRealTypes},
    {"Expand", kMovableTypes},
    {"Floor", kRealTypes},
    {"GRU", kRealTypes},
    {"Gather", kMovableTypes},
    {"GatherElements", kMovableTypes},
    {"GatherND", kMovableTypes},
    {"Gelu", kRealTypes},
    {"Greater", kArithmeticTypes},
    {"GreaterOrEqual", kArithmeticTypes},
    {"GridSample", kRealTypes},
    {"HardSigmoid", kRealTypes},
    {"HardSwish", kRealTypes},
    {"IsInf", kRealTypes},
    {"IsNaN", kRealTypes},
    {"LSTM", kRealTypes},
    {"LayerNormalization", kRealTypes},
    {"LeakyRelu", kRealTypes},
    {"Less", kArithmeticTypes},
    {"LessOrEqual", kArithmeticTypes},
    {"Log", kRealTypes},
    {"LogSoftmax", kRealTypes},
    {"MatMul", kRealTypes},
    {"MatMulInteger", kByteTypes},
    {"Max", kArithmeticTypes | kByteTypes},
    {"MaxPool", kRealTypes | kByteTypes},
    {"Min", kArithmeticTypes | kByteTypes},
    {"Mish", kRealTypes},
    {"Mod", kArithmeticTypes},
    {"Mul", kArithmeticTypes},
    {"Neg", kArithmeticTypes},
    {"Not", kBool},
    {"Or", kBool},
    {"PRelu", kRealTypes},
    {"Pad", kMovableTypes},
    {"Pow", kRealTypes},
    {"QLinearConv", kByteTypes},
    {"RMSNormalization", kRealTypes},
    {"RNN", kRealTypes},
    {"Range", kArithmeticTypes},
    {"Reciprocal", kRealTypes},
    {"ReduceMax", kArithmeticTypes | kBool},
    {"ReduceMean", kArithmeticTypes},
    {"ReduceMin", kArithmeticTypes | kBool},
    {"ReduceProd", kArithmeticTypes},
    {"ReduceSum", kArithmeticTypes},
    {"Relu", kRealTypes},
    {"Resize", kRealTypes | kByteTypes},
    {"ReverseSequence", kMovableTypes},
    {"RoiAlign", kRealTypes},
    {"Round", kRealTypes},
    {"ScatterElements", kMovableTypes},
    {"ScatterND", kMovableTypes},
    {"Selu", kRealTypes},
    {"Sigmoid", kRealTypes},
    {"Sign", kArithmeticTypes},
    {"Sin", kRealTypes},
    {"Slice", kMovableTypes},
    {"Softmax", kRealTypes},
    {"Softplus", kRealTypes},
    {"Softsign", kRealTypes},
    {"Split", kMovableTypes},
    {"Sqrt", kRealTypes},
    {"Sub", kArithmeticTypes},
    {"Tan", kRealTypes},
    {"Tanh", kRealTypes},
    {"TensorScatter", kMovableTypes},
    {"Tile", kMovableTypes},
    {"TopK", kArithmeticTypes | kUint8},
    {"Transpose", kMovableTypes},
    {"Trilu", kMovableTypes},
    {"Where", kElementTypes},
    {"Xor", kBool},
    {"com.microsoft.DynamicQuantizeLSTM", kFloat32},
    {"frit.Attention", kRealTypes},
    {"frit.BlockQuantizedLinear", kRealTypes},
    {"frit.ChooseTokens", kRealTypes},
    {"frit.Elementwise", kRealTypes | kByteTypes | kInt32 | kBool},
    {"frit.EmbedLayerNormalization", kRealTypes},
    {"frit.GroupNormalization", kRealTypes},
    {"frit.Linear", kRealTypes},
    {"frit.PagedAttention", kRealTypes},
    {"frit.QuantizedAdd", kByteTypes},
    {"frit.QuantizedConv", kByteTypes},
    {"frit.RotaryEmbedding", kRealTypes},
    {"frit.Silu", kRealTypes},
    {"frit.SkipLayerNormalization", kRealTypes},
    {"frit.TransposedMatMul", kRealTypes},
};

// Empty for an operator that is not listed.
constexpr TypeSet SupportedTypes(std::string_view op) {
  for (const SupportedOperator& entry : kSupportedOperators) {
    if (entry.op == op) return entry.types;
  }
  return {};
}

}  // namespace frit::cuda
