#pragma once

#include "providers/cuda/kernels/attention_rules.h"

// What the flash kernel does between its two products. Tiles is a FlashTiles.
namespace frit::cuda {

// Turns products into scores. Each option is one branch for a warp's whole tile, so a plain tile pays for none of them.
template <class Tiles>
class TileScorer {
  using Scores = typename Tiles::Scores;

 public:
  FRIT_DEVICE TileScorer(const AttentionArgs& args, const QueryTile& tile, const VisibleKeys& visible)
      : args_(args), tile_(tile), visible_(visible) {}

  // Returns a positive factor that the scores still lack. A plain tile is left as it is, and lacks the scale.
  FRIT_DEVICE float Score(Scores& scores, int key) const {
    const bool hides_nothing = HidesNothing(key);
    if (hides_nothing && args_.softcap <= 0 && args_.bias.data == nullptr && args_.scale > 0) return args_.scale;
    scores.Update([&](int /*r*/, int /*i*/, float product) { return product * args_.scale; });
    if (args_.softcap > 0) scores.Update([&](int /*r*/, int /*i*/, float score) { return Cap(args_, score); });
    if (args_.bias.data != nullptr) {
      if (sizeof(typename Tiles::T) == sizeof(float) || args_.bias_type == Element::kFloat32) {
        AddBias<float>(scores, key);
      } else {
        AddBias<typename Tiles::T>(scores, key);
      }
    }
    if (!hides_nothing) HideKeys(scores, key);
    return 1;
  }

 private:
  FRIT_DEVICE bool HidesNothing(int key) const {
    const int first_query = tile_.position + Tiles::FirstRowOfWarp();
    const int last_query = Smaller(first_query + Tiles::kWarpQueries, tile_.position + tile_.count) - 1;
    return visible_.unmasked && key >= Larger(visible_.begin, last_query + args_.band_low) &&
           key + Tiles::kKeys <= Smaller(visible_.end, first_query + args_.band_high + 1);
  }

  // Calls visit(r, i, element) with the bias or the mask of each of this thread's scores; zero past the last key.
  template <class Element, class Visit>
  FRIT_DEVICE void Read(const Heads<const void*>& operand, int key, Visit visit) const {
    const Element* rows[Tiles::kRows];
    FRIT_UNROLL
    for (int r = 0; r < Tiles::kRows; ++r) {
      rows[r] = static_cast<const Element*>(operand.data) + tile_.QueryOffset(operand, Unhoisted(Tiles::Row(r)));
      if (operand.column != 0) rows[r] += key + Tiles::Column(0);
    }
    if (operand.column == 0) {
      FRIT_UNROLL
      for (int r = 0; r < Tiles::kRows; ++r) {
        const Element element = *rows[r];
        FRIT_UNROLL
        for (int i = 0; i < Scores::kPerRow; ++i) visit(r, i, element);
      }
      return;
    }
    const int keys = tile_.keys - key - Tiles::Column(0);
    FRIT_UNROLL
    for (int i = 0; i < Scores::kPerRow; ++i) {
      const int column = Tiles::Column(i) - Tiles::Column(0);
      FRIT_UNROLL
      for (int r = 0; r < Tiles::kRows; ++r) visit(r, i, column < keys ? rows[r][column] : Element{});
    }
  }

  template <class Bias>
  FRIT_DEVICE void AddBias(Scores& scores, int key) const {
    Read<Bias>(args_.bias, key, [&](int r, int i, Bias bias) { scores(r, i) += ToFloat(bias); });
  }

  // Bit i says whether element i of one of this thread's rows lies before this column of the tile.
  static FRIT_DEVICE uint32_t Before(int column) {
    const int distance = Smaller(Larger(column - Tiles::Column(0), 0), int{Tiles::kKeys});
    return (1U << (distance / 8 * 2 + Smaller(distance % 8, 2))) - 1;
  }

