#pragma once

#include <type_traits>

#include "providers/cuda/kernels/flash_tiles.h"

// The two ways in which the flash kernel multiplies: queries by keys into scores, and weights by values into outputs.
namespace frit::cuda {

// On tensor cores, for the half types, and for float rounded to TF32. An instruction takes two vectors' worth of depth
// in either case, and queries and keys lie in registers alike.
template <class FlashTiles>
class TensorCoreProducts {
  using T = typename FlashTiles::T;
  using Line = typename FlashTiles::Line;
  static constexpr bool kIsTf32 = std::is_same_v<T, float>;
  using Factor = std::conditional_t<kIsTf32, TFloat32, T>;
  static constexpr int kSize = FlashTiles::kSize, kKeys = FlashTiles::kKeys, kGroups = FlashTiles::kGroups;
  static constexpr int kPerVector = FlashTiles::kPerVector;
  static constexpr int kSteps = kSize / (2 * kPerVector);
  // Queries stay in registers if, with the outputs and scores, they leave enough for everything else.
  static constexpr bool kHoldsQueries = kGroups * (4 * kSteps + kSize / 2 + kKeys / 2) <= 152;

 public:
  using Tiles = FlashTiles;

  struct Shared {
    Line q[Tiles::kQueries], k[kKeys], v[kKeys];
  };

  // Makes what this thread has fetched ready to multiply. Tensor cores would truncate a float, which biases every sum.
  template <int kLines>
  static FRIT_DEVICE void Receive(Line (&tile)[kLines]) {
    if constexpr (kIsTf32) {
      Tiles::template ForEachVector<kLines>(tile, tile[0], 0, kLines, kSize,
                                            [](T* place, T* /*source*/, bool /*inside*/) {
                                              Vector vector = LoadVector(place);
                                              FRIT_UNROLL
                                              for (uint32_t& word : vector.words)
                                                word = RoundToTf32(BitCast<float>(word));
                                              StoreVector(place, vector);
                                            });
    }
  }

  static FRIT_DEVICE int OutputColumn(int i) { return Tiles::Column(i); }

  FRIT_DEVICE explicit TensorCoreProducts(Shared& shared) : shared_(shared) {
    if constexpr (kHoldsQueries) {
      FRIT_UNROLL
      for (int step = 0; step < kSteps; ++step) LoadQueries(step);
    }
  }

  // Takes the padding too, as a branch would cost more.
  FRIT_DEVICE void MultiplyKeys(typename Tiles::Scores& scores, int /*depth*/) {
    const int lane = Lane();
    FRIT_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      if constexpr (!kHoldsQueries) LoadQueries(step);
      FRIT_UNROLL
      for (int f = 0; f < kKeys / 8; f += 2) {
        uint32_t k[4];
        LoadMatrices(k, &shared_.k[f * 8 + lane / 16 * 8 + lane % 8][(2 * step + lane / 8 % 2) * kPerVector]);
        FRIT_UNROLL
        for (int g = 0; g < kGroups; ++g) {
          MultiplyAdd(Factor{}, scores.at[g][f], queries_[step][g], k[0], k[1]);
          MultiplyAdd(Factor{}, scores.at[g][f + 1], queries_[step][g], k[2], k[3]);
        }
      }
    }
  }

  FRIT_DEVICE void MultiplyValues(const typename Tiles::Scores& weights, typename Tiles::Outputs& outputs) const {
    FRIT_UNROLL
    for (int key = 0; key < kKeys; key += 2 * kPerVector) {
      uint32_t p[kGroups][4];
      FRIT_UNROLL
      for (int r = 0; r < Tiles::kRows; ++r) {
        p[r / 2][r % 2] = RoundWeights(weights, r, key, 0);
        p[r / 2][r % 2 + 2] = RoundWeights(weights, r, key, 1);
      }
      FRIT_UNROLL
      for (int n = 0; n < kSize / 8; n += 2) {
        uint32_t v[4];
        LoadValues(v, key, n * 8);
        FRIT_UNROLL
        for (int g = 0; g < kGroups; ++g) {
          MultiplyAdd(Factor{}, outputs.at[g][n], p[g], v[0], v[1]);
          MultiplyAdd(Factor{}, outputs.at[g][n + 1], p[g], v[2], v[3]);
        }
      }
    }
  }

 private:
  FRIT_DEVICE void LoadQueries(int step) {
    FRIT_UNROLL
    for (int g = 0; g < kGroups; ++g) {
      const Line& line = shared_.q[Tiles::FirstRowOfWarp() + g * 16 + Lane() % 16];
      LoadMatrices(queries_[step][g], &line[(2 * step + Lane() / 16) * kPerVector]);
    }
  }

