#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <numeric>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/ranking.h"
#include "providers/cpu/kernels/table_limit.h"
#include "providers/cpu/kernels/top_k.h"

namespace frit::cpu {
namespace {

StatusOr<Tensor> IsNonZero(const Tensor& x) {
  if (x.dtype() != kString) return x.To(kBool);
  FRIT_ASSIGN(Tensor flags, Tensor::Allocate(kBool, x.shape()));
  for (int64_t i = 0; i < x.count(); ++i) flags.mutable_data<bool>()[i] = !x.data<std::string>()[i].empty();
  return flags;
}

constexpr int64_t kMaskBits = 64;
constexpr int64_t kMasksPerChunk = 256;

// A bit for each of up to kMaskBits flags.
uint64_t MaskOf(const uint8_t* flags, int64_t count) {
  uint64_t mask = 0;
  if (count < kMaskBits || std::endian::native != std::endian::little) {
    for (int64_t i = 0; i < std::min(count, kMaskBits); ++i) mask |= static_cast<uint64_t>(flags[i] != 0) << i;
    return mask;
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < kMaskBits; i += 8) {
    constexpr uint64_t kLowBits = 0x7F7F7F7F7F7F7F7F;
    uint64_t bytes;
    std::memcpy(&bytes, flags + i, sizeof(bytes));
    // The sum sets the top bit of each byte that is not zero, and the product moves those bits together.
    const uint64_t tops = (((bytes & kLowBits) + kLowBits) | bytes) & ~kLowBits;
    mask |= (tops * 0x0002040810204081 >> 56) << i;
  }
  return mask;
}

// Takes rising row-major positions from the last row of `coordinates`, and leaves a coordinate in every row.
void SpreadOverAxes(const Shape& shape, int64_t* coordinates, int64_t stride, int64_t count) {
  const int64_t last_axis = std::ssize(shape) - 1;
  const int64_t width = shape.back();
  int64_t* columns = coordinates + last_axis * stride;
  for (int64_t first = 0, next = 0; first < count; first = next) {
    const int64_t row = columns[first] / width;
    for (; next < count && columns[next] < (row + 1) * width; ++next) columns[next] -= row * width;
    for (int64_t axis = last_axis - 1, rest = row; axis >= 0; rest /= shape[axis--]) {
      std::fill_n(coordinates + axis * stride + first, next - first, rest % shape[axis]);
    }
  }
}

// Counts each chunk's flags, which tells where its coordinates go.
StatusOr<std::vector<Datum>> ComputeNonZero(const Node& /*node*/, Span<const Datum> inputs, ThreadPool& pool) {
  FRIT_ASSIGN(const Tensor x, IsNonZero(inputs[0].tensor()));
  const Span<const uint8_t> flags = x.values<uint8_t>();
  std::vector<uint64_t> masks(CeilDiv(std::ssize(flags), kMaskBits));
  const int64_t chunks = CeilDiv(std::ssize(masks), kMasksPerChunk);
  const auto first_mask = [&](int64_t chunk) { return std::min<int64_t>(chunk * kMasksPerChunk, std::ssize(masks)); };
  std::vector<int64_t> starts(chunks + 1);
  pool.ForEach(chunks, [&](int64_t chunk, int /*worker*/) {
    int64_t count = 0;
    for (int64_t i = first_mask(chunk); i < first_mask(chunk + 1); ++i) {
      masks[i] = MaskOf(flags.data() + i * kMaskBits, std::ssize(flags) - i * kMaskBits);
      count += std::popcount(masks[i]);
    }
    starts[chunk + 1] = count;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  const int64_t found = starts.back();
  const auto rank = static_cast<int64_t>(x.rank());
  FRIT_ASSIGN(Tensor result, Tensor::Allocate(kInt64, {rank, found}));
  if (result.count() == 0) return std::vector<Datum>{result};

  pool.ForEach(chunks, [&](int64_t chunk, int /*worker*/) {
    int64_t* coordinates = result.mutable_data<int64_t>() + starts[chunk];
    int64_t* position = coordinates + (rank - 1) * found;
    for (int64_t i = first_mask(chunk), end = first_mask(chunk + 1); i < end; ++i) {
      for (uint64_t mask = masks[i]; mask != 0; mask &= mask - 1) *position++ = i * kMaskBits + std::countr_zero(mask);
    }
    if (rank > 1) SpreadOverAxes(x.shape(), coordinates, found, starts[chunk + 1] - starts[chunk]);
  });
  return std::vector<Datum>{result};
}

// The positions [0, count) in the order of `less`, the earlier of two equal ones first.
std::vector<int64_t> SortedPositions(int64_t count, absl::FunctionRef<bool(int64_t, int64_t)> less) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), less);
  return order;
}

StatusOr<std::vector<int64_t>> SortKeys(const Tensor& x) {
  std::vector<int64_t> keys(x.count());
  if (x.dtype() == kString) {
    const auto* texts = x.data<std::string>();
    const std::vector<int64_t> order =
        SortedPositions(x.count(), [&](int64_t a, int64_t b) { return texts[a] < texts[b]; });
    for (size_t i = 1; i < order.size(); ++i)
      keys[order[i]] = keys[order[i - 1]] + (texts[order[i]] != texts[order[i - 1]]);
  } else if (kFloatTypes.contains(x.dtype())) {
    FRIT_ASSIGN(const Tensor wide, x.To(kFloat64));
    std::transform(wide.data<double>(), wide.data<double>() + keys.size(), keys.begin(), SortKey<double>);
  } else {
    FRIT_ASSIGN(const Tensor wide, x.To(x.dtype() == kUint64 ? kUint64 : kInt64));
    std::transform(wide.data<int64_t>(), wide.data<int64_t>() + keys.size(), keys.begin(),
                   [&](int64_t value) { return x.dtype() == kUint64 ? SortKey<uint64_t>(value) : value; });
  }
  return keys;
}

// The positions of the slices along an axis, in order. Those of equal slices have equal keys, and rise.
std::vector<Candidate> SortedSlices(const std::vector<int64_t>& keys, int64_t extent, int64_t inner) {
  std::vector<Candidate> sorted(extent);
  if (std::ssize(keys) == extent) {
    for (int64_t i = 0; i < extent; ++i) sorted[i] = {keys[i], i};
    SortCandidates(absl::MakeSpan(sorted), std::make_unique_for_overwrite<Candidate[]>(extent).get());
    return sorted;
  }
  const auto less = [&](int64_t a, int64_t b) {
    for (const int64_t* slab = keys.data(); slab != keys.data() + keys.size(); slab += extent * inner) {
      const auto [in_a, in_b] = std::mismatch(slab + a * inner, slab + (a + 1) * inner, slab + b * inner);
      if (in_a != slab + (a + 1) * inner) return *in_a < *in_b;
    }
    return false;
  };
  const std::vector<int64_t> order = SortedPositions(extent, less);
  for (int64_t i = 0; i < extent; ++i) {
    sorted[i] = {i > 0 ? sorted[i - 1].key + less(order[i - 1], order[i]) : 0, order[i]};
  }
  return sorted;
}

StatusOr<std::vector<Datum>> ComputeUnique(const Node& node, Span<const Datum> inputs, ThreadPool& /*pool*/) {
  const bool has_axis = node.attributes.Has("axis");
  const Tensor x = has_axis ? inputs[0].tensor() : inputs[0].tensor().Reshaped({inputs[0].tensor().count()});
  FRIT_ASSIGN(const int axis, NormalizeAxis(has_axis ? node.attributes.GetInt("axis") : 0, x.rank()));
  const int64_t outer = ElementCount(Span<const int64_t>(x.shape()).first(axis));
  const int64_t extent = x.shape()[axis];
  const int64_t inner = Strides(x.shape())[axis];

  // The axis may be vast if the tensor is empty.
  FRIT_TRY(CheckTableFits(extent, sizeof(Candidate)));
  FRIT_ASSIGN(const std::vector<int64_t> keys, SortKeys(x));
  const std::vector<Candidate> sorted = SortedSlices(keys, extent, inner);
  std::vector<Span<const Candidate>> groups;
  for (int64_t first = 0, next = 0; first < extent; first = next) {
    while (next < extent && sorted[next].key == sorted[first].key) ++next;
    groups.emplace_back(&sorted[first], next - first);
  }
  if (!node.attributes.GetBool("sorted")) {
    std::ranges::sort(groups, {}, [](Span<const Candidate> group) { return group[0].index; });
  }
  const int64_t found = std::ssize(groups);
  std::vector<int64_t> firsts(found), counts(found), inverse(extent);
  for (int64_t i = 0; i < found; ++i) {
    firsts[i] = groups[i][0].index;
    counts[i] = std::ssize(groups[i]);
    for (const Candidate& member : groups[i]) inverse[member.index] = i;
  }

  Shape shape = x.shape();
  shape[axis] = found;
  FRIT_ASSIGN(Tensor y, Tensor::Allocate(x.dtype(), shape));
  const auto row_bytes = static_cast<int64_t>(inner * ElementSize(x.dtype()));
  for (int64_t i = 0; i < outer * found && inner > 0; ++i) {
    CopyElements(x.dtype(), x.data<std::byte>() + (i / found * extent + firsts[i % found]) * row_bytes,
                 y.mutable_data<std::byte>() + i * row_bytes, inner);
  }
  std::vector<Datum> results = {y, Tensor::Vector<int64_t>(firsts), Tensor::Vector<int64_t>(inverse),
                                Tensor::Vector<int64_t>(counts)};
  results.resize(node.outputs().size());
  return results;
}

}  // namespace

void AddSelection(KernelTable& table) {
  table.Add("TopK", kNumberTypes - kHalfTypes, PrepareTopK);
  table.AddSelfSized("NonZero", kNumberTypes | kBool | kString, ComputeNonZero);
  table.AddSelfSized("Unique", kNumberTypes | kBool | kString, ComputeUnique);
}

}  // namespace frit::cpu
