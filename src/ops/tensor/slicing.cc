#include <algorithm>

#include "src/ops/builder.h"
#include "src/ops/choice.h"
#include "src/ops/families.h"
#include "src/ops/tensor/operands.h"

// Operators that cut tensors apart, join them, or change their borders.
namespace frit::ops {
namespace {

void ConcatElements(ShapeContext& context, int axis) {
  const std::optional<Shape> shape = TrackedShape(context, 0);
  if (!shape) return;
  for (size_t i = 0; i < context.input_count(); ++i) {
    if (context.elements(i) == nullptr) return;
  }
  const int64_t rows = ElementCount(*shape) == 0 ? 0 : ElementCount(Span<const int64_t>(*shape).first(axis));
  Dims joined;
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < context.input_count(); ++i) {
      const Dims& part = *context.elements(i);
      const size_t length = part.size() / rows;
      joined.insert(joined.end(), part.begin() + row * length, part.begin() + (row + 1) * length);
    }
  }
  context.SetElements(0, std::move(joined));
}

// One operand of a Concat, seen along an axis that is not joined.
struct Side {
  Dim extent;
  Dim length;      // Along the joined axis. An operand of length zero may have any extent.
  bool is_shaped;  // By the model: the operand is computed, and not all of its extents are free.
};

// The extent of whichever operands turn out to have a length, or else the first one's.
Dim ExtentOfNonEmpty(Span<const Side> sides) {
  Dim extent, total;
  for (const Side& side : sides) {
    extent = Max(extent, side.extent * Min(side.length, 1));
    total = total + side.length;
  }
  return Max(extent, sides[0].extent * (1 - Min(total, 1)));
}

// The exact expression is equal to no other extent, which would cost a decoder its fusions. So inside a model, a
// number or the extent of a shaped operand is believed, and KeepBelievedExtent holds each run to that.
StatusOr<Dim> SharedExtent(Span<const Side> sides, bool is_inside_model) {
  Dims possible;
  std::optional<Dim> certain, shaped;
  for (const auto& [extent, length, is_shaped] : sides) {
    if (length == 0) continue;
    possible.push_back(extent);
    if (is_shaped && !shaped) shaped = extent;
    if (length.lower_bound() < 1) continue;
    FRIT_ASSIGN(certain, Unify(certain.value_or(extent), extent, "the operands' extents outside the joined axis"));
  }
  if (possible.empty()) return sides[0].extent;
  if (std::ranges::count(possible, possible[0]) == std::ssize(possible)) return possible[0];
  const auto is_believable = [&](const Dim& extent) {
    return is_inside_model && extent != 0 &&
           std::ranges::none_of(possible, [&](const Dim& other) { return ProvablyDifferent(extent, other); });
  };
  const auto number = std::ranges::find_if(possible, &Dim::is_constant);
  if (number != possible.end() && is_believable(*number)) return *number;
  if (certain) return *certain;
  return shaped && is_believable(*shaped) ? *shaped : ExtentOfNonEmpty(sides);
}

// The nodes downstream were simplified for the operand whose extent was believed at load time.
Status KeepBelievedExtent(const ShapeContext& context, size_t axis, size_t joined, Dims& shape) {
  const auto loaded = [&](const Value* value) {
    return value->has_shape() && value->rank() == shape.size() ? &value->shape()[axis] : nullptr;
  };
  const Dim* believed = loaded(context.node().output());
  for (size_t i = 0; believed != nullptr && i < context.input_count(); ++i) {
    const Dim* own = loaded(context.node().input(i));
    if (own == nullptr || *own != *believed || !ProvablyDifferent(context.shape(i)[axis], shape[axis])) continue;
    FRIT_REQUIRE(shape[joined] == 0, "operand ", i, " has shape ", ToString(context.shape(i)),
                 ", but later nodes rely on its axis ", axis, "; give it the extent of the others, ", shape[axis]);
    shape[axis] = context.shape(i)[axis];
  }
  return OkStatus();
}

// The highest rank, which is all that symbolic shapes can tell. Where loading gave the result none, an empty operand
// may have more axes than the others.
size_t JoinedRank(const ShapeContext& context) {
  size_t highest = 0, filled = 0;
  for (size_t i = 0; i < context.input_count(); ++i) {
    highest = std::max(highest, context.rank(i));
    if (Product(context.shape(i)) != 0) filled = std::max(filled, context.rank(i));
  }
  return filled == 0 || std::ranges::all_of(context.node().inputs(), &Value::has_shape) ? highest : filled;
}

