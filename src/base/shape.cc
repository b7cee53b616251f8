#include "src/base/shape.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "src/base/memory.h"

namespace frit {

StatusOr<size_t> CheckedByteSize(Span<const int64_t> shape, size_t element_size) {
  constexpr int64_t kMaxBytes = int64_t{1} << 48;
  // NumPy's limit too. Without one, each Gather of a chain could double the rank.
  constexpr size_t kMaxAxes = 64;
  if (shape.size() > kMaxAxes) return Unsupported("a tensor has ", shape.size(), " axes; the limit is ", kMaxAxes);
  // Zero extents are left out of the product, so that strides over an empty tensor cannot overflow either.
  auto bytes = static_cast<int64_t>(element_size);
  bool empty = false;
  for (const int64_t extent : shape) {
    FRIT_REQUIRE(extent >= 0, "shape ", ToString(shape), " has a negative extent");
    empty |= extent == 0;
    FRIT_REQUIRE(extent == 0 || (!__builtin_mul_overflow(bytes, extent, &bytes) && bytes <= kMaxBytes),
                 "a tensor of shape ", ToString(shape), " is too large to address");
  }
  if (!empty) return CheckedBlockSize(bytes);
  // Kernels size their tables by extents, which size_t must hold.
  FRIT_REQUIRE(bytes / std::max<int64_t>(element_size, 1) <= PTRDIFF_MAX, "a tensor of shape ", ToString(shape),
               " is too large to address");
  return 0;
}

Shape Strides(Span<const int64_t> shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape BroadcastStrides(Span<const int64_t> shape, size_t rank) {
  Shape strides = Strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

StatusOr<int> NormalizeAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  FRIT_REQUIRE(axis >= -count && axis < count, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

std::string ToString(Span<const int64_t> shape) { return StrCat("[", absl::StrJoin(shape, ", "), "]"); }

}  // namespace frit
