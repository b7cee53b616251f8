#pragma once

#include "providers/cpu/kernels/strided_copy.h"
#include "providers/cpu/kernels/worker_scratch.h"
#include "src/ops/vision/coordinates.h"

namespace frit::cpu {

// A pixel of a plane, and its weight.
template <class T>
using Sample = GridRule::Tap<T>;

// The samples of some consecutive points of one group.
template <class T>
struct SampleList {
  bool has_room() const { return points < most_points && used <= most_used; }
  // Where the next point's samples go, before EndPoint says how many there are.
  Sample<T>* next() const { return samples + used; }
  void EndPoint(int64_t count) { ends[points++] = used += count; }

  int64_t group, first;
  int64_t most_points, most_used;
  Sample<T>* samples;
  int64_t* ends;
  int64_t image = 0, points = 0, used = 0;
};

// Computes weighted sums of pixels that are the same in every channel: from images[image][channel][pixel] to
// result[group][channel][point]. Given many channels and enough points to repay it, the images are first transposed, so
// that a sample is a few whole vectors and not a cache line in every plane.
template <class T>
class PixelBlender {
 public:
  struct Sizes {
    int64_t images, channels, pixels, groups, points;
    int64_t most_samples;  // Of one point.
  };
  // Sets the list's image, and adds points while it has room.
  using Locate = absl::FunctionRef<void(SampleList<T>& list, int worker)>;

  PixelBlender(PrepareContext& context, const Sizes& sizes);

  void Run(const RunContext& run, const T* images, T* result, Locate locate) const;

 private:
  void Blend(const T* image, const SampleList<T>& list, T* tile, T* target) const;

  Sizes sizes_;
  int64_t block_;  // Points in a task.
  int64_t cost_;
  WorkerScratch<Sample<T>> samples_;
  WorkerScratch<int64_t> ends_;
  // For the transposed images alone.
  std::optional<StridedCopy> to_channels_last_;
  size_t images_at_ = 0;
  int64_t pitch_ = 0;
  WorkerScratch<T> tiles_;
  Transposer transpose_;
};

}  // namespace frit::cpu
