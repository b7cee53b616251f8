#include "providers/cpu/vision/suppression.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <optional>

#include "providers/cpu/kernels/ranking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "providers/cpu/vision/suppression.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h:
#include "providers/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace frit::cpu::HWY_NAMESPACE {

// Keeps a box unless it overlaps one that is kept already. Those lie in blocks, with a vector for each of their
// coordinates and one for their areas. The unused boxes of a block are points, which overlap nothing.
bool TryToKeep(const float* values, bool centred, float most_overlap, int64_t count, std::vector<float>& kept) {
  enum Field : uint8_t { kTop, kLeft, kBottom, kRight, kArea, kFields };
  std::array<float, kFields> box;
  for (int axis = 0; axis < 2; ++axis) {
    const float a = centred ? values[axis] - values[axis + 2] / 2 : values[axis];
    const float b = centred ? values[axis] + values[axis + 2] / 2 : values[axis + 2];
    box[kTop + axis] = std::min(a, b);
    box[kBottom + axis] = std::max(a, b);
  }
  box[kArea] = (box[kBottom] - box[kTop]) * (box[kRight] - box[kLeft]);

  const Floats zero = hn::Zero(kFloats);
  for (size_t block = 0; block < kept.size(); block += kFields * kLanes) {
    const auto others = [&](Field field) HWY_ATTR { return hn::LoadU(kFloats, &kept[block + field * kLanes]); };
    const auto common = [&](Field low, Field high) HWY_ATTR {
      return hn::Max(zero, hn::Sub(hn::Min(others(high), Splat(box[high])), hn::Max(others(low), Splat(box[low]))));
    };
    const Floats shared = hn::Mul(common(kTop, kBottom), common(kLeft, kRight));
    const Floats overlap = hn::Div(shared, hn::Sub(hn::Add(Splat(box[kArea]), others(kArea)), shared));
    if (!hn::AllFalse(kFloats, hn::And(hn::Gt(shared, zero), hn::Gt(overlap, Splat(most_overlap))))) return false;
  }
  if (count % kLanes == 0) kept.resize(kept.size() + kFields * kLanes);
  for (int field = 0; field < kFields; ++field) {
    kept[(count / kLanes * kFields + field) * kLanes + count % kLanes] = box[field];
  }
  return true;
}

}  // namespace frit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace frit::cpu {
namespace {

HWY_EXPORT(TryToKeep);

struct Suppression {
  // Few of the candidates are usually looked at. So only the best are ranked, and more if those run out.
  std::vector<int64_t> Select(const float* boxes, const float* scores, int64_t count) const {
    std::vector<int64_t> selected;
    if (limit <= 0) return selected;
    std::vector<float> kept;
    Search search = {.extent = count, .stride = 1, .k = std::min(2 * std::min(limit, count), count), .largest = true};
    for (int64_t next = 0;; search.k = std::min(8 * search.k, count)) {
      const auto best = std::make_unique_for_overwrite<Candidate[]>(search.room());
      const int64_t ranked = rank(scores, search, score_threshold ? &*score_threshold : nullptr, best.get());
      for (; next < ranked; ++next) {
        const int64_t box = best[next].index;
        if (std::isnan(scores[box])) continue;
        if (!HWY_DYNAMIC_DISPATCH(TryToKeep)(boxes + box * 4, centred, overlap, std::ssize(selected), kept)) continue;
        selected.push_back(box);
        if (std::ssize(selected) == limit) return selected;
      }
      if (ranked < search.k || ranked == count) return selected;
    }
  }

  Ranker rank;
  bool centred;
  int64_t limit = 0;
  float overlap = 0;
  std::optional<float> score_threshold;
};

}  // namespace

StatusOr<std::vector<Datum>> SuppressNonMaxima(const Node& node, Span<const Datum> inputs, ThreadPool& pool) {
  const auto given = [&](size_t i) {
    return i < inputs.size() && inputs[i].kind() == Kind::kTensor && inputs[i].tensor().count() > 0;
  };
  FRIT_ASSIGN(const Ranker rank, ChooseRanker(kFloat32));
  Suppression suppression = {.rank = rank, .centred = node.attributes.GetBool("center_point_box")};
  if (given(2)) suppression.limit = *inputs[2].tensor().data<int64_t>();
  if (given(3)) suppression.overlap = *inputs[3].tensor().data<float>();
  if (given(4)) suppression.score_threshold = *inputs[4].tensor().data<float>();
  FRIT_REQUIRE(suppression.overlap >= 0 && suppression.overlap <= 1, "iou_threshold is ", suppression.overlap,
               ", but must be between 0 and 1");

  const Tensor& scores = inputs[1].tensor();
  const int64_t classes = scores.shape()[1];
  const int64_t boxes = scores.shape()[2];
  std::vector<std::vector<int64_t>> selected(boxes > 0 ? scores.shape()[0] * classes : 0);
  pool.ForEach(std::ssize(selected), [&](int64_t task, int /*worker*/) {
    selected[task] = suppression.Select(inputs[0].tensor().data<float>() + task / classes * boxes * 4,
                                        scores.data<float>() + task * boxes, boxes);
  });
  std::vector<int64_t> rows;
  for (int64_t task = 0; task < std::ssize(selected); ++task) {
    for (const int64_t box : selected[task]) rows.insert(rows.end(), {task / classes, task % classes, box});
  }
  return std::vector<Datum>{Tensor::Of<int64_t>({std::ssize(rows) / 3, 3}, rows)};
}

}  // namespace frit::cpu
#endif
