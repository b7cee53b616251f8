#include "src/passes/attention/diagonals.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "src/graph/constants.h"
#include "src/passes/layout.h"
#include "src/passes/positions.h"

namespace frit::passes {
namespace {

constexpr int kMaxSteps = 400;
constexpr size_t kMaxCuts = 4;

constexpr int64_t kUnit = -1, kQueries = 2, kKeys = 3;

// How a value lines up with the mask.
struct Frame {
  bool Has(int64_t mask_axis) const { return std::ranges::count(axes, mask_axis) > 0; }
  // The mask's diagonal that is this value's diagonal `own`.
  Dim Diagonal(const Dim& own) const { return own - first[kKeys].value_or(0) + first[kQueries].value_or(0); }

  Shape axes;                               // For each axis of the value, the mask's axis, or kUnit.
  std::array<std::optional<Dim>, 4> first;  // By axis of the mask, where it starts if it is only a part of the value.
};

// constant + query * i + key * j
struct Position {
  Position operator*(int64_t factor) const { return {constant * factor, query * factor, key * factor}; }
  Position operator+(const Position& other) const {
    return {constant + other.constant, query + other.query, key + other.key};
  }

  Dim constant, query, key;
};

std::optional<Frame> BroadcastFrame(const Value* operand, Frame frame) {
  if (!operand->has_shape() || operand->rank() > frame.axes.size()) return std::nullopt;
  frame.axes.erase(frame.axes.begin(), frame.axes.end() - operand->rank());
  for (size_t axis = 0; axis < operand->rank(); ++axis) {
    if (operand->shape()[axis] == 1) {
      frame.axes[axis] = kUnit;
    } else if (frame.axes[axis] == kUnit) {
      return std::nullopt;
    }
  }
  return frame;
}

std::optional<Frame> ReshapedFrame(const Node& reshape, const Frame& frame) {
  const std::optional<Shape> axes =
      AcrossUnitAxes(frame.axes, reshape.output()->shape(), reshape.input(0)->shape(), kUnit);
  return axes ? std::optional(Frame{*axes, frame.first}) : std::nullopt;
}

std::optional<Frame> SlicedFrame(const Node& slice, Frame frame) {
  const std::optional<std::vector<SlicedAxis>> sliced = SlicedAxes(slice);
  if (!sliced) return std::nullopt;
  for (const auto& [axis, first, step] : *sliced) {
    const int64_t mask_axis = frame.axes[axis];
    if (step != 1 || mask_axis < kQueries) return std::nullopt;
    frame.first[mask_axis] = frame.first[mask_axis].value_or(0) + first;
  }
  return BroadcastFrame(slice.input(0), frame);
}

// The frame of the first input of a node that only moves it.
std::optional<Frame> SourceFrame(const Node& node, const Frame& frame) {
  if (node.input(0) == nullptr || !node.input(0)->has_shape()) return std::nullopt;
  if (node.is("Expand")) return BroadcastFrame(node.input(0), frame);
  if (node.is("Reshape")) return ReshapedFrame(node, frame);
  if (node.is("Slice")) return SlicedFrame(node, frame);
  if (!node.is("Transpose")) return std::nullopt;
  Frame source = frame;
  const Shape permutation = *PermutationOf(node);
  for (size_t axis = 0; axis < permutation.size(); ++axis) source.axes[permutation[axis]] = frame.axes[axis];
  return source;
}

class Reader {
 public:
  Reader(Rewrite& at, const Dim& queries, const Dim& keys) : at_(at), b_(at.builder()), extents_{1, 1, queries, keys} {}

