// The operators that take levels one by one. Each gives the bits of the float32 steps that it stands for.

#include <algorithm>

#include "providers/cpu/quantized/integer_panels.h"
#include "providers/cpu/quantized/level_ops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/level_kernels.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

HWY_FLATTEN void LookUpLevels(const LevelTable& table, const uint8_t* x, int64_t count, uint8_t* y) {
  const LevelTag tag;
  for (int64_t i = 0; i < count; i += kLevelLanes) {
    StoreFirst(LookUp(table, LoadFirst(tag, x + i, count - i)), tag, y + i, count - i);
  }
}

HWY_FLATTEN void CombineLevels(const LevelArithmetic& arithmetic, const uint8_t* a, const uint8_t* b, int64_t count,
                               uint8_t* y) {
  const LevelTag tag;
  const Combiner combiner(arithmetic);
  const bool multiplies = arithmetic.op == LevelArithmetic::Operator::kMul;
  for (int64_t i = 0; i < count; i += kLevelLanes) {
    const Levels first = LoadFirst(tag, a + i, count - i), second = LoadFirst(tag, b + i, count - i);
    StoreFirst(multiplies ? combiner.Combine<true>(first, second) : combiner.Combine<false>(first, second), tag, y + i,
               count - i);
  }
}

HWY_FLATTEN void Quantize(const Rounding& rounding, float scale, const float* x, int64_t count, uint8_t* y) {
  const Rounder rounder(rounding);
  const Floats for_nan = Splat(static_cast<float>(rounding.flip - rounding.zero_point));
  const auto levels = [&](const float* values) HWY_ATTR {
    const auto quotient = [&](int64_t quarter) HWY_ATTR {
      const Floats real = hn::Div(hn::LoadU(kFloats, values + quarter * kLanes), Splat(scale));
      return hn::IfThenElse(hn::IsNaN(real), for_nan, real);
    };
    return rounder.FromConsecutive(quotient(0), quotient(1), quotient(2), quotient(3));
  };
  int64_t i = 0;
  for (; i + kLevelLanes <= count; i += kLevelLanes) hn::StoreU(levels(x + i), LevelTag(), y + i);
  if (i == count) return;
  float rest[kLevelLanes] = {};
  std::copy(x + i, x + count, rest);
  hn::StoreN(levels(rest), LevelTag(), y + i, count - i);
}

void Dequantize(const LevelArithmetic::Operand& from, const uint8_t* x, int64_t count, float* y) {
  const auto [scale, zero_point, flip] = from;
  const LevelSumTag words;
  const hn::Rebind<uint8_t, FloatTag> bytes;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const LevelSums levels = hn::Xor(hn::PromoteTo(words, hn::LoadU(bytes, x + i)), hn::Set(words, flip));
    hn::StoreU(hn::Mul(hn::ConvertTo(kFloats, hn::Sub(levels, hn::Set(words, zero_point))), Splat(scale)), kFloats,
               y + i);
  }
  for (; i < count; ++i) y[i] = static_cast<float>((x[i] ^ flip) - zero_point) * scale;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(LookUpLevels);
HWY_EXPORT(CombineLevels);
HWY_EXPORT(Quantize);
HWY_EXPORT(Dequantize);

// Calls body(first, count) for ranges of whole cache lines of levels.
void ForLevels(const RunContext& run, int64_t count, int64_t cost, absl::FunctionRef<void(int64_t, int64_t)> body) {
  constexpr auto kLine = static_cast<int64_t>(kAlignment);
  run.pool().ForRanges(CeilDiv(count, kLine), cost * kLine, [&](int64_t begin, int64_t end, int /*worker*/) {
    body(begin * kLine, std::min(end * kLine, count) - begin * kLine);
  });
}

StatusOr<Step> PrepareLookup(PrepareContext& context) {
  return [table = LevelTable(context.attributes().GetTensor("table")),
          total = context.output(0).count()](const RunContext& run) {
    ForLevels(run, total, 4, [&](int64_t first, int64_t count) {
      HWY_DYNAMIC_DISPATCH(LookUpLevels)(table, run.input<uint8_t>(0) + first, count, run.output<uint8_t>(0) + first);
    });
    return OkStatus();
  };
}

