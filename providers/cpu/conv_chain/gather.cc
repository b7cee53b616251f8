#include "providers/cpu/conv_chain/gather.h"

#include "src/base/part.h"

namespace frit::cpu {

SourceGather::SourceGather(const ConvChain& chain, Maps maps, const PrepareContext& context) : maps_(std::move(maps)) {
  for (const ConvChain::Source& source : chain.sources) {
    sources_.push_back({source, context.input(sources_.size()).shape.back()});
    channels_ += source.channels.count;
  }
  const Shape& shape = context.output(0).shape;
  pixels_ = ElementCount(shape) / shape.back();
  image_pixels_ = pixels_ / shape[0];
  width_ = shape[shape.size() - 2];
  // A shortcut must be laid out like the result.
  const Source& first = sources_[0];
  is_direct_ = sources_.size() == 1 && maps_.empty() && first.height_scale * first.width_scale == 1 &&
               (chain.residual != ConvChain::Residual::kShortcut || first.stride == channels_);
  if (maps_.empty()) maps_.push_back({ConvChain::Stage::Kind::kActivation});
}

PixelRows SourceGather::Read(int64_t first, int64_t count, float* buffer, const RunContext& run) const {
  if (is_direct_) {
    return {run.input<float>(0) + first * sources_[0].stride + sources_[0].channels.first, sources_[0].stride};
  }
  for (size_t i = 0, channel = 0; i < sources_.size(); channel += sources_[i++].channels.count) {
    ReadSource(i, channel, first, count, buffer + channel, run);
  }
  const PixelRun all = {buffer, channels_, buffer, channels_, count, channels_};
  kernels_.activate(all, maps_[0].activation);
  ApplyMaps(kernels_, Span<const ConvChain::Stage>(maps_).subspan(1), run, all, 0);
  return {buffer, channels_};
}

void SourceGather::ReadSource(size_t index, int64_t channel, int64_t first, int64_t count, float* target,
                              const RunContext& run) const {
  const Source& source = sources_[index];
  const float* image = run.input<float>(index) + source.channels.first;
  const int64_t scale = source.width_scale;
  const bool is_gated = maps_[0].kind == ConvChain::Stage::Kind::kGate;
  const bool repeats = source.height_scale * scale > 1;
  // A run of pixels ends where its factors change, or where a row may come again.
  const int64_t length = repeats ? width_ : is_gated ? image_pixels_ : pixels_;
  for (int64_t pixel = first, end = 0; pixel < first + count; pixel = end) {
    end = std::min(first + count, (pixel / length + 1) * length);
    const int64_t operand = channel + (is_gated ? pixel / image_pixels_ * channels_ : 0);
    // Of the pixels that are `scale` apart, each has the next one of the source.
    for (int64_t start = pixel; start < std::min(end, pixel + scale); ++start) {
      const int64_t from =
          repeats ? start / width_ / source.height_scale * (width_ / scale) + start % width_ / scale : start;
      ApplyMap(kernels_, maps_[0], run,
               {image + from * source.stride, source.stride, target + (start - first) * channels_, scale * channels_,
                CeilDiv(end - start, scale), source.channels.count},
               operand);
    }
  }
}

Span<const float> SourceGather::MemoryOf(int64_t first, int64_t count, int64_t share, int64_t shares,
                                         const RunContext& run) const {
  // The sources take turns.
  const int64_t index = share % std::ssize(sources_);
  const Source& source = sources_[index];
  if (first >= pixels_ || source.height_scale * source.width_scale > 1) return {};
  const Part part(std::min(count, pixels_ - first) * source.stride, CeilDiv(shares - index, std::ssize(sources_)),
                  share / std::ssize(sources_));
  return {run.input<float>(index) + first * source.stride + part.first, static_cast<size_t>(part.size)};
}

}  // namespace frit::cpu