  std::optional<Diagonals> Read(Value* value, const std::optional<Frame>& frame) {
    if (!frame || --steps_ < 0) return std::nullopt;
    if (UniformOf(value)) return Whole(Element(*value->constant(), 0));
    const Node* node = value->producer();
    if (node != nullptr && node->is("ConstantOfShape")) {
      return Whole(node->attributes.Has("value") ? Element(node->attributes.GetTensor("value"), 0)
                                                 : b_.Scalar(0, value));
    }
    if (!frame->Has(kQueries)) return PerKey(value, *frame);
    if (node == nullptr) return value->constant() != nullptr ? ReadTable(*value->constant(), *frame) : std::nullopt;
    if (const std::optional<Frame> source = SourceFrame(*node, *frame)) return Read(node->input(0), source);
    if (node->is("Trilu")) return ReadTriangle(*node, *frame);
    if (node->is("Concat")) return ReadAfterPast(*node, *frame);
    if (!node->def().is(Trait::kElementwise)) return std::nullopt;
    if (std::optional<Diagonals> compared = ReadComparison(*node, *frame)) return compared;

    std::vector<Diagonals> operands;
    for (Value* input : node->inputs()) {
      std::optional<Diagonals> operand = input == nullptr ? Whole(nullptr) : Read(input, BroadcastFrame(input, *frame));
      if (!operand) return std::nullopt;
      operands.push_back(*std::move(operand));
    }
    return Apply(node->op(), operands, node->attributes);
  }

 private:
  static Diagonals Whole(Value* piece) { return {{}, {piece}}; }

  Value* Truth(bool truth) { return b_.Constant(Tensor::Scalar(truth, kBool)); }

  Value* Element(const Tensor& tensor, int64_t index) {
    const char* bytes = tensor.data<char>() + index * ElementSize(tensor.dtype());
    return b_.Constant(Tensor::Borrow(tensor.dtype(), {}, bytes).Clone().value());
  }

  std::optional<Diagonals> PerKey(Value* value, const Frame& frame) {
    Dims shape(4, 1);
    int64_t previous = kUnit;
    for (size_t axis = 0; axis < frame.axes.size(); ++axis) {
      const int64_t mask_axis = frame.axes[axis];
      if (mask_axis == kUnit) continue;
      if (std::exchange(previous, mask_axis) > mask_axis) return std::nullopt;
      if (const std::optional<Dim>& first = frame.first[mask_axis]) {
        const Dim end = *first + extents_[mask_axis];
        if (first->lower_bound() < 0 || !at_.CanEvaluate({end})) return std::nullopt;
        value = b_.Op("Slice",
                      {value, b_.DimsVector({*first}), b_.DimsVector({end}), b_.Ints({static_cast<int64_t>(axis)})});
      }
      if (!value->has_shape()) return std::nullopt;
      shape[mask_axis] = value->shape()[axis];
    }
    return Whole(at_.Reshape(value, shape));
  }

  // Older models slice a stored triangle, and folding makes one where the lengths are fixed.
  std::optional<Diagonals> ReadTable(const Tensor& table, const Frame& frame) {
    Shape along;
    std::ranges::remove_copy(frame.axes, std::back_inserter(along), kUnit);
    if (along != Shape{kQueries, kKeys} || table.count() == 0 || table.dtype() == kString) return std::nullopt;
    const int64_t rows = table.shape()[std::ranges::find(frame.axes, kQueries) - frame.axes.begin()];
    const int64_t columns = table.count() / rows;
    const size_t width = ElementSize(table.dtype());
    const auto same = [&](int64_t a, int64_t b, int64_t count) {
      return std::memcmp(table.data<char>() + a * width, table.data<char>() + b * width, count * width) == 0;
    };
    for (int64_t row = 1; row < rows; ++row) {
      if (!same(row * columns + 1, (row - 1) * columns, columns - 1)) return std::nullopt;
    }
    const auto start_of = [&](int64_t diagonal) { return diagonal < 0 ? -diagonal * columns : diagonal; };
    Diagonals result = Whole(Element(table, start_of(1 - rows)));
    for (int64_t diagonal = 2 - rows; diagonal < columns; ++diagonal) {
      if (same(start_of(diagonal), start_of(diagonal - 1), 1)) continue;
      if (result.cuts.size() == kMaxCuts) return std::nullopt;
      result.cuts.push_back(frame.Diagonal(diagonal));
      result.pieces.push_back(Element(table, start_of(diagonal)));
    }
    return result;
  }

