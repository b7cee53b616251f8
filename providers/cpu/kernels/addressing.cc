#include "providers/cpu/kernels/addressing.h"

#include <array>
#include <atomic>
#include <cstring>

namespace frit::cpu {
namespace {

StridedView ElementBases(const PrepareContext& context, int axis) {
  StridedView bases{context.input(1).shape, Strides(context.input(0).shape)};
  bases.strides[axis] = 0;
  return bases;
}

int64_t PositionsBefore(const PrepareContext& context, int axis) {
  return ElementCount(Span<const int64_t>(context.input(1).shape).first(axis));
}

}  // namespace

Addressing::Addressing(const PrepareContext& context, const StridedView& bases, int64_t first_axis, int64_t depth,
                       int64_t row)
    : index_type_(context.input(1).dtype), tuple_step_(depth), count_(ElementCount(bases.shape)) {
  const Shape& data = context.input(0).shape;
  const auto width = static_cast<int64_t>(ElementSize(context.input(0).dtype));
  row_bytes_ = row * width;
  bases_ = {{1, 1}, {0, 0}};
  for (size_t axis = 0; axis < bases.shape.size(); ++axis) {
    if (bases.shape[axis] == 1) continue;
    bases_.shape.push_back(bases.shape[axis]);
    bases_.strides.push_back(bases.strides[axis] * width);
  }
  const Shape strides = Strides(data);
  extents_.assign(data.begin() + first_axis, data.begin() + first_axis + depth);
  for (int64_t part = 0; part < depth; ++part) strides_.push_back(strides[first_axis + part] * width);
}

Addressing Addressing::OfAxis(const PrepareContext& context, int axis) {
  return {context, {{context.input(1).count()}, {0}}, axis, 1, Strides(context.input(0).shape)[axis]};
}

Addressing Addressing::OfElements(const PrepareContext& context, int axis) {
  Addressing addressing(context, ElementBases(context, axis), axis, 1, 1);
  addressing.disjoint_runs_ = PositionsBefore(context, axis);
  return addressing;
}

std::optional<Addressing> Addressing::OfExpandedElements(const PrepareContext& context, int axis) {
  StridedView bases = ElementBases(context, axis);
  const int64_t row = std::exchange(bases.shape.back(), 1);
  if (axis + 1 == bases.shape.size() || row < 8) return std::nullopt;
  Addressing addressing(context, bases, axis, 1, row);
  addressing.tuple_step_ = row;
  addressing.disjoint_runs_ = PositionsBefore(context, axis);
  return addressing;
}

Addressing Addressing::OfTuples(const PrepareContext& context, int64_t batch_axes) {
  const Span<const int64_t> data = context.input(0).shape;
  const Span<const int64_t> indices = context.input(1).shape;
  const int64_t depth = indices.back();
  const int64_t tuples = ElementCount(indices.subspan(batch_axes, indices.size() - 1 - batch_axes));
  const StridedView bases{{ElementCount(data.first(batch_axes)), tuples}, {ElementCount(data.subspan(batch_axes)), 0}};
  return {context, bases, batch_axes, depth, ElementCount(data.subspan(batch_axes + depth))};
}

Addressing Addressing::FetchingAhead() && {
  const bool indexes_lines = extents_.size() == 1 && strides_[0] == row_bytes_ && bases_.strides.back() == 0;
  const int64_t bytes = indexes_lines ? extents_[0] * row_bytes_ : 0;
  // The indices must be dense enough to touch most of it.
  if (bytes <= 8 << 10 && bytes <= 32 * bases_.shape.back()) fetched_bytes_ = bytes;
  return std::move(*this);
}

bool Addressing::RepeatsAlongRows(const RunContext& run) const {
  const auto width = static_cast<int64_t>(ElementSize(index_type_));
  const int64_t bytes = tuple_step_ * width;
  const auto repeats = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::byte* row = run.input<std::byte>(1) + i * bytes;
      if (std::memcmp(row, row + width, bytes - width) != 0) return false;
    }
    return true;
  };
  // The first row usually tells if they do not.
  if (count_ == 0 || !repeats(0, 1)) return false;
  std::atomic<bool> all = true;
  run.pool().ForRanges(count_, bytes, [&](int64_t begin, int64_t end, int /*worker*/) {
    if (!repeats(begin, end)) all = false;
  });
  return all;
}

Status Addressing::InRanges(const RunContext& run, int64_t cost,
                            absl::FunctionRef<int64_t(int64_t, int64_t)> walk) const {
  std::atomic<int64_t> fault = -1;
  run.pool().ForRanges(count_, cost + 16, [&](int64_t begin, int64_t end, int /*worker*/) {
    if (const int64_t at = walk(begin, end); at >= 0) fault = at;
  });
  FRIT_REQUIRE(fault < 0, "index ",
               index_type_ == kInt64 ? run.input<int64_t>(1)[fault] : int64_t{run.input<int32_t>(1)[fault]},
               " is out of range for an axis of size ", extents_[fault % extents_.size()]);
  return OkStatus();
}

Status Addressing::Visit(const RunContext& run, absl::FunctionRef<void(int64_t, Span<const int64_t>)> use) const {
  return InRanges(run, row_bytes_, [&](int64_t begin, int64_t end) -> int64_t {
    std::array<int64_t, 512> offsets;
    for (int64_t first = begin; first < end; first += std::ssize(offsets)) {
      const int64_t last = std::min(first + std::ssize(offsets), end);
      const auto keep = [kept = offsets.data(), first](int64_t i, int64_t offset) { kept[i - first] = offset; };
      if (const int64_t fault = Walk(run, first, last, keep); fault >= 0) return fault;
      use(first, Span<const int64_t>(offsets).first(last - first));
    }
    return -1;
  });
}

Status Addressing::Resolve(const RunContext& run, int64_t* offsets) const {
  return InRanges(run, sizeof(int64_t), [&](int64_t begin, int64_t end) {
    return Walk(run, begin, end, [offsets](int64_t i, int64_t offset) { offsets[i] = offset; });
  });
}

}  // namespace frit::cpu
