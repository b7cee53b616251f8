#include <algorithm>

#include "src/base/memory_account.h"
#include "src/runtime/pieces.h"
#include "src/runtime/runtime_kernels.h"

// Sequences and optionals. A new sequence shares the tensors of the old one, and takes over its list if it can.
namespace frit {
namespace {

using Operands = Span<const Datum>;

// The position that operand `index` names among `count` items, or else the last one allowed.
StatusOr<int64_t> Position(Operands operands, size_t index, int64_t count, int64_t last) {
  FRIT_REQUIRE(last >= 0, "the sequence is empty");
  if (index >= operands.size() || operands[index].kind() == Kind::kNone) return last;
  FRIT_ASSIGN(const int64_t position, OnlyElement(operands[index], "the position"));
  FRIT_REQUIRE(position >= -count && position <= last, "position ", position, " is out of range for a sequence of ",
               count, " tensors");
  return position < 0 ? position + count : position;
}

StatusOr<Datum> Construct(const Node& /*node*/, Operands operands, ThreadPool& /*pool*/) {
  return Datum::Sequence({operands.begin(), operands.end()});
}

Status Insert(std::vector<Datum>& items, Operands operands) {
  FRIT_ASSIGN(const int64_t position, Position(operands, 2, std::ssize(items), std::ssize(items)));
  items.insert(items.begin() + position, operands[1]);
  return OkStatus();
}

Status Erase(std::vector<Datum>& items, Operands operands) {
  FRIT_ASSIGN(const int64_t position, Position(operands, 1, std::ssize(items), std::ssize(items) - 1));
  items.erase(items.begin() + position);
  return OkStatus();
}

template <Status (*kEdit)(std::vector<Datum>&, Operands)>
class EditKernel final : public ConsumingKernel {
 public:
  StatusOr<std::vector<Datum>> Consume(std::vector<Datum> operands, ThreadPool& /*pool*/) const override {
    std::vector<Datum> items = std::move(operands[0]).TakeItems();
    FRIT_TRY(kEdit(items, operands));
    return std::vector<Datum>{Datum::Sequence(std::move(items))};
  }
};

StatusOr<Datum> At(const Node& /*node*/, Operands operands, ThreadPool& /*pool*/) {
  const std::vector<Datum>& items = operands[0].items();
  FRIT_ASSIGN(const int64_t position, Position(operands, 1, std::ssize(items), std::ssize(items) - 1));
  return items[position];
}

StatusOr<Datum> Length(const Node& /*node*/, Operands operands, ThreadPool& /*pool*/) {
  return Datum(Tensor::Scalar(static_cast<double>(operands[0].items().size()), kInt64));
}

// `split` lists the parts' extents, or is the extent of all parts but the last.
StatusOr<Shape> PartExtents(const Tensor& split, int64_t size) {
  FRIT_REQUIRE(split.rank() <= 1, "input 'split' has shape ", ToString(split.shape()),
               ", expected a scalar or a vector");
  Shape listed = split.ToInts();
  if (split.rank() == 0) {
    FRIT_REQUIRE(listed[0] > 0, "input 'split' is ", listed[0], ", but must be positive");
    Shape extents(size / listed[0], listed[0]);
    if (size % listed[0] > 0) extents.push_back(size % listed[0]);
    return extents;
  }
  int64_t left = size;
  for (const int64_t extent : listed) left = extent < 0 || left < 0 ? -1 : left - extent;
  FRIT_REQUIRE(left == 0, "the parts ", ToString(listed), " do not make up the axis's extent, ", size);
  return listed;
}

StatusOr<Datum> Split(const Node& node, Operands operands, ThreadPool& /*pool*/) {
  const Tensor& whole = operands[0].tensor();
  FRIT_ASSIGN(const int axis, NormalizeAxis(node.attributes.GetInt("axis"), whole.rank()));
  const int64_t size = whole.shape()[axis];
  const bool has_split = node.input(1) != nullptr;
  const bool keeps_axis = has_split || node.attributes.GetBool("keepdims");
  // An empty tensor may have any number of pieces.
  if (whole.count() == 0 && size > MemoryAccount::Ceiling(Memory::kHost) / sizeof(Datum)) {
    return absl::ResourceExhaustedError(StrCat("cannot allocate the pieces of an axis of size ", size));
  }
  FRIT_ASSIGN(const Shape extents, has_split ? PartExtents(operands[1].tensor(), size) : Shape(size, 1));
  std::vector<Datum> items;
  int64_t begin = 0;
  for (const int64_t extent : extents) {
    FRIT_ASSIGN(items.emplace_back(), keeps_axis ? Piece(whole, axis, begin, extent) : PieceAt(whole, axis, begin));
    begin += extent;
  }
  return Datum::Sequence(std::move(items));
}

StatusOr<Datum> Join(const Node& node, Operands operands, ThreadPool& pool) {
  const std::vector<Datum>& items = operands[0].items();
  FRIT_REQUIRE(!items.empty(), "the sequence is empty");
  const auto join = node.attributes.GetBool("new_axis") ? Stack : Concatenate;
  FRIT_ASSIGN(Tensor whole, join(items, node.attributes.GetInt("axis"), pool));
  return Datum(std::move(whole));
}

StatusOr<Datum> Wrap(const Node& /*node*/, Operands operands, ThreadPool& /*pool*/) {
  return operands.empty() ? Datum() : operands[0];
}

StatusOr<Datum> Unwrap(const Node& /*node*/, Operands operands, ThreadPool& /*pool*/) {
  FRIT_REQUIRE(operands[0].kind() != Kind::kNone, "the optional is empty");
  return operands[0];
}

StatusOr<Datum> HasElement(const Node& /*node*/, Operands operands, ThreadPool& /*pool*/) {
  return Datum(Tensor::Scalar(!operands.empty() && operands[0].kind() != Kind::kNone ? 1 : 0, kBool));
}

}  // namespace

void AddContainerKernels(KernelTable& table) {
  const auto add = [&](std::string_view op, StatusOr<Datum> (*compute)(const Node&, Operands, ThreadPool&)) {
    table.AddSelfSized(
        op, kAllTypes,
        [compute](const Node& node, Operands operands, ThreadPool& pool) -> StatusOr<std::vector<Datum>> {
          FRIT_ASSIGN(Datum result, compute(node, operands, pool));
          return std::vector<Datum>{std::move(result)};
        });
  };
  add("SequenceEmpty", Construct);
  add("SequenceConstruct", Construct);
  table.AddFactory("SequenceInsert", kAllTypes, [](const Node&) { return std::make_unique<EditKernel<Insert>>(); });
  table.AddFactory("SequenceErase", kAllTypes, [](const Node&) { return std::make_unique<EditKernel<Erase>>(); });
  add("SequenceAt", At);
  add("SequenceLength", Length);
  add("SplitToSequence", Split);
  add("ConcatFromSequence", Join);
  add("Optional", Wrap);
  add("OptionalGetElement", Unwrap);
  add("OptionalHasElement", HasElement);
}

}  // namespace frit