// An operand of [outer, 1, inner], for a result of [outer, repeats, inner].
struct Repetition {
  Repetition(const Shape& operand, const Shape& result) {
    const size_t missing = result.size() - operand.size();
    for (size_t axis = result.size(); axis-- > 0;) {
      const int64_t extent = axis >= missing ? operand[axis - missing] : 1;
      if (extent != result[axis]) repeats *= result[axis];
      if (repeats == 1) inner *= extent;
    }
  }

  // Writes out what the operand has for `count` elements of the result.
  void Expand(const uint8_t* operand, int64_t first, int64_t count, uint8_t* target) const {
    const uint8_t* row = operand + first / inner / repeats * inner;
    int64_t column = first % inner, left = repeats - first / inner % repeats;
    for (const uint8_t* const end = target + count; target != end; column = 0) {
      if (inner == 1) {
        target = std::fill_n(target, std::min<int64_t>(std::exchange(left, 0), end - target), *row);
      } else {
        target = std::copy_n(row + column, std::min<int64_t>(inner - column, end - target), target);
        --left;
      }
      if (left == 0) row += inner, left = repeats;
    }
  }

  int64_t repeats = 1, inner = 1;
};

StatusOr<Step> PrepareArithmetic(PrepareContext& context) {
  using enum LevelArithmetic::Input;
  static constexpr int64_t kPiece = 4096;
  const Attributes& attributes = context.attributes();
  const LevelArithmetic::Plan plan = {
      .op = static_cast<LevelArithmetic::Operator>(attributes.Has("operator") ? attributes.GetInt("operator") : 0),
      .first_input = 0,
      .first_type = context.input(kFirst).dtype,
      .second_type = context.input(kSecond).dtype,
      .result_type = context.output(0).dtype,
      .bounds = Bounds::Of(attributes)};
  return [plan, repetition = Repetition(context.input(kSecond).shape, context.output(0).shape),
          total = context.output(0).count()](const RunContext& run) {
    const LevelArithmetic arithmetic = plan.For(run);
    ForLevels(run, total, 8, [&](int64_t begin, int64_t size) {
      uint8_t expanded[kPiece];
      for (int64_t first = begin; first < begin + size; first += kPiece) {
        const int64_t count = std::min(kPiece, begin + size - first);
        const auto* second = run.input<uint8_t>(kSecond);
        if (repetition.repeats > 1) repetition.Expand(second, first, count, expanded);
        HWY_DYNAMIC_DISPATCH(CombineLevels)
        (arithmetic, run.input<uint8_t>(kFirst) + first, repetition.repeats > 1 ? expanded : second + first, count,
         run.output<uint8_t>(0) + first);
      }
    });
    return OkStatus();
  };
}

StatusOr<Step> PrepareQuantize(PrepareContext& context) {
  return [dtype = context.output(0).dtype, total = context.output(0).count()](const RunContext& run) {
    const float scale = *run.input<float>(1);
    const Rounding rounding = Rounding::Of(dtype, scale, *run.input<uint8_t>(2), {});
    ForLevels(run, total, 5, [&](int64_t first, int64_t count) {
      Quantize(rounding, scale, run.input<float>(0) + first, count, run.output<uint8_t>(0) + first);
    });
    return OkStatus();
  };
}

StatusOr<Step> PrepareDequantize(PrepareContext& context) {
  return [dtype = context.input(0).dtype, total = context.output(0).count()](const RunContext& run) {
    const auto from = LevelArithmetic::Operand::Of(run, 1, dtype);
    ForLevels(run, total, 5, [&](int64_t first, int64_t count) {
      HWY_DYNAMIC_DISPATCH(Dequantize)(from, run.input<uint8_t>(0) + first, count, run.output<float>(0) + first);
    });
    return OkStatus();
  };
}

}  // namespace

void Quantize(const Rounding& rounding, float scale, const float* x, int64_t count, uint8_t* y) {
  HWY_DYNAMIC_DISPATCH(Quantize)(rounding, scale, x, count, y);
}

void AddLevelKernels(KernelTable& table) {
  table.Add("cpu.Quantize", kFloat32, PrepareQuantize);
  table.Add("cpu.Dequantize", kInt8 | kUint8, PrepareDequantize);
  table.Add("cpu.Lookup", kInt8 | kUint8, PrepareLookup);
  table.Add("cpu.QuantizedArithmetic", kInt8 | kUint8, PrepareArithmetic);
  table.Add("frit.QuantizedAdd", kInt8 | kUint8, PrepareArithmetic);
}

}  // namespace frit::cpu
#endif
