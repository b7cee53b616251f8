#include "providers/cpu/vision/tap_fold.h"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/vision/tap_fold.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/vision/max_or_nan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {
namespace {

// Sums of this many taps are made apart and then added, so that a long window keeps its accuracy.
constexpr int64_t kTapsPerSum = 64;

template <class Tag, class Source>
HWY_INLINE hn::Vec<Tag> LoadAs(Tag tag, const Source* from) {
  if constexpr (sizeof(Source) > 1) {
    return hn::LoadU(tag, from);
  } else {
    return hn::ConvertTo(tag, hn::PromoteTo(hn::RebindToSigned<Tag>(), hn::LoadU(hn::Rebind<Source, Tag>(), from)));
  }
}

template <class Source, Combine kCombine>
class Folder {
 public:
  static void Run(const TapFold& fold) {
    // Lines are at least a vector wide, so their last vector can overlap the one before.
    constexpr int64_t kBlockLanes = 16 / sizeof(T);
    if (fold.width >= static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()))) {
      for (size_t position = 0; position < fold.taps.size();) position = FoldWideLines(fold, position);
    } else if (kLanes > 4 && fold.width >= kBlockLanes) {
      FoldLines<hn::CappedTag<T, kBlockLanes>, false>(fold, 0, fold.taps.size());
    } else {
      FoldLines<hn::CappedTag<T, 1>, false>(fold, 0, fold.taps.size());
    }
  }

 private:
  using T = std::conditional_t<std::is_same_v<Source, double>, double, float>;

  // One position's taps.
  struct Window {
    const Source* source;
    int64_t first, step, count;
    const T* weights;
    T scale;
    Span<const TapFold::Layer> layers;
  };

  // Folds some lines from `first` on, and returns the next.
  static size_t FoldWideLines(const TapFold& fold, size_t first) {
    const int64_t count = fold.taps[first].count;
    // Rarer kinds of data do not repay the compile time.
    if constexpr (std::is_same_v<Source, float> || (std::is_same_v<Source, uint8_t> && kCombine != Combine::kMaximum)) {
      const size_t layers = fold.layers.size();
      if (layers == 1 && count == 1) return FoldFewTaps<1, 1>(fold, first);
      if (layers == 1 && count == 2) return FoldFewTaps<1, 2>(fold, first);
      if (layers == 1 && count == 3) return FoldFewTaps<1, 3>(fold, first);
      if (layers == 1 && count == 4) return FoldFewTaps<1, 4>(fold, first);
      if (layers == 2 && count == 2) return FoldFewTaps<2, 2>(fold, first);
    }
    size_t end = first + 1;
    while (end < fold.taps.size() && (fold.taps[end].count > 4 || fold.taps[end].count == count)) ++end;
    FoldLines<hn::ScalableTag<T>, true>(fold, first, end);
    return end;
  }

  // With few taps, a loop over them would cost as much as the arithmetic. Goes on for as long as lines have this many.
  template <int64_t kLayers, int64_t kTaps>
  static HWY_NOINLINE HWY_FLATTEN size_t FoldFewTaps(const TapFold& fold, size_t first) {
    const hn::ScalableTag<T> tag;
    constexpr int64_t kCount = kLayers * kTaps;
    const int64_t last = fold.width - hn::MaxLanes(tag);
    const int64_t stride = fold.source_stride, step = kTaps > 1 ? fold.step * stride : 0;
    const int64_t target_stride = fold.target_stride;
    const auto* source = static_cast<const Source*>(fold.source);
    const auto* weights = static_cast<const T*>(fold.weights);
    const TapFold::Layer layers[] = {fold.layers[0], fold.layers[kLayers - 1]};
    T* line = static_cast<T*>(fold.target) + first * target_stride;
    const AxisFilter::Taps *taps = &fold.taps[first], *end = fold.taps.end();
    for (; taps != end && taps->count == kTaps; ++taps, line += target_stride) {
      const Source* x[kCount];
      hn::Vec<decltype(tag)> shares[kCount];
#pragma GCC unroll 4
      for (int64_t i = 0; i < kCount; ++i) {
        const TapFold::Layer& layer = layers[i / kTaps];
        x[i] = source + (layer.offset + taps->first * stride + i % kTaps * step);
        shares[i] = hn::Mul(hn::Set(tag, weights[taps->weight + i % kTaps]),
                            hn::Set(tag, static_cast<T>(layer.weight * taps->scale)));
      }
      const auto fold_vector = [&](int64_t at) HWY_ATTR {
        auto total = LoadAs(tag, x[0] + at);
        if constexpr (kCombine == Combine::kWeightedSum) total = hn::Mul(total, shares[0]);
#pragma GCC unroll 4
        for (int64_t i = 1; i < kCount; ++i) {
          const auto next = LoadAs(tag, x[i] + at);
          total = kCombine == Combine::kMaximum ? MaxOrNaN(tag, total, next) : hn::MulAdd(next, shares[i], total);
        }
        hn::StoreU(total, tag, line + at);
      };
      for (int64_t at = 0; at < last; at += hn::MaxLanes(tag)) fold_vector(at);
      fold_vector(last);
    }
    return taps - fold.taps.begin();
  }

  template <class Tag, bool kIsWide>
  static HWY_NOINLINE void FoldLines(const TapFold fold, size_t begin, size_t end) {
    constexpr int64_t kStep = hn::MaxLanes(Tag());
    T* target = static_cast<T*>(fold.target);
    for (size_t position = begin; position < end; ++position) {
      const AxisFilter::Taps& taps = fold.taps[position];
      T* line = target + position * fold.target_stride;
      if (taps.count == 0) [[unlikely]] {
        std::fill_n(line, fold.width, static_cast<T>(fold.fill));
        continue;
      }
      const Window window = {static_cast<const Source*>(fold.source),
                             taps.first * fold.source_stride,
                             taps.count > 1 ? fold.step * fold.source_stride : 0,
                             taps.count,
                             static_cast<const T*>(fold.weights) + taps.weight,
                             static_cast<T>(taps.scale),
                             fold.layers};
      int64_t at = 0;
      if constexpr (kIsWide) {
        for (; fold.width - at > 2 * kStep; at += 4 * kStep) FoldVectors<Tag, 4>(window, at, fold.width - kStep, line);
      }
      for (; at < fold.width; at += 2 * kStep) FoldVectors<Tag, 2>(window, at, fold.width - kStep, line);
    }
  }

  // Computes kCount vectors of a line from `begin` on, but none from beyond `last`.
  template <class Tag, int64_t kCount>
  static HWY_INLINE void FoldVectors(const Window& window, int64_t begin, int64_t last, T* line) {
    const Tag tag;
    int64_t at[kCount];
    hn::Vec<Tag> totals[kCount];
#pragma GCC unroll 4
    for (int64_t i = 0; i < kCount; ++i) at[i] = std::min<int64_t>(begin + i * hn::MaxLanes(tag), last);

    if constexpr (kCombine == Combine::kMaximum) {
      const Source* first = window.source + (window.layers[0].offset + window.first);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kCount; ++i) totals[i] = LoadAs(tag, first + at[i]);
      int64_t t = 1;
      for (const TapFold::Layer& layer : window.layers) {
        for (; t < window.count; ++t) {
          const Source* x = window.source + (layer.offset + window.first + t * window.step);
#pragma GCC unroll 4
          for (int64_t i = 0; i < kCount; ++i) totals[i] = MaxOrNaN(tag, totals[i], LoadAs(tag, x + at[i]));
        }
        t = 0;
      }
    } else if (window.layers.size() == 1 && window.count <= kTapsPerSum) [[likely]] {
      Sum<Tag, kCount>(window, window.layers[0].offset, 0, window.count, at, totals);
      const auto share = hn::Set(tag, static_cast<T>(window.layers[0].weight) * window.scale);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kCount; ++i) totals[i] = hn::Mul(totals[i], share);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kCount; ++i) totals[i] = hn::SignBit(tag);
      for (const TapFold::Layer& layer : window.layers) {
        const auto share = hn::Set(tag, static_cast<T>(layer.weight) * window.scale);
        for (int64_t t = 0; t < window.count; t += kTapsPerSum) {
          hn::Vec<Tag> sums[kCount];
          Sum<Tag, kCount>(window, layer.offset, t, std::min(t + kTapsPerSum, window.count), at, sums);
#pragma GCC unroll 4
          for (int64_t i = 0; i < kCount; ++i) totals[i] = hn::MulAdd(sums[i], share, totals[i]);
        }
      }
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < kCount; ++i) hn::StoreU(totals[i], tag, line + at[i]);
  }

  // Of the taps [begin, end) of the layer at `offset`.
  template <class Tag, int64_t kCount>
  static HWY_INLINE void Sum(const Window& window, int64_t offset, int64_t begin, int64_t end, const int64_t* at,
                             hn::Vec<Tag>* sums) {
    const Tag tag;
    const Source* x = window.source + (offset + window.first + begin * window.step);
    auto weight = hn::Set(tag, window.weights[begin]);
#pragma GCC unroll 4
    for (int64_t i = 0; i < kCount; ++i) sums[i] = hn::Mul(LoadAs(tag, x + at[i]), weight);
    for (int64_t t = begin + 1; t < end; ++t) {
      x += window.step;
      weight = hn::Set(tag, window.weights[t]);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kCount; ++i) sums[i] = hn::MulAdd(LoadAs(tag, x + at[i]), weight, sums[i]);
    }
  }
};

