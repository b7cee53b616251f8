#pragma once

#include "providers/cuda/kernels/normalize_groups.h"

namespace frit::cuda {

template <int kChannels>
struct alignas(kVectorBytes) PixelsShared {
  float parts[kChannels];  // What the threads have summed, channel by channel.
  float means[kChannels], factors[kChannels];
};

// frit.GroupNormalization in NHWC. There a group has only a few neighbours in each pixel, 10 of Stable Diffusion's 320
// channels, so a vector straddles groups. An item is therefore a chunk of the pixels of a slab: whole groups that are
// whole vectors too. A thread stays with one vector of channels while it steps through the pixels, and sums each
// channel apart; the sums meet their groups in shared memory. The two launches are those of NormalizeGroups.
template <class T>
class NormalizePixels : public BlockPerItem<kBlockThreads, PixelsShared<kBlockThreads * kVectorBytes / sizeof(T)>> {
 public:
  using Args = NormalizePixelsArgs;

  static FRIT_DEVICE void Run(const Args& args) {
    for (int64_t item = NormalizePixels::FirstItem(); item < args.items; item += NormalizePixels::ItemStep()) {
      SyncBlock();  // The last item is done with shared memory.
      const NormalizePixels work(args, static_cast<int>(item));
      args.is_measured ? work.Normalize() : work.Measure();
    }
  }

 private:
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  using Pack = float[kWidth];

  FRIT_DEVICE NormalizePixels(const Args& args, int item)
      : args_(args),
        slab_(item % args.slabs),
        chunk_(item / args.slabs % static_cast<int>(args.chunks)),
        image_(item / args.slabs / static_cast<int>(args.chunks)),
        channel_(ThreadIndex() % (args.slab_channels / kWidth) * kWidth),
        pixel_(ThreadIndex() / (args.slab_channels / kWidth)) {}

  FRIT_DEVICE int PixelsOf(int chunk) const {
    return static_cast<int>(
        Smaller<int64_t>(args_.plane_size - int64_t{chunk} * args_.chunk_pixels, args_.chunk_pixels));
  }
  FRIT_DEVICE float CountOf(int chunk) const { return static_cast<float>(PixelsOf(chunk)) * args_.group_channels; }

  // Of the group that starts at this channel of the slab.
  FRIT_DEVICE Args::Measure* MeasuresOf(int channel) const {
    const int64_t plane = image_ * args_.channels + slab_ * args_.slab_channels + channel;
    return args_.measures + plane / args_.group_channels * args_.chunks;
  }

  // Calls `visit(at, pack)` for this thread's pixels. The last threads of a block may have none.
  template <class Visit>
  FRIT_DEVICE void ForEachPack(Visit visit) const {
    const int pixels = pixel_ < args_.step_pixels ? PixelsOf(chunk_) : 0;
    const int channel = slab_ * args_.slab_channels + channel_;
    const int64_t step = args_.step_pixels * args_.channels;
    int64_t at = (image_ * args_.plane_size + int64_t{chunk_} * args_.chunk_pixels + pixel_) * args_.channels + channel;
    const T* repeated = static_cast<const T*>(args_.skip);
    if (args_.skip_repeats) repeated += (args_.skip_count > args_.channels ? image_ * args_.channels : 0) + channel;

    for (int pixel = pixel_; pixel < pixels; pixel += kPixelsInFlight * args_.step_pixels) {
      Packed<T, kWidth> input[kPixelsInFlight], skip[kPixelsInFlight];
      FRIT_UNROLL
      for (int n = 0; n < kPixelsInFlight; ++n) {
        const bool inside = pixel + n * args_.step_pixels < pixels;
        input[n] = Fetch<kWidth>(static_cast<const T*>(args_.input) + at + n * step, inside);
        const T* added = args_.skip_repeats || repeated == nullptr ? repeated : repeated + at + n * step;
        skip[n] = Fetch<kWidth>(added, inside && added != nullptr);
      }
      FRIT_UNROLL
      for (int n = 0; n < kPixelsInFlight; ++n, at += step) {
        Pack x;
        Unpack(input[n], x);
        if (args_.skip != nullptr) AddUnpacked(skip[n], x);
        if (pixel + n * args_.step_pixels < pixels) visit(at, x);
      }
    }
  }