  // Whether the value's axis has a place for each of the mask's positions, and is not one that broadcasts.
  bool Spans(const Value* value, size_t axis, const Frame& frame) const {
    const int64_t mask_axis = frame.axes[axis];
    return mask_axis >= kQueries && (frame.first[mask_axis] || value->shape()[axis] == extents_[mask_axis]);
  }

  std::optional<Diagonals> ReadTriangle(const Node& node, const Frame& frame) {
    const size_t rows = frame.axes.size() - 2;
    const std::optional<Dims> shift = node.input(1) == nullptr ? Dims{0} : node.input(1)->fact.elements;
    if (!shift || frame.axes[rows] != kQueries || !Spans(node.output(), rows, frame) ||
        !Spans(node.output(), rows + 1, frame)) {
      return std::nullopt;
    }
    const std::optional<Diagonals> full = Read(node.input(0), frame);
    if (!full) return std::nullopt;
    const bool upper = node.attributes.GetBool("upper");
    const Diagonals kept{{frame.Diagonal(shift->front() + (upper ? 0 : 1))}, {Truth(!upper), Truth(upper)}};
    return Apply("Where", {kept, *full, Whole(b_.Scalar(0, node.output()))});
  }

  // A constant block for the cached keys, then a triangle whose lowest piece is that same constant.
  std::optional<Diagonals> ReadAfterPast(const Node& concat, Frame frame) {
    const int axis = NormalizeAxis(concat.attributes.GetInt("axis"), frame.axes.size()).value();
    if (concat.inputs().size() != 2 || frame.axes[axis] != kKeys || !Spans(concat.output(), axis, frame) ||
        concat.input(0)->rank() != concat.input(1)->rank()) {
      return std::nullopt;
    }
    const std::optional<Diagonals> past = Read(concat.input(0), BroadcastFrame(concat.input(0), frame));
    frame.first[kKeys] = frame.first[kKeys].value_or(0) - concat.input(0)->shape()[axis];
    std::optional<Diagonals> rest = Read(concat.input(1), BroadcastFrame(concat.input(1), frame));
    const bool continues = past && rest && past->cuts.empty() && ScalarOf(past->pieces[0]) &&
                           SamePiece(past->pieces[0], rest->pieces[0]) &&
                           (rest->cuts.empty() || ProvablyLessOrEqual(frame.Diagonal(0), rest->cuts[0]));
    return continues ? rest : std::nullopt;
  }

  std::optional<Position> ReadPosition(const Value* operand, const Frame& result_frame) const {
    const std::optional<Frame> frame = BroadcastFrame(operand, result_frame);
    const std::optional<Positions> positions = frame ? AsPositions(operand) : std::nullopt;
    if (!positions) return std::nullopt;
    Position position{positions->start};
    for (size_t axis = 0; axis < operand->rank(); ++axis) {
      const Dim& step = positions->steps[axis];
      if (step == 0) continue;
      if (!step.is_constant() || !Spans(operand, axis, *frame)) return std::nullopt;
      const int64_t along = frame->axes[axis];
      position = position + Position{frame->first[along].value_or(0), along == kQueries, along == kKeys} * step.value();
    }
    return position;
  }

  std::optional<Diagonals> ReadComparison(const Node& node, const Frame& frame) {
    const bool is_less = node.is("Less") || node.is("LessOrEqual");
    if (!is_less && !node.is("Greater") && !node.is("GreaterOrEqual")) return std::nullopt;
    const Position margin{node.is("Less") || node.is("Greater") ? -1 : 0};
    // Either side may be a distance, which is the larger of a difference and its negation.
    std::vector<Position> sides[2];
    for (const int side : {0, 1}) {
      const Value* operand = node.input(is_less ? side : 1 - side);
      const Node* distance = operand->ProducedBy("Abs");
      const std::optional<Position> position = ReadPosition(distance != nullptr ? distance->input(0) : operand, frame);
      if (!position) return std::nullopt;
      sides[side] = {*position};
      if (distance != nullptr) sides[side].push_back(*position * -1);
    }
    std::optional<Diagonals> above_all = Whole(Truth(true));
    for (const Position& lower : sides[0]) {
      std::optional<Diagonals> above = Whole(Truth(false));
      for (const Position& upper : sides[1]) above = Join("Or", above, NotNegative(upper + lower * -1 + margin));
      above_all = Join("And", above_all, above);
    }
    return above_all;
  }

