#pragma once

#include <cstdint>

#include "providers/cuda/kernels/arguments.h"

#ifdef __CUDACC__
#define FRIT_INTRINSIC __device__ __forceinline__
#define FRIT_DEVICE __device__ __forceinline__
#define FRIT_UNROLL _Pragma("unroll")
#define FRIT_NO_UNROLL _Pragma("unroll 1")
#define FRIT_UNROLL_BY_2 _Pragma("unroll 2")
#define FRIT_UNROLL_BY_4 _Pragma("unroll 4")
#else
#define FRIT_INTRINSIC
#define FRIT_DEVICE inline
#define FRIT_UNROLL
#define FRIT_NO_UNROLL
#define FRIT_UNROLL_BY_2
#define FRIT_UNROLL_BY_4
#endif

// All that kernels ask of the hardware. intrinsics_ptx.h defines it for the GPU, and the test harness for the host.
namespace frit::cuda {

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
struct TFloat32 {};  // Only selects an instruction. It is stored as a float.
struct alignas(kVectorBytes) Vector {
  uint32_t words[4];
};

// Blocks and grids have one axis.
FRIT_INTRINSIC int ThreadIndex();
FRIT_INTRINSIC int64_t BlockIndex();
FRIT_INTRINSIC int64_t BlockCount();
FRIT_INTRINSIC void* SharedMemory();

// From sm_90 on, a kernel may start before the one ahead of it has finished. Until it has waited it writes nothing,
// and reads nothing that a kernel writes. The wait does not hold back loads through __restrict__ or __ldg, so kernels
// use neither. An entry point waits first, unless its kernel sets kWaitsItself.
FRIT_INTRINSIC void WaitForEarlierKernels();
// Starts to bring the whole vectors among a range's first bytes to the L2 cache. It changes no result, so it may come
// before the wait.
FRIT_INTRINSIC void Prefetch(const void* address, int64_t bytes, int most = 64 << 10);

// Returns its argument, but what is computed from the result stays inside the loop. The compiler would otherwise work
// out all the addresses of a rare branch beforehand, and spill registers to keep them.
FRIT_INTRINSIC int Unhoisted(int value);

// Barriers. Every thread of the warp, or of the block, must arrive.
FRIT_INTRINSIC void SyncWarp();
FRIT_INTRINSIC void SyncBlock();
FRIT_INTRINSIC bool AnyInBlock(bool condition);
// The value of lane (this lane ^ mask).
FRIT_INTRINSIC uint32_t ShuffleXor(uint32_t value, int mask);
// Sets the flag, and returns whether this thread was the first to do so.
FRIT_INTRINSIC bool Claim(int* flag);
// Adds atomically in shared memory, and returns what was there.
FRIT_INTRINSIC uint32_t AddToShared(uint32_t* word, uint32_t value);

FRIT_INTRINSIC Vector LoadVector(const void* address);
FRIT_INTRINSIC void StoreVector(void* address, Vector value);
FRIT_INTRINSIC uint64_t LoadHalfVector(const void* address);
FRIT_INTRINSIC void StoreHalfVector(void* address, uint64_t value);
// Starts to copy one vector to shared memory; or, unless `inside`, to zero it without reading.
FRIT_INTRINSIC void CopyAsync(void* shared, const void* global, bool inside);
// Waits for this thread's copies. Other threads see them after the next barrier.
FRIT_INTRINSIC void WaitForCopies();

// ldmatrix: lane l names row l % 8 of the 8 x 8 matrix l / 8, and receives of each matrix the pair of elements at
// row l / 4, columns 2 * (l % 4) and the next.
FRIT_INTRINSIC void LoadMatrices(uint32_t (&fragments)[4], const void* shared_row);
FRIT_INTRINSIC void LoadMatricesTransposed(uint32_t (&fragments)[4], const void* shared_row);
// mma.m16n8k16: c[16 x 8] += a[16 x 16] . b[16 x 8] in fp32, over the warp. The first argument selects the type.
FRIT_INTRINSIC void MultiplyAdd(Float16, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
FRIT_INTRINSIC void MultiplyAdd(BFloat16, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
// mma.m16n8k8: the same with a depth of 8, and one factor to a word, whose low 13 bits are ignored.
FRIT_INTRINSIC void MultiplyAdd(TFloat32, float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);

FRIT_INTRINSIC float ToFloat(Float16 value);
// Rounds two values to nearest even, into the low and the high half of a word.
FRIT_INTRINSIC uint32_t RoundPair(Float16, float low, float high);
FRIT_INTRINSIC uint32_t RoundPair(BFloat16, float low, float high);
// The bits of the nearest float with 10 bits of mantissa. Ties go away from zero.
FRIT_INTRINSIC uint32_t RoundToTf32(float value);
// a * b + c in each half of a word, rounded once.
FRIT_INTRINSIC uint32_t MultiplyAddPairs(Float16, uint32_t a, uint32_t b, uint32_t c);
FRIT_INTRINSIC uint32_t MultiplyAddPairs(BFloat16, uint32_t a, uint32_t b, uint32_t c);
// prmt: each of the selector's four hexadecimal digits names one of the eight bytes, counted from the first of `low`.
FRIT_INTRINSIC uint32_t PickBytes(uint32_t low, uint32_t high, uint32_t selector);
// (bits & mask) | rest, in one instruction. The compiler makes two of it if both are constants.
FRIT_INTRINSIC uint32_t MergeBits(uint32_t bits, uint32_t mask, uint32_t rest);
// Within two units in the last place.
FRIT_INTRINSIC float FastExp2(float x);

}  // namespace frit::cuda

#ifdef __CUDACC__
#include "providers/cuda/kernels/intrinsics_ptx.h"
#endif
