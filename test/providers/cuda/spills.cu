// Must not compile with the module's options: a block of 1,024 threads has 64 registers for each.
__global__ void __launch_bounds__(1024) Spill(volatile float* data) {
  constexpr int kValues = 96;
  float values[kValues];
#pragma unroll
  for (int i = 0; i < kValues; ++i) values[i] = data[i];
#pragma unroll
  for (int i = 0; i < kValues; ++i) data[i] = values[kValues - 1 - i];
}
