#pragma once

#include "providers/cuda/kernels/remap.h"
#include "providers/cuda/kernels/sort_catalog.h"

// A stable sort of each line of a tensor, which drops at every level what cannot be among the first k. Blocks sort
// tiles, so that even one line fills the GPU, and further passes merge the sorted runs. Keys carry their positions, so
// no two are equal: each has one place, and no atomics or order of blocks decide it.
namespace frit::cuda {

template <class Key>
struct alignas(2 * sizeof(Key)) SortEntry {
  static constexpr Key kLast = ~Key{0};
  static constexpr Key kSign = kLast - kLast / 2;

  // Orders as the CPU does: NaN is largest, and the zeros are equal.
  static FRIT_DEVICE Key KeyOf(const void* data, Element type, int64_t at) {
    if (sizeof(Key) > sizeof(float) || !IsFloat(type)) return static_cast<Key>(LoadAs<int64_t>(data, type, at)) ^ kSign;
    const auto x = LoadAs<float>(data, type, at);
    const Key magnitude = BitCast<uint32_t>(fabsf(x));
    return x != x ? kLast : x < 0 ? kSign - magnitude : kSign + magnitude;
  }

  FRIT_DEVICE bool IsBefore(SortEntry other) const {
    return key == other.key ? position < other.position : key < other.key;
  }

  Key key, position;
};

// Where a line's element is, if lines have this extent.
FRIT_DEVICE int64_t OffsetIn(const Lines& lines, int64_t extent, int64_t line, int64_t position) {
  return (line / lines.inner * extent + position) * lines.inner + line % lines.inner;
}

// Writes an entry that has found its rank in a run of `to`.
template <class Key>
FRIT_DEVICE void PlaceEntry(const SortArgs& args, int64_t line, int64_t run, int64_t rank, SortEntry<Key> entry) {
  const SortedRuns& to = args.to;
  if (rank >= to.kept) return;
  if (to.entries != nullptr) {
    static_cast<SortEntry<Key>*>(to.entries)[line * to.per_line + run * to.kept + rank] = entry;
    return;
  }
  const int64_t at = OffsetIn(args.lines, to.kept, line, rank);
  const auto position = static_cast<int64_t>(entry.position);
  if (args.positions != nullptr) args.positions[at] = position;
  if (args.values == nullptr) return;
  Move({.source = args.input, .target = args.values, .width = args.width},
       OffsetIn(args.lines, args.lines.extent, line, position), at);
}

// A bitonic network in shared memory, with a thread for each pair. A tile holds many lines if they are short.
template <class Key>
struct SortTiles : BlockPerItem<kSortTile / 2, SortEntry<Key>[kSortTile]> {
  using Args = SortArgs;
  using Entry = SortEntry<Key>;
  using Block = BlockPerItem<kSortTile / 2, Entry[kSortTile]>;

  // A barrier, and then one comparator of the network for each thread that has one.
  static FRIT_DEVICE void Compare(bool has_pair, int low, int high) {
    SyncBlock();
    if (!has_pair) return;
    const Entry a = Block::spare()[low], b = Block::spare()[high];
    if (!b.IsBefore(a)) return;
    Block::spare()[low] = b;
    Block::spare()[high] = a;
  }

  // Doubles the length of the runs until it is `span`. Comparing one run with the next one backwards parts their
  // entries into the smaller and the larger half, and comparisons at falling distances then sort each half. Once runs
  // hold `kept` entries the larger half is dropped, so each round has half the work of the one before.
  static FRIT_DEVICE void SortRuns(int span, int kept) {
    const int thread = ThreadIndex();
    for (int half = 1, live = 1; half < span; half *= 2) {
      int start = thread / live * 2 * half;
      Compare(start < kSortTile, start + thread % live, start + half + live - 1 - thread % live);
      const int first_distance = live / 2;
      if (live < kept) live *= 2;
      if (first_distance == 0) continue;
      start = thread / (live / 2) * 2 * half;
      const int pair = thread % (live / 2);
      for (int distance = first_distance; distance > 0; distance /= 2) {
        const int low = start + 2 * pair - (pair & (distance - 1));
        Compare(start < kSortTile, low, low + distance);
      }
    }
    SyncBlock();
  }

