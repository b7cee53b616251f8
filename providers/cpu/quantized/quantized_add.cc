// frit.QuantizedAdd, in the same steps and with the same roundings as its decomposition.

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/quantized/integer_panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/quantized/quantized_add.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/quantized/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// Each operand is three inputs: levels, scale and zero point. The result's scale and zero point follow.
enum AddInput : uint8_t { kFirst = 0, kSecond = 3, kResultScale = 6, kResultZero = 7 };

class Term {
 public:
  Term(const RunContext& run, size_t input, DataType dtype)
      : levels_(run.input<uint8_t>(input)),
        scale_(*run.input<float>(input + 1)),
        flip_(UnsignedLevel(0, dtype)),
        zero_point_(UnsignedLevel(run.input(input + 2) != nullptr ? *run.input<uint8_t>(input + 2) : 0, dtype)) {}

  HWY_INLINE Floats Load(int64_t index, int64_t count) const {
    const hn::RebindToSigned<FloatTag> words;
    const hn::Rebind<uint8_t, FloatTag> narrow;
    const auto bytes = count == kLanes ? hn::LoadU(narrow, levels_ + index) : hn::LoadN(narrow, levels_ + index, count);
    const auto levels = hn::Xor(hn::PromoteTo(words, bytes), hn::Set(words, flip_));
    // Adding zero keeps the compiler from fusing the product, unrounded, into the sum of the terms.
    return hn::MulAdd(hn::ConvertTo(kFloats, hn::Sub(levels, hn::Set(words, zero_point_))), Splat(scale_), Splat(0));
  }

 private:
  const uint8_t* levels_;
  float scale_;
  int32_t flip_, zero_point_;
};

HWY_FLATTEN void AddTerms(Term first, Term second, float scale, Rounding rounding, int64_t begin, int64_t end,
                          uint8_t* result) {
  const auto sum = [&](int64_t index, int64_t count) HWY_ATTR {
    return hn::Div(hn::Add(first.Load(begin + index, count), second.Load(begin + index, count)), Splat(scale));
  };
  StoreLevels(rounding, end - begin, sum, result + begin);
}

Step AddStep(const PrepareContext& context) {
  return [&attributes = context.attributes(), first_type = context.input(kFirst).dtype,
          second_type = context.input(kSecond).dtype, type = context.output(0).dtype,
          count = context.output(0).count()](const RunContext& run) {
    const Term first(run, kFirst, first_type), second(run, kSecond, second_type);
    const float scale = *run.input<float>(kResultScale);
    const Rounding rounding = Rounding::Of(type, scale, run.input<uint8_t>(kResultZero), attributes);
    run.pool().ForRanges(count, 16, [&](int64_t begin, int64_t end, int /*worker*/) {
      AddTerms(first, second, scale, rounding, begin, end, run.output<uint8_t>(0));
    });
    return OkStatus();
  };
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(AddStep);

void AddQuantizedAdd(KernelTable& table) {
  table.Add("frit.QuantizedAdd", kInt8 | kUint8,
            [](PrepareContext& context) -> StatusOr<Step> { return HWY_DYNAMIC_DISPATCH(AddStep)(context); });
}

}  // namespace frit::cpu
#endif
