// The vector functions of integers and bools, each in its own width. Arithmetic wraps around.

#include "providers/cpu/elementwise/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/elementwise/integer_functions.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/elementwise/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

using Words = VectorOf<int32_t>;

// Doubles divide 32-bit integers exactly. A quotient by zero is zero, as in NumPy, and one by -1 may wrap.
HWY_INLINE Words Quotient(Words a, Words b) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<int32_t, decltype(wide)> half;
  const auto lower = hn::DemoteTo(half, hn::Div(hn::PromoteLowerTo(wide, a), hn::PromoteLowerTo(wide, b)));
  const auto upper = hn::DemoteTo(half, hn::Div(hn::PromoteUpperTo(wide, a), hn::PromoteUpperTo(wide, b)));
  const Words quotient = hn::Combine(kTagOf<int32_t>, upper, lower);
  return hn::IfThenZeroElse(hn::Eq(b, All<int32_t>(0)),
                            hn::IfThenElse(hn::Eq(b, All<int32_t>(-1)), hn::Neg(a), quotient));
}

HWY_INLINE Words Remainder(Words a, Words b) {
  return hn::IfThenZeroElse(hn::Eq(b, All<int32_t>(0)), hn::Sub(a, hn::Mul(Quotient(a, b), b)));
}

// Takes the sign of the divisor, as in Python.
HWY_INLINE Words FloorRemainder(Words a, Words b) {
  const Words r = Remainder(a, b);
  return hn::Add(r, hn::IfThenElseZero(hn::And(hn::Ne(r, All<int32_t>(0)), hn::IsNegative(hn::Xor(r, b))), b));
}

// Shifting by the width or more, or by a negative count, shifts every bit out.
template <class T, bool kLeft>
HWY_INLINE VectorOf<T> Shift(VectorOf<T> a, VectorOf<T> b) {
  using Unsigned = std::make_unsigned_t<T>;
  const auto count = hn::BitCast(kTagOf<Unsigned>, b);
  const auto limited = hn::BitCast(kTagOf<T>, hn::Min(count, All<Unsigned>(8 * sizeof(T) - 1)));
  const auto shifted = kLeft ? hn::Shl(a, limited) : hn::Shr(a, limited);
  return std::is_signed_v<T> ? shifted : hn::IfThenElseZero(hn::Eq(limited, b), shifted);
}

// These give the same bits for a signed T.
template <class T>
ElementFunction FindSignless(std::string_view wanted) {
  FRIT_MAP("Add", 2, hn::Add(a, b))
  FRIT_MAP("Sub", 2, hn::Sub(a, b))
  FRIT_MAP("Mul", 2, hn::Mul(a, b))
  FRIT_MAP("Neg", 1, hn::Sub(All<T>(0), a))
  FRIT_MAP("BitwiseAnd", 2, hn::And(a, b))
  FRIT_MAP("BitwiseOr", 2, hn::Or(a, b))
  FRIT_MAP("BitwiseXor", 2, hn::Xor(a, b))
  FRIT_MAP("BitwiseNot", 1, hn::Not(a))
  FRIT_PREDICATE("Equal", 2, hn::Eq(a, b))
  if constexpr (sizeof(T) >= 4) FRIT_MAP("ShiftLeft", 2, Shift<T, true>(a, b))
  return nullptr;
}

template <class T>
ElementFunction FindOrdered(std::string_view wanted) {
  FRIT_MAP("Max", 2, hn::Max(a, b))
  FRIT_MAP("Min", 2, hn::Min(a, b))
  FRIT_PREDICATE("Less", 2, hn::Lt(a, b))
  FRIT_PREDICATE("LessOrEqual", 2, hn::Le(a, b))
  if constexpr (sizeof(T) >= 4) FRIT_MAP("ShiftRight", 2, Shift<T, false>(a, b))
  if constexpr (std::is_signed_v<T>) {
    FRIT_MAP("Abs", 1, hn::Abs(a))
    FRIT_MAP("Relu", 1, hn::Max(a, All<T>(0)))
    FRIT_MAP("Sign", 1, hn::Clamp(a, All<T>(-1), All<T>(1)))
  }
  if constexpr (std::is_same_v<T, int32_t>) {
    FRIT_MAP("Div", 2, Quotient(a, b))
    FRIT_MAP("FMod", 2, Remainder(a, b))
    FRIT_MAP("Mod", 2, FloorRemainder(a, b))
  }
  return FindSignless<std::make_unsigned_t<T>>(wanted);
}

ElementFunction FindLogic(std::string_view wanted) {
  using T = uint8_t;
  if (wanted == "And") return FindSignless<T>("BitwiseAnd");
  if (wanted == "Or") return FindSignless<T>("BitwiseOr");
  if (wanted == "Xor") return FindSignless<T>("BitwiseXor");
  FRIT_MAP("Not", 1, hn::Xor(a, All<T>(1)))
  return FindOrdered<T>(wanted);
}

ElementFunction FindIntegerFunction(std::string_view name, DataType type) {
  if (type == kBool) return FindLogic(name);
  if (type == kInt8 || type == kUint8) return (type == kInt8 ? FindOrdered<int8_t> : FindOrdered<uint8_t>)(name);
  if (type == kInt16 || type == kUint16) return (type == kInt16 ? FindOrdered<int16_t> : FindOrdered<uint16_t>)(name);
  if (type == kInt32 || type == kUint32) return (type == kInt32 ? FindOrdered<int32_t> : FindOrdered<uint32_t>)(name);
  if (type == kInt64 || type == kUint64) return (type == kInt64 ? FindOrdered<int64_t> : FindOrdered<uint64_t>)(name);
  return nullptr;
}

template <class Word>
void Select(const ElementBlock& block, const Parameters& p) {
  const hn::ScalableTag<Word> words;
  const hn::Rebind<uint8_t, decltype(words)> bytes;
  constexpr int64_t kStep = hn::MaxLanes(words);
  const auto* flags = block.operand<uint8_t>(0);
  const Word* x = block.operand<Word>(1);
  const Word* y = block.operand<Word>(2);
  auto* result = block.result<Word>();
  for (int64_t i = 0, last = block.count - kStep; i <= last; i += kStep) {
    auto condition = hn::Zero(words);
    if constexpr (sizeof(Word) == 1) {
      condition = hn::LoadU(bytes, flags + i);
    } else {
      condition = hn::PromoteTo(words, hn::LoadU(bytes, flags + i));
    }
    hn::StoreU(hn::IfThenElse(hn::Eq(condition, hn::Zero(words)), hn::LoadU(words, y + i), hn::LoadU(words, x + i)),
               words, result + i);
  }
  if (block.count % kStep == 0) return;
  FinishPartialStep(Select<Word>, block, p, {kStep, sizeof(Word), {1, sizeof(Word), sizeof(Word)}});
}

ElementFunction FindSelection(size_t bytes) {
  if (bytes <= 2) return bytes == 1 ? Select<uint8_t> : Select<uint16_t>;
  return bytes == 4 ? Select<uint32_t> : Select<uint64_t>;
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(FindIntegerFunction);
HWY_EXPORT(FindSelection);

ElementFunction FindIntegerFunction(std::string_view name, DataType type) {
  return HWY_DYNAMIC_DISPATCH(FindIntegerFunction)(name, type);
}

ElementFunction FindSelection(size_t bytes) { return HWY_DYNAMIC_DISPATCH(FindSelection)(bytes); }

}  // namespace frit::cpu
#endif