  // Gives each group to a warp, which calls `visit` with its first channel in the slab.
  template <class Visit>
  FRIT_DEVICE void ForEachGroup(Visit visit) const {
    const int step = NormalizePixels::kWarps * args_.group_channels;
    for (int channel = WarpIndex() * args_.group_channels; channel < args_.slab_channels; channel += step)
      visit(channel);
    SyncBlock();
  }

  // Calls `visit(channel, sum)` in the same way.
  template <class Visit>
  FRIT_DEVICE void SumGroups(const Pack& own, Visit visit) const {
    float* parts = NormalizePixels::spare().parts;
    if (pixel_ < args_.step_pixels) {
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) parts[(channel_ + i) * args_.step_pixels + pixel_] = own[i];
    }
    SyncBlock();
    ForEachGroup([&](int channel) {
      float sum = 0;
      for (int i = Lane(); i < args_.group_channels * args_.step_pixels; i += kWarpSize) {
        sum += parts[channel * args_.step_pixels + i];
      }
      visit(channel, SumOfLanes(sum));
    });
  }

  // Gives a value to each channel of a group.
  FRIT_DEVICE void Spread(float value, float* channels) const {
    for (int i = Lane(); i < args_.group_channels; i += kWarpSize) channels[i] = value;
  }

  FRIT_DEVICE void Measure() const {
    float* means = NormalizePixels::spare().means;
    Pack sums = {};
    ForEachPack([&](int64_t /*at*/, const Pack& x) { Map(sums, x, Plus()); });
    SumGroups(sums, [&](int channel, float sum) { Spread(sum / CountOf(chunk_), means + channel); });

    Pack mean, squares = {};
    LoadFloats(means + channel_, mean);
    ForEachPack([&](int64_t /*at*/, const Pack& x) {
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) squares[i] += (x[i] - mean[i]) * (x[i] - mean[i]);
    });
    SumGroups(squares, [&](int channel, float sum) {
      if (Lane() == 0) MeasuresOf(channel)[chunk_] = {means[channel], sum};
    });
  }

  FRIT_DEVICE void Normalize() const {
    auto& shared = NormalizePixels::spare();
    ForEachGroup([&](int channel) {
      const GroupStatistics group =
          MergeChunks(args_, MeasuresOf(channel), [&](int64_t chunk) { return CountOf(static_cast<int>(chunk)); });
      Spread(group.mean, shared.means + channel);
      Spread(group.factor, shared.factors + channel);
    });

    Pack mean, factor, scale, bias;
    LoadFloats(shared.means + channel_, mean);
    LoadFloats(shared.factors + channel_, factor);
    LoadFloats(static_cast<const T*>(args_.scale) + slab_ * args_.slab_channels + channel_, scale);
    LoadFloats(static_cast<const T*>(args_.bias) + slab_ * args_.slab_channels + channel_, bias);
    Map(scale, factor, [](float a, float b) { return a * b; });
    ForEachPack([&](int64_t at, Pack& x) {
      if (args_.sum != nullptr) StoreFloats(static_cast<T*>(args_.sum) + at, x);
      FRIT_UNROLL
      for (int i = 0; i < kWidth; ++i) x[i] = (x[i] - mean[i]) * scale[i] + bias[i];
      ApplyActivation(args_.activation, x);
      StoreFloats(static_cast<T*>(args_.output) + at, x);
    });
  }

  const Args& args_;
  int slab_, chunk_, image_;
  int channel_, pixel_;  // This thread's first, within the slab and the chunk.
};

}  // namespace frit::cuda
