// The activations of every epilogue.

#if defined(FRIT_MICROKERNELS_ACTIVATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FRIT_MICROKERNELS_ACTIVATE_INL_H
#undef FRIT_MICROKERNELS_ACTIVATE_INL_H
#else
#define FRIT_MICROKERNELS_ACTIVATE_INL_H
#endif

#include "hwy/highway.h"
#include "src/provider/activation.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

void Activate(const Activation& activation, float* values, int64_t count);

// Rows of a matrix, and their place in another or in the same one.
struct ActivatedRows {
  const float* source;
  int64_t source_stride;
  float* target;
  int64_t target_stride;
  int64_t rows, columns;
};

void Activate(const Activation& activation, const ActivatedRows& matrix);

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
