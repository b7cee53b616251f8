#pragma once

#include "src/ops/op_def.h"
#include "src/provider/kernel_table.h"

// The operators that RunOnLevels makes, which only the CPU has:
//
//   cpu.Quantize, cpu.Dequantize  The standard ones, between float32 and bytes, with one scale and one zero point.
//   cpu.Lookup                    Looks each byte up in the attribute `table`.
//   cpu.QuantizedArithmetic       frit.QuantizedAdd with any LevelArithmetic::Operator, as the attribute `operator`.
//   The
//                                 second operand may be repeated along one run of axes.
//   cpu.QuantizedMean             ReduceMean of dequantised levels, over one run of axes.
//   last.fused.X, fused.X         An integer convolution or product X, with more in its epilogue.
namespace frit::cpu {

const OpDef& LevelOp(std::string_view name);

// What follows the inputs of ConvInteger and MatMulInteger. The first three have one element, or one for each filter:
// (sum + addends) * scales + shifts. That is clipped to `min` and `max` and quantised, if the result has a scale.
namespace scaled {
enum Input : uint8_t { kAddends = 4, kScales, kShifts, kResultScale, kResultZero };
}

// QLinearConv and frit.QuantizedConv may look their levels up in a `table`, and then be the second operand of a
// frit.QuantizedAdd. Its inputs follow theirs, from here on, and its bounds are `sum_min` and `sum_max`.
inline constexpr size_t kResidual = 9;

void AddLevelKernels(KernelTable& table);
void AddQuantizedMean(KernelTable& table);

}  // namespace frit::cpu