  // Calls `visit(entry, line, run, rank)` for this thread's two entries of the tile.
  template <class Visit>
  static FRIT_DEVICE void ForOwnEntries(const Args& args, int64_t tile, Visit visit) {
    const auto span = static_cast<int>(args.to.span);
    // A line of several runs has a tile for each.
    const int64_t runs = (args.lines.extent + kSortTile - 1) / kSortTile;
    const int64_t first_line = tile / runs * (kSortTile / span), run = tile % runs;
    for (int slot = ThreadIndex(); slot < kSortTile; slot += Block::kThreads) {
      visit(Block::spare()[slot], first_line + slot / span, run, slot % span);
    }
  }

  static FRIT_DEVICE void Run(const Args& args) {
    const Lines& lines = args.lines;
    for (int64_t tile = Block::FirstItem(); tile < args.items; tile += Block::ItemStep()) {
      ForOwnEntries(args, tile, [&](Entry& entry, int64_t line, int64_t run, int rank) {
        const int64_t position = run * args.to.span + rank;
        if (line < lines.count && position < lines.extent) {
          const Key key = Entry::KeyOf(args.input, args.type, OffsetIn(lines, lines.extent, line, position));
          entry = {args.descending ? ~key : key, static_cast<Key>(position)};
        } else {
          entry = {Entry::kLast, Entry::kLast};
        }
      });
      SortRuns(static_cast<int>(args.to.span), static_cast<int>(args.to.kept));
      ForOwnEntries(args, tile, [&](Entry entry, int64_t line, int64_t run, int rank) {
        if (entry.position != Entry::kLast) PlaceEntry(args, line, run, rank, entry);
      });
    }
  }
};

// An entry's rank in the merged run is the number of entries before it in each of the runs. A thread finds those by
// binary searches that go in step, so that their loads overlap.
template <class Key>
struct MergeRuns : ThreadPerItem {
  using Args = SortArgs;
  using Entry = SortEntry<Key>;

  // `runs` has `count` entries, in runs of `kept`.
  static FRIT_DEVICE uint32_t RankOf(Entry entry, const Entry* runs, uint32_t count, uint32_t kept) {
    uint32_t before[kMergedRuns] = {};
    uint32_t step = 1;
    while (step <= kept / 2) step *= 2;
    for (; step > 0; step /= 2) {
      Entry probes[kMergedRuns];
      FRIT_UNROLL
      for (int r = 0; r < kMergedRuns; ++r) probes[r] = runs[Smaller(r * kept + before[r] + step, count) - 1];
      FRIT_UNROLL
      for (int r = 0; r < kMergedRuns; ++r) {
        const uint32_t next = before[r] + step;
        before[r] = probes[r].IsBefore(entry) && next <= kept && r * kept + next <= count ? next : before[r];
      }
    }
    uint32_t rank = 0;
    FRIT_UNROLL
    for (const uint32_t part : before) rank += part;
    return rank;
  }

  static FRIT_DEVICE void Run(const Args& args) {
    const SortedRuns& from = args.from;
    const int64_t merged = kMergedRuns * from.kept;
    for (int64_t item = FirstItem(); item < args.items; item += ItemStep()) {
      const int64_t line = item / from.per_line;
      const int64_t run = item % from.per_line / merged;
      const auto* entries = static_cast<const Entry*>(from.entries);
      const Entry entry = entries[item];
      const auto count = static_cast<uint32_t>(Smaller(from.per_line - run * merged, merged));
      const Entry* runs = entries + line * from.per_line + run * merged;
      PlaceEntry(args, line, run, RankOf(entry, runs, count, static_cast<uint32_t>(from.kept)), entry);
    }
  }
};

}  // namespace frit::cuda
