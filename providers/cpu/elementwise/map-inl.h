// The loops that turn an expression of vectors into an element function.
//
// There are hundreds of these functions, so each has only a loop over whole vectors. One shared routine copies the
// elements that are left over into padded arrays, and calls the function again on those.

#if defined(FRIT_ELEMENTWISE_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_ELEMENTWISE_MAP_INL_H
#undef FRIT_ELEMENTWISE_MAP_INL_H
#else
#define FRIT_ELEMENTWISE_MAP_INL_H
#endif

#include <initializer_list>
#include <type_traits>

#include "providers/cpu/elementwise/functions.h"
#include "providers/cpu/simd/typed-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// What one step of a function takes: so many elements, of these widths in bytes.
struct StepSize {
  uint8_t elements;
  uint8_t result;
  std::array<uint8_t, 3> operands;
};

// Runs `function` on the elements after the last whole step.
HWY_NOINLINE inline void FinishPartialStep(ElementFunction function, const ElementBlock& block, const Parameters& p,
                                           StepSize step) {
  const hn::ScalableTag<uint8_t> bytes;
  // In every type, this makes a number that no function is slow on.
  const auto padding = hn::Set(bytes, 0x3f);
  const int64_t left = block.count & (step.elements - 1);
  const int64_t done = block.count - left;
  HWY_ALIGN uint8_t copies[4][sizeof(double) * kVectorBytes];
  for (size_t k = 0; k < step.operands.size(); ++k) {
    const int64_t width = step.operands[k];
    for (int64_t i = 0; i < step.elements * width; i += kVectorBytes) {
      const int64_t count = left * width - i;
      hn::Store(count > 0 ? hn::LoadNOr(padding, bytes, block.operand<uint8_t>(k) + done * width + i, count) : padding,
                bytes, copies[k] + i);
    }
  }
  function({{copies[0], copies[1], copies[2]}, copies[3], step.elements}, p);
  for (int64_t i = 0, end = left * step.result; i < end; i += kVectorBytes) {
    hn::StoreN(hn::Load(bytes, copies[3] + i), bytes, block.result<uint8_t>() + done * step.result + i, end - i);
  }
}

// `Expression` takes two vectors of T and the parameters, and gives as many lanes of Result.
template <class Expression, int kOperands, class T, class Result = T>
void Map(const ElementBlock& block, const Parameters& parameters) {
  using Widest = hn::ScalableTag<std::conditional_t<(sizeof(T) > sizeof(Result)), T, Result>>;
  constexpr int64_t kStep = hn::MaxLanes(Widest());
  const hn::Rebind<T, Widest> tag;
  const Parameters p = parameters;
  const T* a = block.operand<T>(0);
  const T* b = block.operand<T>(kOperands - 1);
  auto* result = block.result<Result>();
  for (int64_t i = 0, last = block.count - kStep; i <= last; i += kStep) {
    hn::StoreU(Expression()(hn::LoadU(tag, a + i), hn::LoadU(tag, b + i), p), hn::Rebind<Result, Widest>(), result + i);
  }
  if (block.count % kStep == 0) return;
  FinishPartialStep(Map<Expression, kOperands, T, Result>, block, parameters,
                    {kStep, sizeof(Result), {sizeof(T), (kOperands - 1) * sizeof(T)}});
}

// The same for an expression that gives a mask. A step gathers the bits for a whole vector of bools.
template <class Expression, int kOperands, class T>
void MapToBools(const ElementBlock& block, const Parameters& parameters) {
  const hn::ScalableTag<T> tag;
  const Parameters p = parameters;
  const T* a = block.operand<T>(0);
  const T* b = block.operand<T>(kOperands - 1);
  auto* result = block.result<uint8_t>();
  for (int64_t i = 0, last = block.count - kVectorBytes; i <= last; i += kVectorBytes) {
    MaskOf<uint8_t> holds;
    if constexpr (sizeof(T) == 1) {
      holds = hn::RebindMask(kTagOf<uint8_t>, Expression()(hn::LoadU(tag, a + i), hn::LoadU(tag, b + i), p));
    } else {
      uint64_t bits = 0;
#pragma GCC unroll 8
      for (int64_t j = 0; j < kVectorBytes; j += kVectorBytes / sizeof(T)) {
        bits |= hn::BitsFromMask(tag, Expression()(hn::LoadU(tag, a + i + j), hn::LoadU(tag, b + i + j), p)) << j;
      }
      holds = hn::LoadMaskBits(kTagOf<uint8_t>, reinterpret_cast<const uint8_t*>(&bits));
    }
    hn::StoreU(hn::IfThenElseZero(holds, All<uint8_t>(1)), kTagOf<uint8_t>, result + i);
  }
  if (block.count % kVectorBytes == 0) return;
  FinishPartialStep(MapToBools<Expression, kOperands, T>, block, parameters,
                    {kVectorBytes, 1, {sizeof(T), (kOperands - 1) * sizeof(T)}});
}

inline ElementFunction FindFirst(std::string_view name,
                                 std::initializer_list<ElementFunction (*)(std::string_view)> tables) {
  for (const auto find : tables) {
    if (const ElementFunction function = find(name)) return function;
  }
  return nullptr;
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Entries of a table, which is a function of `wanted`. The expression is of `a` and `b`, vectors of T, and of `p`.
#define FRIT_TABLE_ENTRY(map, name, operands, ...)                                                                  \
  if (wanted == (name)) {                                                                                           \
    const auto expression = [](VectorOf<T> a, [[maybe_unused]] VectorOf<T> b, [[maybe_unused]] const Parameters& p) \
                                HWY_ATTR HWY_FLATTEN { return __VA_ARGS__; };                                       \
    return map<decltype(expression), operands, T>; /* NOLINT(bugprone-macro-parentheses) */                         \
  }
#define FRIT_MAP(...) FRIT_TABLE_ENTRY(Map, __VA_ARGS__)
#define FRIT_PREDICATE(...) FRIT_TABLE_ENTRY(MapToBools, __VA_ARGS__)

#endif
