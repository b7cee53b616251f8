#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <type_traits>

#include "providers/cpu/kernels/families.h"
#include "providers/cpu/kernels/table_limit.h"
#include "providers/cpu/kernels/worker_scratch.h"

namespace frit::cpu {
namespace {

// An integer that sorts as the value does, so that one sort serves all types. NaN comes last, and the zeros are equal.
template <class T>
int64_t SortKey(T value) {
  constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
  if constexpr (std::is_floating_point_v<T>) {
    if (value != value) return kLargest;
    const auto bits = std::bit_cast<int64_t>(static_cast<double>(value));
    return bits < 0 ? -(bits & kLargest) : bits;
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return static_cast<int64_t>(value) ^ ~kLargest;
  } else {
    return value;
  }
}

// Better candidates are smaller, and of two equal values the earlier is better.
struct Candidate {
  int64_t key;
  int64_t index;
  bool operator<(const Candidate& other) const { return key != other.key ? key < other.key : index < other.index; }
};

// Moves the best k to the front, with the worst of them last.
void KeepBest(Candidate* candidates, int64_t count, int64_t k) {
  std::nth_element(candidates, candidates + k - 1, candidates + count);
}

struct TopKProblem {
  int64_t extent;  // Of the axis that is searched.
  int64_t stride;  // Along it.
  int64_t k;
  int64_t capacity;  // Of the list of candidates. More than k, or the whole extent.
  bool largest;
};

constexpr int64_t kScanBlock = 32;

// Whether some of the block's values may beat the bar. The fixed length lets the compiler use vectors.
template <class T>
bool MayBeat(const T* block, T bar, bool largest) {
  int losers = 0;
  if (largest) {
    for (int i = 0; i < kScanBlock; ++i) losers += block[i] <= bar;
  } else {
    for (int i = 0; i < kScanBlock; ++i) losers += block[i] >= bar;
  }
  return losers < kScanBlock;
}

// Collects values that beat the k-th best so far, and raises that bar whenever the list is full. Leaves the best k in
// front, and takes linear time whatever the order of the values.
template <class T>
void SelectBest(const void* values, const TopKProblem& problem, Candidate* candidates) {
  const auto [extent, stride, k, capacity, largest] = problem;
  const T* x = static_cast<const T*>(values);
  const int64_t flip = largest ? -1 : 0;
  for (int64_t i = 0; i < capacity; ++i) candidates[i] = {SortKey(x[i * stride]) ^ flip, i};
  KeepBest(candidates, capacity, k);
  int64_t count = k;
  for (int64_t first = capacity; first < extent; first += kScanBlock) {
    const int64_t last = std::min(first + kScanBlock, extent);
    if (stride == 1 && last - first == kScanBlock && !MayBeat(x + first, x[candidates[k - 1].index], largest)) continue;
    for (int64_t i = first; i < last; ++i) {
      candidates[count] = {SortKey(x[i * stride]) ^ flip, i};
      count += candidates[count].key < candidates[k - 1].key;
      if (count < capacity) continue;
      KeepBest(candidates, count, k);
      count = k;
    }
  }
  if (count > k) KeepBest(candidates, count, k);
}

StatusOr<Step> PrepareTopK(PrepareContext& context) {
  const TensorSpec& x = context.input(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), x.rank()));
  const int64_t k = context.ints(1)[0];
  const TopKProblem problem{x.shape[axis], Strides(x.shape)[axis], k, std::min(2 * k + 4, x.shape[axis]),
                            context.attributes().GetBool("largest")};
  using Select = void (*)(const void*, const TopKProblem&, Candidate*);
  FRIT_ASSIGN(const Select select,
              Dispatch<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
                  x.dtype, []<class T>() -> StatusOr<Select> { return SelectBest<T>; }));
  const WorkerScratch<Candidate> lists(context, problem.capacity);
  return [=, lines = x.count() / problem.extent,
          size = static_cast<int64_t>(ElementSize(x.dtype))](const RunContext& run) {
    const int64_t stride = problem.stride;
    run.pool().ForRanges(lines, 8 * problem.extent + 200 * k, [&](int64_t begin, int64_t end, int worker) {
      Candidate* best = lists.Get(run, worker);
      for (int64_t line = begin; line < end; ++line) {
        const std::byte* values =
            run.input<std::byte>(0) + (line / stride * problem.extent * stride + line % stride) * size;
        select(values, problem, best);
        std::sort(best, best + k);
        const int64_t first = line / stride * k * stride + line % stride;
        for (int64_t i = 0; i < k && run.output(0) != nullptr; ++i) {
          std::copy_n(values + best[i].index * stride * size, size,
                      run.output<std::byte>(0) + (first + i * stride) * size);
        }
        for (int64_t i = 0; i < k && run.output(1) != nullptr; ++i)
          run.output<int64_t>(1)[first + i * stride] = best[i].index;
      }
    });
    return OkStatus();
  };
}

