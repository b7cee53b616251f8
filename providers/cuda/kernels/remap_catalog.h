#pragma once

#include "providers/cuda/kernels/catalog.h"

// The arguments and names of the kernels in remap.h.
namespace frit::cuda {

// An item is one unit of `width` bytes: 1, 2, 4, 8 or 16. Extents and strides count units.
struct Units {
  const void* source = nullptr;
  void* target = nullptr;
  int64_t count = 0;
  int width = 0;
};

// Pad in the modes that repeat the operand. The units are the result's.
struct RepeatArgs {
  enum class Mode : uint8_t { kEdge, kReflect, kWrap };

  // The result's positions from `begin` on are the `kept` ones of the source.
  struct Axis {
    int64_t extent, begin, kept, stride;
  };

  Units units;
  Mode mode = Mode::kEdge;
  int rank = 0;
  Axis axes[kMaxRank] = {};
};

// Trilu. A unit is an element.
struct TriangleArgs {
  Units units;
  int64_t rows = 0, columns = 0, diagonal = 0;
  bool upper = false;
};

// TensorScatter, from [batch, sequences, length, row] into [batch, sequences, capacity, row]. The units are the
// source's.
struct WriteCacheArgs {
  Units units;
  const int64_t* starts = nullptr;  // Null stands for zeros.
  Fault* fault = nullptr;
  int64_t sequences = 0, length = 0, capacity = 0, row = 0;
  bool circular = false;
};

// ReverseSequence, over [steps, batch, row] or [batch, steps, row].
struct ReverseArgs {
  Units units;
  const int64_t* lengths = nullptr;
  Fault* fault = nullptr;
  int64_t steps = 0, batch = 0, step_stride = 0, batch_stride = 0;
};

KernelFor<RepeatArgs> RepeatKernel();
KernelFor<TriangleArgs> TriangleKernel();
KernelFor<WriteCacheArgs> WriteCacheKernel();
KernelFor<ReverseArgs> ReverseKernel();

}  // namespace frit::cuda