template <class Byte>
HWY_FLATTEN void RoundToBytes(const float* values, int64_t count, void* bytes) {
  const hn::Rebind<Byte, FloatTag> narrow;
  Byte* target = static_cast<Byte*>(bytes);
  const auto round = [narrow](Floats x) HWY_ATTR { return hn::DemoteTo(narrow, hn::NearestInt(x)); };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(round(hn::LoadU(kFloats, values + i)), narrow, target + i);
  if (i < count) hn::StoreN(round(hn::LoadN(kFloats, values + i, count - i)), narrow, target + i, count - i);
}

template <class Source>
TapFolder FolderOf(Combine combine) {
  TapFolder folder = {.fold = combine == Combine::kMaximum ? Folder<Source, Combine::kMaximum>::Run
                                                           : Folder<Source, Combine::kWeightedSum>::Run,
                      .lanes = sizeof(Source) == 8 ? kLanes / 2 : kLanes};
  if constexpr (sizeof(Source) == 1) folder.round = RoundToBytes<Source>;
  return folder;
}

TapFolder FindTapFolder(DataType source, Combine combine) {
  if (source == kFloat32) return FolderOf<float>(combine);
  if (source == kFloat64) return FolderOf<double>(combine);
  return source == kInt8 ? FolderOf<int8_t>(combine) : FolderOf<uint8_t>(combine);
}

}  // namespace
}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {

HWY_EXPORT(FindTapFolder);

TapFolder ChooseTapFolder(DataType source, Combine combine) {
  return HWY_DYNAMIC_DISPATCH(FindTapFolder)(source, combine);
}

}  // namespace frit::cpu
#endif