  std::optional<Diagonals> NotNegative(const Position& x) {
    if (x.key == 1 && x.query == -1) return Diagonals{{-x.constant}, {Truth(false), Truth(true)}};
    if (x.key == -1 && x.query == 1) return Diagonals{{x.constant + 1}, {Truth(true), Truth(false)}};
    const Dim least = x.constant + Min(x.query, 0) * (extents_[kQueries] - 1) + Min(x.key, 0) * (extents_[kKeys] - 1);
    return least.lower_bound() >= 0 ? std::optional(Whole(Truth(true))) : std::nullopt;
  }

  std::optional<Diagonals> Join(std::string_view op, const std::optional<Diagonals>& a,
                                const std::optional<Diagonals>& b) {
    return a && b ? Apply(op, {*a, *b}) : std::nullopt;
  }

  // An elementwise operator, piece by piece. Empty if the order of the cuts depends on the run.
  std::optional<Diagonals> Apply(std::string_view op, const std::vector<Diagonals>& operands,
                                 const Attributes& attributes = {}) {
    Diagonals result;
    std::vector<size_t> current(operands.size());
    for (;;) {
      Values pieces;
      std::optional<Dim> cut;
      for (size_t i = 0; i < operands.size(); ++i) {
        pieces.push_back(operands[i].pieces[current[i]]);
        if (current[i] == operands[i].cuts.size()) continue;
        const Dim& next = operands[i].cuts[current[i]];
        if (cut && ProvablyLessOrEqual(*cut, next)) continue;
        if (cut && !ProvablyLessOrEqual(next, *cut)) return std::nullopt;
        cut = next;
      }
      Value* piece = Combine(op, pieces, attributes);
      if (!result.pieces.empty() && SamePiece(result.pieces.back(), piece)) {
        result.cuts.pop_back();
      } else {
        result.pieces.push_back(piece);
      }
      if (!cut) return result;
      if (result.cuts.size() == kMaxCuts) return std::nullopt;
      result.cuts.push_back(*cut);
      for (size_t i = 0; i < operands.size(); ++i) {
        current[i] += current[i] < operands[i].cuts.size() && operands[i].cuts[current[i]] == *cut;
      }
    }
  }

  Value* Combine(std::string_view op, const Values& pieces, const Attributes& attributes) {
    if (op == "Where") {
      if (const std::optional<double> condition = ScalarOf(pieces[0])) return pieces[*condition != 0 ? 1 : 2];
      if (SamePiece(pieces[1], pieces[2])) return pieces[1];
    } else if (op == "And" || op == "Or") {
      for (const int side : {0, 1}) {
        if (const std::optional<double> truth = ScalarOf(pieces[side]))
          return pieces[(*truth != 0) == (op == "Or") ? side : 1 - side];
      }
    }
    Value* result = b_.Op(op, pieces, attributes);
    const auto is_known = [](const Value* piece) { return piece == nullptr || piece->constant() != nullptr; };
    if (result->producer() == nullptr || !std::ranges::all_of(pieces, is_known)) return result;
    const StatusOr<std::vector<Datum>> folded = at_.context().evaluate(*result->producer());
    return folded.ok() ? b_.Constant(folded->front().tensor()) : result;
  }

  Rewrite& at_;
  Builder& b_;
  std::array<Dim, 4> extents_;
  int steps_ = kMaxSteps;
};

}  // namespace

std::optional<Diagonals> ReadDiagonals(Rewrite& at, Value* mask, const Dim& queries, const Dim& keys) {
  return Reader(at, queries, keys).Read(mask, BroadcastFrame(mask, {.axes = {0, 1, kQueries, kKeys}}));
}

bool SamePiece(const Value* a, const Value* b) { return a == b || (ScalarOf(a) && ScalarOf(a) == ScalarOf(b)); }

}  // namespace frit::passes
