#include "contrib_ops/matrix_order.h"

#include "contrib_ops/families.h"
#include "src/ops/deferred.h"

namespace frit::contrib {
namespace {

// An order is a transposition of the digits of an element's row and column. Each of the two has a leading digit, which
// counts tiles, and then one for each radix listed.
struct Tiling {
  Shape row_radices, column_radices;
  Shape stored_digits;  // Outermost first. The row's digits are numbered before the column's.
};

const Tiling& TilingOf(MatrixOrder order) {
  static const Tiling tilings[] = {
      {{}, {}, {1, 0}},                       // ORDER_COL
      {{}, {}, {0, 1}},                       // ORDER_ROW
      {{}, {32}, {1, 0, 2}},                  // ORDER_COL32
      {{4, 2}, {8, 4}, {3, 0, 2, 4, 1, 5}},   // ORDER_COL4_4R2_8C
      {{4, 4, 2}, {32}, {4, 0, 2, 1, 3, 5}},  // ORDER_COL32_2R_4R4
  };
  return tilings[static_cast<size_t>(order)];
}

// Appends the extents of the digits of one axis.
Status AddDigits(Builder& b, Value* x, int64_t axis, const Shape& radices, Values& digits) {
  const int64_t tile = ElementCount(radices);
  const Dim extent = KnownExtent(x, axis);
  FRIT_REQUIRE(!extent.is_constant() || extent.value() % tile == 0, "a matrix has ", extent,
               axis == -1 ? " columns" : " rows", ", but its order needs a multiple of ", tile);
  digits.push_back(b.Op("Div", {b.Extent(x, axis), b.Int(tile)}));
  for (const int64_t radix : radices) digits.push_back(b.Ints({radix}));
  return OkStatus();
}

StatusOr<Value*> Reorder(Builder& b, Value* x, MatrixOrder order, bool is_stored) {
  if (order == MatrixOrder::kRows) return x;
  if (!x->has_shape()) return NeedsShapeOf("a matrix that is not row-major");
  Value* shape = b.Op("Shape", {x});
  if (x->rank() < 2) x = b.Reshape(x, {1, -1});
  const Tiling& tiling = TilingOf(order);
  Values digits;
  FRIT_TRY(AddDigits(b, x, -2, tiling.row_radices, digits));
  FRIT_TRY(AddDigits(b, x, -1, tiling.column_radices, digits));

  const auto batch_rank = static_cast<int64_t>(x->rank()) - 2;
  Values extents = {b.Op("Shape", {x}, {{"end", batch_rank}})};
  Shape permutation = FirstAxes(batch_rank + digits.size());
  for (int64_t place = 0; place < std::ssize(digits); ++place) {
    const int64_t digit = tiling.stored_digits[place];
    extents.push_back(digits[is_stored ? digit : place]);
    permutation[batch_rank + (is_stored ? digit : place)] = batch_rank + (is_stored ? place : digit);
  }
  return ReshapeTo(b, b.Transpose(ReshapeTo(b, x, extents), permutation), {shape});
}

}  // namespace

StatusOr<MatrixOrder> OrderAttribute(const Node& node, std::string_view name) {
  const int64_t order = node.attributes.GetInt(name);
  FRIT_REQUIRE(order >= 0 && order <= static_cast<int64_t>(MatrixOrder::kTiles32By32), name, " is ", order,
               ", but cuBLASLt's orders are 0 to 4");
  return static_cast<MatrixOrder>(order);
}

StatusOr<Value*> ToRowMajor(Builder& b, Value* x, MatrixOrder order) {
  return Reorder(b, x, order, /*is_stored=*/true);
}

StatusOr<Value*> FromRowMajor(Builder& b, Value* x, MatrixOrder order) {
  return Reorder(b, x, order, /*is_stored=*/false);
}

StatusOr<Value*> WeightToRowMajor(Builder& b, Value* weight, MatrixOrder order) {
  FRIT_REQUIRE(order != MatrixOrder::kColumns32, "ORDER_COL32 (2) is not defined for weights; use 0, 3 or 4");
  if (!weight->has_shape()) return NeedsShapeOf("the weights");
  FRIT_REQUIRE(weight->rank() >= 2, "the weights are ", weight->fact.ToString(), ", but must be a matrix");
  if (order == MatrixOrder::kRows || order == MatrixOrder::kColumns) return ToRowMajor(b, weight, order);
  Value* stored =
      ReshapeTo(b, weight, {b.Op("Shape", {weight}, {{"end", -2}}), b.Extent(weight, -1), b.Extent(weight, -2)});
  FRIT_ASSIGN(Value * transposed, ToRowMajor(b, stored, order));
  Shape swapped = FirstAxes(weight->rank());
  std::swap(swapped.end()[-2], swapped.back());
  return b.Transpose(transposed, swapped);
}

}  // namespace frit::contrib
