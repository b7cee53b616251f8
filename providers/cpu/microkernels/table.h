#pragma once

#include <string_view>
#include <vector>

#include "absl/types/span.h"

// The innermost loops of every GEMM, by type and instruction set. The code round them cuts a product into tasks, and
// knows no instruction.
//
// Each of Highway's targets has a table of portable kernels. An extension of it, such as VNNI, copies the table before
// it and replaces the entries that it does better. One file holds an architecture's extensions: x86.cc or arm.cc.
namespace frit::cpu {

struct FloatMicrokernels;
struct Int4Microkernels;
struct IntegerMicrokernels;

struct Microkernels {
  std::string_view name;  // Of the instruction set.

  // By the type of the packed weights. The first three multiply in float32, and give the same bits.
  const FloatMicrokernels* float32 = nullptr;
  const FloatMicrokernels* float16 = nullptr;
  const FloatMicrokernels* bfloat16 = nullptr;
  // Both operands are bfloat16. Null where no instruction multiplies those.
  const FloatMicrokernels* bfloat16_pairs = nullptr;
  const Int4Microkernels* int4 = nullptr;

  const IntegerMicrokernels* integers = nullptr;
};

// The tables that this processor can run beside Highway's current target. The last is the fastest.
absl::Span<const Microkernels> AvailableMicrokernels();

// The table in use. Weights are packed for it, so a kernel may keep the entries that it finds here.
const Microkernels& CurrentMicrokernels();

// Null returns to the fastest. No session may be alive.
void SetMicrokernelsForTest(const Microkernels* table);

// Appends a copy of the last table, for an extension to change.
Microkernels& Extend(std::vector<Microkernels>& tables, std::string_view name);

}  // namespace frit::cpu