Status ConcatShapes(ShapeContext& context) {
  const size_t rank = JoinedRank(context);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), rank));
  std::vector<size_t> parts;
  Dims shape(rank);
  for (size_t i = 0; i < context.input_count(); ++i) {
    const Dims& part = context.shape(i);
    // PyTorch lets an empty vector join a tensor of any rank, and exports it so.
    FRIT_REQUIRE(part.size() == rank || !ProvablyDifferent(Product(part), 0), "operand ", i, " has shape ",
                 ToString(part), ", but another has rank ", rank);
    if (part.size() != rank) continue;
    parts.push_back(i);
    shape[axis] = shape[axis] + part[axis];
  }
  const bool is_inside_model = std::ranges::any_of(context.node().inputs(), &Value::producer);
  for (size_t a = 0; a < rank; ++a) {
    if (a == axis) continue;
    std::vector<Side> sides;
    sides.reserve(parts.size());
    for (const size_t i : parts) {
      const Dims& part = context.shape(i);
      const bool is_computed = context.node().input(i)->producer() != nullptr;
      sides.push_back({part[a], part[axis], is_computed && !std::ranges::all_of(part, &Dim::is_symbol)});
    }
    FRIT_ASSIGN(shape[a], SharedExtent(sides, is_inside_model));
    FRIT_TRY(KeepBelievedExtent(context, a, axis, shape));
  }
  context.SetShape(0, shape);
  ConcatElements(context, axis);
  return OkStatus();
}

StatusOr<Dims> SplitExtents(const ShapeContext& context, const Dim& size) {
  const auto parts = static_cast<int64_t>(context.output_count());
  if (context.attributes().Has("num_outputs")) {
    const int64_t stated = context.attributes().GetInt("num_outputs");
    FRIT_REQUIRE(stated == parts, "num_outputs is ", stated, ", but the node has ", parts, " outputs");
  }
  Dims extents;
  if (!context.has_input(1) || Product(context.shape(1)) == 0) {
    const Dim chunk = CeilDiv(size, Dim(parts));
    for (int64_t i = 0; i < parts; ++i) extents.push_back(i == 0 ? chunk : Min(chunk, Max(size - chunk * i, 0)));
    return extents;
  }
  FRIT_TRY(context.RequireShape(1, {parts}));
  FRIT_ASSIGN(const std::optional<Dims> listed, ListedExtents(context, 1));
  Dim total;
  for (int64_t i = 0; i < parts; ++i) {
    extents.push_back(listed ? (*listed)[i] : Dim::Unknown());
    total = total + extents.back();
  }
  FRIT_REQUIRE(ToShape(extents) && size.is_constant() ? total == size : !ProvablyDifferent(total, size), "the parts ",
               ToString(extents), " do not add up to the axis's extent, ", size);
  return extents;
}

Status SplitShapes(ShapeContext& context) {
  const Dims& data = context.shape(0);
  FRIT_ASSIGN(const int axis, NormalizeAxis(context.attributes().GetInt("axis"), data.size()));
  FRIT_ASSIGN(const Dims extents, SplitExtents(context, data[axis]));
  Dim begin;
  for (size_t i = 0; i < extents.size(); ++i) {
    Dims shape = data;
    shape[axis] = extents[i];
    context.SetShape(i, shape);
    if (context.elements(0) != nullptr && begin.is_constant() && TrackedShape(context, i) &&
        ProvablyLessOrEqual(begin + extents[i], data[axis])) {
      PassElements(context, i, StridedView::Dense(*ToShape(data)).Narrowed(axis, begin.value(), extents[i].value()));
    }
    begin = begin + extents[i];
  }
  return OkStatus();
}

Status SliceShapes(ShapeContext& context) {
  enum : uint8_t { kData, kStarts, kEnds, kAxes, kSteps };
  FRIT_TRY(context.RequireRank(kStarts, 1));
  for (const size_t index : {kEnds, kAxes, kSteps}) FRIT_TRY(context.RequireShape(index, context.shape(kStarts)));
  Dims shape = context.shape(kData);
  const Dim& count = context.shape(kStarts)[0];
  FRIT_REQUIRE(count.lower_bound() <= static_cast<int64_t>(shape.size()), "there are ", count,
               " starts, but the data has rank ", shape.size());
  if (!count.is_constant() || (context.has_input(kAxes) && !context.ints(kAxes))) {
    context.SetRank(0, shape.size());
    return OkStatus();
  }
  FRIT_ASSIGN(const Shape axes,
              DistinctAxes(context.has_input(kAxes) ? *context.ints(kAxes) : FirstAxes(count.value()), shape.size()));
  const std::optional<Shape> steps = context.has_input(kSteps) ? context.ints(kSteps) : Shape(axes.size(), 1);
  const Dims* starts = context.elements(kStarts);
  const Dims* ends = context.elements(kEnds);
  for (size_t i = 0; i < axes.size(); ++i) {
    FRIT_REQUIRE(!steps || (*steps)[i] != 0, "the step of axis ", axes[i], " is zero");
    Dim& extent = shape[axes[i]];
    extent = starts != nullptr && ends != nullptr && steps
                 ? ResolveSlice(extent, (*starts)[i], (*ends)[i], (*steps)[i]).extent
                 : Dim::Unknown();
  }
  context.SetShape(0, shape);
  if (context.elements(kData) != nullptr && context.ints(kStarts) && context.ints(kEnds) && steps) {
    PassElements(context, 0,
                 SliceView(*ToShape(context.shape(kData)), *context.ints(kStarts), *context.ints(kEnds), axes, *steps));
  }
  return OkStatus();
}

