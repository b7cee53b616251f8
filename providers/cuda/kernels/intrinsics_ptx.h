#pragma once

// The GPU's side of intrinsics.h, which includes it. Everything here compiles from sm_80 on.
namespace frit::cuda {

inline constexpr unsigned kAllLanes = 0xffffffff;

FRIT_INTRINSIC int ThreadIndex() {
  const int index = threadIdx.x;
  __builtin_assume(index >= 0);  // Otherwise each division of it corrects for a sign.
  return index;
}
FRIT_INTRINSIC int64_t BlockIndex() { return blockIdx.x; }
FRIT_INTRINSIC int64_t BlockCount() { return gridDim.x; }
FRIT_INTRINSIC void* SharedMemory() {
  extern __shared__ Vector shared_memory[];
  return shared_memory;
}

FRIT_INTRINSIC void WaitForEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  // The next kernel may now be launched, since its own wait lasts until this one has finished.
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Older cards start no kernel early, so they would gain nothing.
FRIT_INTRINSIC void Prefetch(const void* address, int64_t bytes, int most) {
#if __CUDA_ARCH__ >= 900
  const uint64_t start = __cvta_generic_to_global(address);
  const int skipped = static_cast<int>(0 - start) & (kVectorBytes - 1);
  const int whole = (static_cast<int>(bytes < most ? bytes : most) - skipped) & -kVectorBytes;
  if (whole > 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start + skipped), "r"(whole));
#endif
}

FRIT_INTRINSIC int Unhoisted(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

FRIT_INTRINSIC void SyncWarp() { __syncwarp(); }
FRIT_INTRINSIC void SyncBlock() { __syncthreads(); }
FRIT_INTRINSIC bool AnyInBlock(bool condition) { return __syncthreads_or(condition) != 0; }
FRIT_INTRINSIC uint32_t ShuffleXor(uint32_t value, int mask) { return __shfl_xor_sync(kAllLanes, value, mask); }
FRIT_INTRINSIC bool Claim(int* flag) { return atomicExch(flag, 1) == 0; }
FRIT_INTRINSIC uint32_t AddToShared(uint32_t* word, uint32_t value) { return atomicAdd(word, value); }

FRIT_INTRINSIC Vector LoadVector(const void* address) {
  const uint4 value = *static_cast<const uint4*>(address);
  return {{value.x, value.y, value.z, value.w}};
}

FRIT_INTRINSIC void StoreVector(void* address, Vector value) {
  *static_cast<uint4*>(address) = make_uint4(value.words[0], value.words[1], value.words[2], value.words[3]);
}

FRIT_INTRINSIC uint64_t LoadHalfVector(const void* address) { return *static_cast<const uint64_t*>(address); }
FRIT_INTRINSIC void StoreHalfVector(void* address, uint64_t value) { *static_cast<uint64_t*>(address) = value; }

FRIT_INTRINSIC uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

FRIT_INTRINSIC void CopyAsync(void* shared, const void* global, bool inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(shared)),
               "l"(__cvta_generic_to_global(global)), "r"(inside ? kVectorBytes : 0)
               : "memory");
}

FRIT_INTRINSIC void WaitForCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

FRIT_INTRINSIC void LoadMatrices(uint32_t (&fragments)[4], const void* shared_row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
               : "r"(SharedAddress(shared_row))
               : "memory");
}

FRIT_INTRINSIC void LoadMatricesTransposed(uint32_t (&fragments)[4], const void* shared_row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
               : "r"(SharedAddress(shared_row))
               : "memory");
}

FRIT_INTRINSIC void MultiplyAdd(Float16, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

FRIT_INTRINSIC void MultiplyAdd(BFloat16, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

FRIT_INTRINSIC void MultiplyAdd(TFloat32, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

FRIT_INTRINSIC float ToFloat(Float16 value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value.bits));
  return result;
}

// cvt puts its first source in the high half.
FRIT_INTRINSIC uint32_t RoundPair(Float16, float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

FRIT_INTRINSIC uint32_t RoundPair(BFloat16, float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

FRIT_INTRINSIC uint32_t RoundToTf32(float value) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

FRIT_INTRINSIC uint32_t MultiplyAddPairs(Float16, uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

FRIT_INTRINSIC uint32_t MultiplyAddPairs(BFloat16, uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

FRIT_INTRINSIC uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t selector) {
  return __byte_perm(low, high, selector);
}

// The last operand is the function's truth table.
FRIT_INTRINSIC uint32_t MergeBits(uint32_t bits, uint32_t mask, uint32_t rest) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, (0xf0 & 0xcc) | 0xaa;" : "=r"(result) : "r"(bits), "r"(mask), "r"(rest));
  return result;
}

FRIT_INTRINSIC float FastExp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

}  // namespace frit::cuda