  FRIT_DEVICE void HideKeys(Scores& scores, int key) const {
    // A bit for each element. A band or padding is a range, and needs no look at the mask.
    uint32_t shown[Tiles::kRows];
    FRIT_UNROLL
    for (int r = 0; r < Tiles::kRows; ++r) {
      const int query = tile_.position + Unhoisted(Tiles::Row(r));
      shown[r] = Before(Smaller(visible_.end, query + args_.band_high + 1) - key) &
                 ~Before(Larger(visible_.begin, query + args_.band_low) - key);
    }
    if (!visible_.unmasked) {
      Read<uint8_t>(args_.mask, key, [&](int r, int i, uint8_t flag) { shown[r] &= flag != 0 ? ~0U : ~(1U << i); });
    }
    const uint32_t exists = Before(tile_.keys - key);
    scores.Update([&](int r, int i, float score) {
      const float hidden = (exists >> i & 1) != 0 ? Hidden(args_, score) : -kInfinity;
      return (shown[r] >> i & 1) != 0 ? score : hidden;
    });
  }

  const AttentionArgs& args_;
  const QueryTile& tile_;
  const VisibleKeys& visible_;
};

// The softmax of a thread's rows, over the keys so far.
template <class Tiles>
class RunningSoftmax {
  using Scores = typename Tiles::Scores;
  static constexpr int kRows = Tiles::kRows;
  static constexpr float kLog2e = 1.44269504F;
  // Up to here, a pivot times log2(e) is within 2^-18.
  static constexpr float kLargestFoldedPivot = 64;

 public:
  FRIT_DEVICE RunningSoftmax() {
    FRIT_UNROLL
    for (float& max : max_) max = -kInfinity;
  }

  FRIT_DEVICE float Max(int r) const { return max_[r]; }
  // The whole warp calls this.
  FRIT_DEVICE float Sum(int r) const { return SumOfLanes<4>(sum_[r]); }

  // Turns scores, which lack a positive factor, into weights, and brings what has been summed so far to the new
  // maximum. A weight is one FMA, for the factor, the pivot and the change of base, and one exp2.
  FRIT_DEVICE void Weigh(Scores& scores, float factor, typename Tiles::Outputs& outputs) {
    float pivots[kRows], shrinks[kRows];
    bool folds = true;
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float max = fmaxf(max_[r], RowMax(scores, r) * factor);
      pivots[r] = Pivot(max);
      shrinks[r] = FastExp2((max_[r] - pivots[r]) * kLog2e);
      max_[r] = max;
      folds &= fabsf(pivots[r]) <= kLargestFoldedPivot;
    }
    if (!folds) {
      // A large pivot, such as the lowest float, must cancel exactly. So the product is rounded first, as the maximum
      // was; a plain one would be fused with the subtraction.
      scores.Update([&](int r, int /*i*/, float score) { return fmaf(score, factor, 0) - pivots[r]; });
      factor = 1;
      FRIT_UNROLL
      for (float& pivot : pivots) pivot = 0;
    }
    outputs.Update([&](int r, int /*i*/, float output) { return output * shrinks[r]; });
    scores.Update([&](int r, int i, float score) {
      const float weight = FastExp2(fmaf(score, factor * kLog2e, pivots[r] * -kLog2e));
      sum_[r] = (i == 0 ? sum_[r] * shrinks[r] : sum_[r]) + weight;
      return weight;
    });
  }

 private:
  static FRIT_DEVICE float RowMax(const Scores& scores, int r) {
    float max = scores(r, 0);
    FRIT_UNROLL
    for (int i = 1; i < Scores::kPerRow; ++i) max = fmaxf(max, scores(r, i));
    return AcrossLanes<4>(max, [](float a, float b) { return fmaxf(a, b); });
  }

  float max_[kRows];
  float sum_[kRows] = {};  // This lane's share.
};

}  // namespace frit::cuda
