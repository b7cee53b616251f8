#pragma once

#include "providers/cuda/kernels/catalog.h"
#include "src/ops/vision/coordinates.h"

// The arguments and names of the kernels in sampling.h. All take the three float types.
namespace frit::cuda {

// The channels for which a thread locates its pixels once.
inline constexpr int kSampledChannels = 4;

// An item is one position of kSampledChannels channels.
struct GridSampleArgs {
  const void* image = nullptr;
  const void* grid = nullptr;
  void* output = nullptr;
  Element type = Element::kFloat32, grid_type = Element::kFloat32;
  GridRule rule;
  int64_t items = 0, channels = 0, positions = 0;
  int64_t extents[3] = {};  // Of the image, the last axis first, as in the grid.
};

// An item is one bin of kSampledChannels channels.
struct RoiAlignArgs {
  const void* image = nullptr;
  const void* boxes = nullptr;
  const int64_t* batch_indices = nullptr;
  void* output = nullptr;
  Fault* fault = nullptr;
  Element type = Element::kFloat32;
  RoiRule rule;
  int64_t items = 0, batch = 0, channels = 0, height = 0, width = 0, rows = 0, columns = 0;
};

// An item is one element of the grid.
struct AffineGridArgs {
  const void* theta = nullptr;
  void* output = nullptr;
  Element type = Element::kFloat32;
  bool align_corners = false;
  int axes = 0;
  int64_t items = 0;
  int64_t extents[3] = {};  // The last axis first.
};

// For two spatial axes or, unless `cubic`, three.
KernelFor<GridSampleArgs> GridSampleKernel(int axes, bool cubic);
KernelFor<RoiAlignArgs> RoiAlignKernel();
KernelFor<AffineGridArgs> AffineGridKernel();

}  // namespace frit::cuda