StatusOr<Tensor> IsNonZero(const Tensor& x) {
  if (x.dtype() != kString) return x.To(kBool);
  FRIT_ASSIGN(Tensor flags, Tensor::Allocate(kBool, x.shape()));
  for (int64_t i = 0; i < x.count(); ++i) flags.mutable_data<bool>()[i] = !x.data<std::string>()[i].empty();
  return flags;
}

StatusOr<std::vector<Datum>> ComputeNonZero(const Node& /*node*/, Span<const Datum> inputs, ThreadPool& /*pool*/) {
  FRIT_ASSIGN(const Tensor x, IsNonZero(inputs[0].tensor()));
  const Span<const uint8_t> flags = x.values<uint8_t>();
  const int64_t found = std::ssize(flags) - std::count(flags.begin(), flags.end(), 0);
  const auto rank = static_cast<int64_t>(x.rank());
  FRIT_ASSIGN(Tensor result, Tensor::Allocate(kInt64, {rank, found}));
  if (result.count() == 0) return std::vector<Datum>{result};

  auto* coordinates = result.mutable_data<int64_t>();
  int64_t* columns = coordinates + (rank - 1) * found;
  const int64_t width = x.shape().back();
  for (int64_t row = 0, next = 0; next < found; ++row) {
    const int64_t first = next;
    for (int64_t column = 0; column < width && next < found; ++column) {
      columns[next] = column;  // Overwritten unless the flag is set, which spares a branch that cannot be predicted.
      next += flags[row * width + column] != 0;
    }
    for (int64_t axis = rank - 2, rest = row; axis >= 0 && next > first; rest /= x.shape()[axis--]) {
      std::fill_n(coordinates + axis * found + first, next - first, rest % x.shape()[axis]);
    }
  }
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

StatusOr<std::vector<Datum>> ComputeUnique(const Node& node, Span<const Datum> inputs, ThreadPool& /*pool*/) {
  const bool has_axis = node.attributes.Has("axis");
  const Tensor x = has_axis ? inputs[0].tensor() : inputs[0].tensor().Reshaped({inputs[0].tensor().count()});
  FRIT_ASSIGN(const int axis, NormalizeAxis(has_axis ? node.attributes.GetInt("axis") : 0, x.rank()));
  const int64_t outer = ElementCount(Span<const int64_t>(x.shape()).first(axis));
  const int64_t extent = x.shape()[axis];
  const int64_t inner = Strides(x.shape())[axis];

  // The axis may be vast if the tensor is empty.
  FRIT_TRY(CheckTableFits(extent, sizeof(int64_t)));
  FRIT_ASSIGN(const std::vector<int64_t> keys, SortKeys(x));
  const auto less = [&](int64_t a, int64_t b) {
    for (const int64_t* slab = keys.data(); slab != keys.data() + keys.size(); slab += extent * inner) {
      const auto [in_a, in_b] = std::mismatch(slab + a * inner, slab + (a + 1) * inner, slab + b * inner);
      if (in_a != slab + (a + 1) * inner) return *in_a < *in_b;
    }
    return false;
  };
  std::vector<int64_t> firsts;
  std::vector<int64_t> inverse(extent);  // At first, the first position with the same slice.
  for (const int64_t position : SortedPositions(extent, less)) {
    if (firsts.empty() || less(firsts.back(), position)) firsts.push_back(position);
    inverse[position] = firsts.back();
  }
  if (!node.attributes.GetBool("sorted")) std::sort(firsts.begin(), firsts.end());
  const int64_t found = std::ssize(firsts);
  std::vector<int64_t> number_of_first(extent);
  for (int64_t i = 0; i < found; ++i) number_of_first[firsts[i]] = i;
  std::vector<int64_t> counts(found);
  for (int64_t& entry : inverse) {
    entry = number_of_first[entry];
    ++counts[entry];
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
