#pragma once

#include "providers/cuda/kernels/catalog.h"

// The arguments and names of the kernels in sort.h and fold_updates.h.
namespace frit::cuda {

// The elements that one block sorts.
inline constexpr int kSortTile = 1024;
// The runs that one pass merges.
inline constexpr int kMergedRuns = 16;
// So that the places in the runs of one merge fit 32 bits.
inline constexpr int64_t kMaxSortExtent = 1 << 30;

// Along the middle axis of [count / inner, extent, inner].
struct Lines {
  int64_t count = 0, extent = 0, inner = 1;
};

// Each line as a list of sorted runs. A run has the first `kept` of `span` neighbouring elements; the last may have
// fewer of both.
struct SortedRuns {
  void* entries = nullptr;  // [lines, per_line] pairs of a key and a position.
  int64_t span = 0, kept = 0, per_line = 0;
};

// One pass of a sort. The last leaves one run to a line, and writes values and positions in place of its entries.
struct SortArgs {
  const void* input = nullptr;
  void* values = nullptr;  // Like `positions`, [lines / inner, to.kept, inner] or null.
  int64_t* positions = nullptr;
  Element type = Element::kFloat32;
  bool descending = false;
  int width = 0;  // Of an element, in bytes.
  int64_t items = 0;
  Lines lines;
  SortedRuns from, to;
};

// Scatter with a reduction. An item is one element of the updates, whose rows are in `lines`.
struct FoldUpdatesArgs {
  const void* updates = nullptr;
  const void* rows = nullptr;          // The rows of the target that each line names, sorted.
  const int64_t* positions = nullptr;  // Where in the line each of those was.
  void* target = nullptr;
  Element type = Element::kFloat32, row_type = Element::kInt32;
  Operation operation = Operation::kAdd;  // Or kMul, kMin or kMax.
  int64_t items = 0, row_length = 0;
  Lines lines;
};

// Writes to `index.target` which row of the data each index names.
struct NameRowsArgs {
  IndexArgs index;
  Element row_type = Element::kInt32;
};

// A key takes 8 bytes for int64 and 4 for other types, and so does its position.
constexpr int SortEntryBytes(Element type) { return type == Element::kInt64 ? 16 : 8; }

// An item is a tile, which is kSortTile / to.span runs. The span is a power of two.
KernelFor<SortArgs> SortTilesKernel(Element type);
// An item is an entry of `from`.
KernelFor<SortArgs> MergeRunsKernel(Element type);
KernelFor<NameRowsArgs> NameRowsKernel();
KernelFor<FoldUpdatesArgs> FoldUpdatesKernel();

}  // namespace frit::cuda
