#pragma once

#include <cstddef>

#include "src/base/shape.h"

// Passes over a row with a number for each token. A vocabulary has up to a quarter of a million, so plain loops over it
// would cost as much as a small model's step.
namespace frit::generate {

// Unspecified if the row holds a NaN.
float Largest(Span<const float> scores);

// No weight is negative.
double Total(Span<const float> weights);

// The sum of e^(score - largest). It is NaN if any score is, or if `largest` is not finite.
double SumOfExponentials(Span<const float> scores, float largest);

// Makes each score e^((score - largest) / temperature), or zero where that is not a normal number.
void Exponentiate(Span<float> scores, float largest, float temperature);

// The first place from `begin` on whose score is above `bound` or NaN, or else the row's size.
size_t NextAbove(Span<const float> scores, size_t begin, float bound);

}  // namespace frit::generate
