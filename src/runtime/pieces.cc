#include "src/runtime/pieces.h"

#include <algorithm>

namespace frit {
namespace {

int64_t CountBefore(Span<const int64_t> shape, int axis) { return ElementCount(shape.first(axis)); }

// Writes the pieces side by side into each of the result's `rows` rows.
StatusOr<Tensor> Interleave(Span<const Datum> pieces, Shape shape, int axis, ThreadPool& pool) {
  FRIT_ASSIGN(Tensor whole, Tensor::Allocate(pieces[0].tensor().dtype(), std::move(shape)));
  if (whole.count() == 0) return whole;
  const int64_t rows = CountBefore(whole.shape(), axis);
  const size_t size = ElementSize(whole.dtype());
  std::vector<int64_t> starts = {0};
  for (const Datum& piece : pieces) starts.push_back(starts.back() + piece.tensor().count() / rows);
  const int64_t count = rows * std::ssize(pieces);
  pool.ForRanges(count, static_cast<int64_t>(whole.bytes()) / count + 8, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i / std::ssize(pieces);
      const int64_t piece = i % std::ssize(pieces);
      const int64_t length = starts[piece + 1] - starts[piece];
      CopyElements(whole.dtype(), pieces[piece].tensor().data<std::byte>() + row * length * size,
                   whole.mutable_data<std::byte>() + (row * starts.back() + starts[piece]) * size, length);
    }
  });
  return whole;
}

Status Mismatch(size_t index, const Tensor& piece, DataType first_type, const Shape& first_shape) {
  return Invalid("cannot join tensor ", index, ", which is ", piece.dtype(), ToString(piece.shape()),
                 ", to tensor 0, which is ", first_type, ToString(first_shape));
}

Status Mismatch(Span<const Datum> pieces, size_t index) {
  return Mismatch(index, pieces[index].tensor(), pieces[0].tensor().dtype(), pieces[0].tensor().shape());
}

}  // namespace

StatusOr<Tensor> Piece(const Tensor& whole, int axis, int64_t begin, int64_t extent) {
  const Span<const int64_t> shape = whole.shape();
  const int64_t rows = CountBefore(shape, axis);
  const int64_t inner = ElementCount(shape.subspan(axis + 1));
  const size_t step = inner * ElementSize(whole.dtype());
  Shape narrowed = whole.shape();
  narrowed[axis] = extent;
  if (rows == 1) return whole.Part(begin * step, std::move(narrowed));
  FRIT_ASSIGN(Tensor piece, Tensor::Allocate(whole.dtype(), narrowed));
  for (int64_t row = 0; row < rows && extent * inner > 0; ++row) {
    CopyElements(whole.dtype(), whole.data<std::byte>() + (row * shape[axis] + begin) * step,
                 piece.mutable_data<std::byte>() + row * extent * step, extent * inner);
  }
  return piece;
}

StatusOr<Tensor> PieceAt(const Tensor& whole, int axis, int64_t position) {
  Shape shape = whole.shape();
  shape.erase(shape.begin() + axis);
  if (CountBefore(shape, axis) == 1)
    return whole.Part(position * ElementCount(shape) * ElementSize(whole.dtype()), shape);
  FRIT_ASSIGN(const Tensor piece, Piece(whole, axis, position, 1));
  return piece.Reshaped(std::move(shape));
}

StatusOr<Tensor> Concatenate(Span<const Datum> pieces, int64_t axis, ThreadPool& pool) {
  Shape shape = pieces[0].tensor().shape();
  FRIT_ASSIGN(const int position, NormalizeAxis(axis, shape.size()));
  int64_t total = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Tensor& piece = pieces[i].tensor();
    // As in Concat, a piece of length zero may have any other extents.
    if (piece.rank() == shape.size() && piece.shape()[position] == 0) continue;
    if (piece.rank() == shape.size() && total == 0) shape = piece.shape();
    if (piece.rank() == shape.size()) shape[position] = piece.shape()[position];
    if (piece.shape() != shape || piece.dtype() != pieces[0].tensor().dtype()) return Mismatch(pieces, i);
    FRIT_REQUIRE(!__builtin_add_overflow(total, shape[position], &total), "the joined extent overflows");
  }
  shape[position] = total;
  return Interleave(pieces, std::move(shape), position, pool);
}

StatusOr<Tensor> Stack(Span<const Datum> pieces, int64_t axis, ThreadPool& pool) {
  Shape shape = pieces[0].tensor().shape();
  FRIT_ASSIGN(const int position, NormalizeAxis(axis, shape.size() + 1));
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Tensor& piece = pieces[i].tensor();
    FRIT_REQUIRE(piece.defined(), "value ", i, " is ", Name(pieces[i].kind()), ", expected a tensor");
    if (piece.shape() != shape || piece.dtype() != pieces[0].tensor().dtype()) return Mismatch(pieces, i);
  }
  shape.insert(shape.begin() + position, std::ssize(pieces));
  return Interleave(pieces, std::move(shape), position, pool);
}

Status Stacker::Grow(const Tensor& piece) {
  if (empty()) {
    piece_shape_ = piece.shape();
    FRIT_ASSIGN(axis_, NormalizeAxis(axis_, piece.rank() + 1));
  }
  constexpr size_t kFirstBytes = 4096;
  const auto first = static_cast<int64_t>(kFirstBytes / (piece.bytes() + 1) + 1);
  capacity_ = is_exact_ ? most_ : std::min(most_, std::max(first, 2 * capacity_));
  Shape shape = piece_shape_;
  shape.insert(shape.begin() + axis_, capacity_);
  FRIT_ASSIGN(Tensor larger, Tensor::Allocate(piece.dtype(), std::move(shape)));
  CopyElements(piece.dtype(), whole_.data(), larger.mutable_data(), count_ * piece.count());
  whole_ = std::move(larger);
  return OkStatus();
}

Status Stacker::Add(const Datum& datum) {
  const Tensor& piece = datum.tensor();
  FRIT_REQUIRE(piece.defined(), "value ", count_, " is ", Name(datum.kind()), ", expected a tensor");
  if (!empty() && (piece.shape() != piece_shape_ || piece.dtype() != whole_.dtype()))
    return Mismatch(count_, piece, whole_.dtype(), piece_shape_);
  if (count_ == capacity_) FRIT_TRY(Grow(piece));
  const int64_t length = ElementCount(Span<const int64_t>(piece_shape_).subspan(axis_));
  const int64_t rows = length == 0 ? 0 : CountBefore(piece_shape_, static_cast<int>(axis_));
  const int64_t position = reversed_ ? capacity_ - 1 - count_ : count_;
  const size_t bytes = length * ElementSize(piece.dtype());
  for (int64_t row = 0; row < rows; ++row) {
    CopyElements(piece.dtype(), piece.data<std::byte>() + row * bytes,
                 whole_.mutable_data<std::byte>() + (row * capacity_ + position) * bytes, length);
  }
  ++count_;
  return OkStatus();
}

Tensor Stacker::Take() && {
  Shape shape = whole_.shape();
  shape[axis_] = count_;
  return std::exchange(whole_, {}).Reshaped(std::move(shape));
}

StatusOr<int64_t> OnlyElement(const Datum& datum, std::string_view what) {
  FRIT_REQUIRE(datum.kind() == Kind::kTensor, what, " is ", Name(datum.kind()), ", expected a tensor");
  FRIT_REQUIRE(datum.tensor().count() == 1, what, " has shape ", ToString(datum.tensor().shape()),
               ", but must hold one element");
  return datum.tensor().ToInts()[0];
}

}  // namespace frit
