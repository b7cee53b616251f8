#pragma once

#include "providers/cuda/kernels/flash_products.h"
#include "providers/cuda/kernels/flash_scores.h"

namespace frit::cuda {

// Attention as FlashAttention-2 lays it out. A block takes a tile of queries along tiles of keys, and its warps share
// only those; scores, the softmax and outputs stay in registers. A tile's values arrive while its scores are computed,
// and the next keys while the values are weighed.
template <class Products>
class FlashAttention {
  using Tiles = typename Products::Tiles;
  using T = typename Tiles::T;
  using Line = typename Tiles::Line;
  using Outputs = typename Tiles::Outputs;
  static constexpr int kKeys = Tiles::kKeys, kRows = Tiles::kRows;

  // What is the same for all threads. It would take a tenth of each one's registers.
  struct Work {
    QueryTile tile;
    VisibleKeys visible;
    const T *keys, *values;  // Of the head.
  };

  struct Shared : Products::Shared {
    Work work;
  };

 public:
  using Args = AttentionArgs;
  static constexpr int kThreads = Tiles::kThreads;
  static constexpr int kSharedBytes = sizeof(Shared);
  static constexpr int kItemsPerBlock = 1;
  // On one multiprocessor, which sets the registers of a thread: 168 or 255. ptxas would spill to fit one more.
  static constexpr int kResidentBlocks = Tiles::kGroups * Tiles::kSize <= 64 ? 3 : 2;

  static FRIT_DEVICE void Run(const Args& args) {
    Shared& shared = *static_cast<Shared*>(SharedMemory());
    for (int64_t item = BlockIndex(); item < args.items; item += BlockCount()) {
      const QueryTile tile(args, item, Tiles::kQueries);
      if (tile.count <= 0) continue;
      const Work work{tile, FindVisibleKeys(args, tile), static_cast<const T*>(args.k.data) + tile.HeadOffset(args.k),
                      static_cast<const T*>(args.v.data) + tile.HeadOffset(args.v)};
      if (ThreadIndex() == 0) shared.work = work;
      SyncBlock();
      FlashAttention(args, shared).Compute();
      SyncBlock();
    }
  }

 private:
  FRIT_DEVICE FlashAttention(const Args& args, Shared& shared)
      : args_(args), shared_(shared), tile_(shared.work.tile) {}

  FRIT_DEVICE void Compute() {
    VisitKeyTiles(
        args_, tile_, shared_.work.visible, kKeys, [&](int begin, int end) { Attend(begin, end); },
        [&] { return HasWeakRow(); });
    tile_.splits > 1 ? StorePartial() : Store();
  }

  FRIT_DEVICE bool HasWeakRow() const {
    bool weak = false;
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      weak |= Tiles::Row(r) < tile_.count && softmax_.Max(r) <= args_.ordinary_score_floor;
    }
    return weak;
  }

  FRIT_DEVICE void FetchQueries() {
    const T* queries = static_cast<const T*>(args_.q.data) + tile_.QueryOffset(args_.q, 0);
    Tiles::template Fetch<Tiles::kQueries>(shared_.q, queries, args_.q.row, tile_.count, args_.head_size);
  }

  FRIT_DEVICE void FetchKeys(int key) { Fetch(shared_.k, shared_.work.keys, args_.k, key, args_.head_size); }
  FRIT_DEVICE void FetchValues(int key) { Fetch(shared_.v, shared_.work.values, args_.v, key, args_.value_size); }

  // Block by block of the cache. Keys past the end become zeros, whatever their slots hold.
  FRIT_DEVICE void Fetch(Line (&tile)[kKeys], const T* head, const Heads<const void*>& operand, int key, int size) {
    static_assert(kKeys % Spans::kBlockKeys == 0);
    FRIT_UNROLL
    for (int line = 0; line < kKeys; line += Spans::kBlockKeys) {
      const int rows = tile_.keys - key - line;
      const T* first = head + tile_.OffsetInHead(operand, rows > 0 ? key + line : key);
      Tiles::template Fetch<Spans::kBlockKeys>(tile + line, first, operand.row, rows, size);
    }
  }

  // After this the tiles are here, and no warp reads any other.
  template <class... Tile>
  static FRIT_DEVICE void Await(Tile&... tiles) {
    WaitForCopies();
    (Products::Receive(tiles), ...);
    SyncBlock();
  }

  FRIT_DEVICE void Attend(int begin, int end) {
    if (begin >= end) return;
    int next_key = tile_.FirstKey(begin, kKeys);
    FetchQueries();
    FetchKeys(next_key);
    Await(shared_.q, shared_.k);
    Products products(shared_);
    const TileScorer<Tiles> scorer(args_, tile_, shared_.work.visible);
    for (int later_tiles = end - begin - 1; later_tiles >= 0; --later_tiles) {
      const int key = next_key;
      FetchValues(key);
      const bool has_queries = Tiles::FirstRowOfWarp() < tile_.count;
      typename Tiles::Scores scores;
      products.MultiplyKeys(scores, has_queries ? args_.head_size : 0);
      Await(shared_.v);

      next_key = key + kKeys < tile_.end_key ? key + kKeys : tile_.first_key;
      if (later_tiles > 0) FetchKeys(next_key);
      if (has_queries) {
        softmax_.Weigh(scores, scorer.Score(scores, key), outputs_);
        products.MultiplyValues(scores, outputs_);
      }
      Await(shared_.k);
    }
  }

  // Outputs pass through the place of the queries, so that they leave in whole vectors.
  FRIT_DEVICE void Store() const {
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const RowFinish finish(args_, tile_.head, softmax_.Max(r), softmax_.Sum(r));
      FRIT_UNROLL
      for (int i = 0; i < Outputs::kPerRow; ++i) {
        shared_.q[Tiles::Row(r)][Products::OutputColumn(i)] = FromFloat<T>(finish(outputs_(r, i)));
      }
    }
    SyncBlock();
    T* output = static_cast<T*>(args_.output.data) + tile_.QueryOffset(args_.output, 0);
    Tiles::template ForEachVector<Tiles::kQueries>(shared_.q, output, args_.output.row, tile_.count, args_.value_size,
                                                   [](const T* source, T* target, bool inside) {
                                                     if (inside) StoreVector(target, LoadVector(source));
                                                   });
  }

  FRIT_DEVICE void StorePartial() const {
    FRIT_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float sum = softmax_.Sum(r);
      if (Tiles::Row(r) >= tile_.count) continue;
      float* row = tile_.Partial(args_, Tiles::Row(r));
      const int columns = Unhoisted(args_.value_size) - Products::OutputColumn(0);
      FRIT_UNROLL
      for (int i = 0; i < Outputs::kPerRow; ++i) {
        if (Products::OutputColumn(i) - Products::OutputColumn(0) < columns)
          row[Products::OutputColumn(i)] = outputs_(r, i);
      }
      if (Lane() % 4 < 2) row[args_.value_size + Lane() % 4] = Lane() % 4 == 0 ? softmax_.Max(r) : sum;
    }
  }

  const Args& args_;
  Shared& shared_;
  const QueryTile& tile_;
  RunningSoftmax<Tiles> softmax_;
  Outputs outputs_;
};

}  // namespace frit::cuda