Status PadShapes(ShapeContext& context) {
  enum : uint8_t { kData, kPads, kFill, kAxes };
  const std::string& mode = context.attributes().GetString("mode");
  FRIT_TRY(RequireChoice(context.attributes(), "mode", {"constant", "reflect", "edge", "wrap"}));
  FRIT_TRY(context.RequireOneElement(kFill));
  Dims shape = context.shape(kData);
  if (context.has_input(kAxes) && !context.ints(kAxes)) {
    context.SetRank(0, shape.size());
    return OkStatus();
  }
  FRIT_ASSIGN(const Shape axes,
              DistinctAxes(context.has_input(kAxes) ? *context.ints(kAxes) : FirstAxes(shape.size()), shape.size()));
  FRIT_TRY(context.RequireShape(kPads, {2 * static_cast<int64_t>(axes.size())}));
  const Dims* pads = context.elements(kPads);
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& extent = shape[axes[i]];
    if (pads == nullptr) {
      extent = Dim::Unknown();
      continue;
    }
    const Dim& before = (*pads)[i];
    const Dim& after = (*pads)[axes.size() + i];
    const Dim kept = extent + Min(before, 0) + Min(after, 0);
    const Dim padded = extent + before + after;
    FRIT_REQUIRE(padded.upper_bound() >= 0, "pads of ", before, " and ", after, " remove more than the ", extent,
                 " positions of axis ", axes[i]);
    FRIT_REQUIRE(mode == "constant" || kept.upper_bound() > 0 || padded.lower_bound() <= 0, "mode '", mode,
                 "' has nothing to repeat along axis ", axes[i]);
    extent = padded;
  }
  context.SetShape(0, shape);
  return OkStatus();
}

Status PadValueWasAttr(Builder& builder, NodeDraft& draft) {
  const Attribute* value = draft.attributes.Find("value");
  if (value == nullptr) return OkStatus();
  FRIT_REQUIRE(value->type() == AttributeType::kFloat, "attribute 'value' must be a float");
  draft.inputs.resize(3);
  draft.inputs[2] = builder.Scalar(draft.attributes.GetFloat("value"), draft.inputs[0]);
  draft.attributes.Erase("value");
  return OkStatus();
}

// Cropping is padding by a negative amount, and Div rounds towards zero, so either way the odd position is at the end.
StatusOr<Values> DecomposeCenterCropPad(Builder& builder, const Node& node) {
  Value* axes = node.attributes.Has("axes") ? builder.Ints(node.attributes.GetInts("axes")) : nullptr;
  Value* extents = builder.Op("Shape", {node.input(0)});
  if (axes != nullptr) extents = builder.Op("Gather", {extents, axes});
  Value* growth = builder.Op("Sub", {builder.Cast(node.input(1), kInt64), extents});
  Value* before = builder.Op("Div", {growth, builder.Int(2)});
  Value* pads = builder.Op("Concat", {before, builder.Op("Sub", {growth, before})}, {{"axis", 0}});
  return Values{builder.Op("Pad", {node.input(0), pads, nullptr, axes})};
}

}  // namespace

void DefineSlicing(OpRegistry& ops) {
  ops.Define("Concat")
      .Input("inputs...", SameAs(0))
      .Output("concat_result")
      .RequiredAttr("axis", AttributeType::kInt)
      .Shapes(ConcatShapes)
      .Before(4, [](Builder& /*builder*/, NodeDraft& draft) {
        if (!draft.attributes.Has("axis")) draft.attributes.Set("axis", 1);
        return OkStatus();
      });
  ops.Define("Split")
      .Input("input")
      .PlanInput("split?")
      .Output("outputs...")
      .Attr("axis", 0)
      .OptionalAttr("num_outputs", AttributeType::kInt)
      .Shapes(SplitShapes)
      .InputWasAttr(13, 1, "split");
  ops.Define("Slice")
      .Input("data")
      .PlanInput("starts", kIndexTypes)
      .PlanInput("ends", kIndexTypes)
      .PlanInput("axes?", kIndexTypes)
      .PlanInput("steps?", kIndexTypes)
      .Output("output")
      .Shapes(SliceShapes)
      .InputWasAttr(10, 1, "starts")
      .InputWasAttr(10, 2, "ends")
      .InputWasAttr(10, 3, "axes");
  ops.Define("Pad")
      .Input("data")
      .PlanInput("pads")
      .Input("constant_value?", SameAs(0))
      .PlanInput("axes?", kIndexTypes)
      .Output("output")
      .Attr("mode", "constant")
      .Shapes(PadShapes)
      .InputWasAttr(11, 1, "pads")
      .Before(11, PadValueWasAttr);
  ops.Define("CenterCropPad")
      .Input("input_data")
      .Input("shape", kIndexTypes)
      .Output("output_data")
      .OptionalAttr("axes", AttributeType::kInts)
      .Decompose(DecomposeCenterCropPad);
}

}  // namespace frit::ops