  // A row's word in the first or second half of a left operand. No weight changes lanes: in a half type, two fragments
  // of results have just that layout. TF32 expects columns t and t + 4 of the lane that holds 2t and 2t + 1, but a sum
  // may take its keys in any order, so LoadValues hands out the values in this one.
  static FRIT_DEVICE uint32_t RoundWeights(const typename Tiles::Scores& weights, int r, int key, int half) {
    if constexpr (kIsTf32) {
      return RoundToTf32(weights(r, key / 4 + half));
    } else {
      return RoundPair(T{}, weights(r, key / 4 + 2 * half), weights(r, key / 4 + 2 * half + 1));
    }
  }

  // The right operands for 16 columns. ldmatrix can transpose only halves.
  FRIT_DEVICE void LoadValues(uint32_t (&v)[4], int key, int column) const {
    const int lane = Lane();
    if constexpr (kIsTf32) {
      FRIT_UNROLL
      for (int i = 0; i < 4; ++i) {
        v[i] = BitCast<uint32_t>(shared_.v[key + lane % 4 * 2 + i % 2][column + i / 2 * 8 + lane / 4]);
      }
    } else {
      LoadMatricesTransposed(v, &shared_.v[key + lane % 16][column + lane / 16 * 8]);
    }
  }

  Shared& shared_;
  uint32_t queries_[kSteps][kGroups][4];
};

// In exact fp32, as a register-tiled GEMM: a thread reads vectors of its queries and keys, and multiplies each by each.
// Three TF32 products could stand for one in fp32, but they make NaN of an infinity, their sums are truncated, and only
// the cards of data centres would gain. The loops stay rolled, so that they fit the instruction cache.
template <class FlashTiles>
class Float32Products {
  using Line = typename FlashTiles::Line;
  static constexpr int kKeys = FlashTiles::kKeys, kRows = FlashTiles::kRows, kPerVector = FlashTiles::kPerVector;
  using Floats = float[kPerVector];

 public:
  using Tiles = FlashTiles;

  struct Shared {
    Line q[Tiles::kQueries], k[kKeys], v[kKeys];
    // The four lanes of a row hand each other their weights here. The padding gives each of four rows its own banks.
    float weights[Tiles::kQueries][kKeys + 8];
  };

  template <int kLines>
  static FRIT_DEVICE void Receive(Line (& /*tile*/)[kLines]) {}

  // A lane has one vector of every four.
  static FRIT_DEVICE int OutputColumn(int i) { return (i / kPerVector * 4 + Lane() % 4) * kPerVector + i % kPerVector; }

  FRIT_DEVICE explicit Float32Products(Shared& shared) : shared_(shared) {}

  FRIT_DEVICE void MultiplyKeys(typename Tiles::Scores& scores, int depth) const {
    FRIT_UNROLL_BY_2
    for (int column = 0; column < depth; column += kPerVector) {
      Floats q[kRows];
      FRIT_UNROLL
      for (int r = 0; r < kRows; ++r) LoadFloats(&shared_.q[Tiles::Row(r)][column], q[r]);
      FRIT_UNROLL
      for (int i = 0; i < Tiles::Scores::kPerRow; ++i) {
        Floats k;
        LoadFloats(&shared_.k[Tiles::Column(i)][column], k);
        FRIT_UNROLL
        for (int c = 0; c < kPerVector; ++c) {
          FRIT_UNROLL
          for (int r = 0; r < kRows; ++r) scores(r, i) += q[r][c] * k[c];
        }
      }
    }
  }

  FRIT_DEVICE void MultiplyValues(const typename Tiles::Scores& weights, typename Tiles::Outputs& outputs) const {
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      FRIT_UNROLL
      for (int i = 0; i < Tiles::Scores::kPerRow; i += 2) {
        const float pair[] = {weights(r, i), weights(r, i + 1)};
        StoreFloats(&shared_.weights[Tiles::Row(r)][Tiles::Column(i)], pair);
      }
    }
    SyncWarp();
    FRIT_NO_UNROLL
    for (int key = 0; key < kKeys; key += kPerVector) {
      Floats p[kRows];
      FRIT_UNROLL
      for (int r = 0; r < kRows; ++r) LoadFloats(&shared_.weights[Tiles::Row(r)][key], p[r]);
      FRIT_UNROLL
      for (int j = 0; j < kPerVector; ++j) {
        FRIT_UNROLL
        for (int i = 0; i < Tiles::Outputs::kPerRow; i += kPerVector) {
          Floats v;
          LoadFloats(&shared_.v[key + j][OutputColumn(i)], v);
          FRIT_UNROLL
          for (int c = 0; c < kPerVector; ++c) {
            FRIT_UNROLL
            for (int r = 0; r < kRows; ++r) outputs(r, i + c) += p[r][j] * v[c];
          }
        }
      }
    }
  }

 private:
  Shared& shared_;
};

}  // namespace frit::cuda
