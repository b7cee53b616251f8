// Multiplies and adds in registers, as fast as the processor that it is compiled on can.

#ifdef __AVX512F__
enum { kVectorBytes = 64 };
#elifdef __AVX__
enum { kVectorBytes = 32 };
#else
enum { kVectorBytes = 16 };
#endif

// Enough independent sums to hide the latency of the instruction.
enum { kSums = 12 };

typedef float Floats __attribute__((vector_size(kVectorBytes)));

// Returns how many multiplications it made. They are added to `total`, so that none can be left out.
double multiply_and_add(long rounds, float* total) {
  const Floats factor = (Floats){0} + *total;
  Floats sums[kSums];
#pragma GCC unroll kSums
  for (int i = 0; i < kSums; ++i) sums[i] = factor + (float)i;
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll kSums
    for (int i = 0; i < kSums; ++i) sums[i] = sums[i] * factor + factor;
  }
  Floats all = {0};
#pragma GCC unroll kSums
  for (int i = 0; i < kSums; ++i) all += sums[i];
  const int lanes = kVectorBytes / sizeof(float);
  for (int lane = 0; lane < lanes; ++lane) *total += all[lane];
  return (double)rounds * kSums * lanes;
}
