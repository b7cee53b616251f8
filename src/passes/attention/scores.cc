#include "src/passes/attention/scores.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "src/graph/constants.h"
#include "src/passes/layout.h"
#include "src/passes/rewrite.h"

namespace frit::passes {
namespace {

constexpr int kMaxSteps = 32;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Status NoProduct() { return absl::NotFoundError(""); }

// Whether `whole` is `part`, or was broadcast from it and an extent that the file names differently.
bool Covers(const Dim& whole, const Dim& part) {
  Dim a, b;
  return whole == part || (whole.Split(a, b) == Dim::Form::kBroadcast && (Covers(a, part) || Covers(b, part)));
}

bool IsMatrix(const Value* value) { return value != nullptr && value->has_shape() && value->rank() >= 2; }

// Whether a node that reads `from` and makes `to` only regroups the batch, converts, or swaps queries and keys.
bool CarriesScores(const Node& node, const Value* from, const Value* to) {
  if (!IsMatrix(from) || !IsMatrix(to)) return false;
  if (node.is("Cast")) return kFloatTypes.contains(from->dtype()) && kFloatTypes.contains(to->dtype());
  if (node.is("Transpose")) return SwapsLastAxes(node);
  const auto agrees = [&](int back) {
    const Dim& before = from->shape().end()[-back];
    const Dim& after = to->shape().end()[-back];
    return Covers(before, after) || Covers(after, before);
  };
  return node.is("Reshape") && agrees(1) && agrees(2);
}

// Whether `result` has an axis that `scores` only broadcasts to.
bool IsRepeated(const Value* scores, const Value* result) {
  const auto stays = [](const Dim& before, const Dim& after) { return before != 1 || after == 1; };
  return !IsMatrix(scores) || !std::ranges::equal(scores->shape(), result->shape(), stays);
}

// The Where's operand that is not a fill, and the cover that the node then is.
std::optional<std::pair<Value*, Cover>> AsCover(const Node& node, bool transposed) {
  if (!node.is("Where") || !node.input(0)->has_shape()) return std::nullopt;
  const bool keeps = UniformOf(node.input(2)).has_value();
  const std::optional<double> fill = UniformOf(node.input(keeps ? 2 : 1));
  if (!fill) return std::nullopt;
  return std::pair{node.input(keeps ? 1 : 2), Cover{node.input(0), {node.output(), transposed}, keeps, *fill}};
}

// Makes room for a step after the covers.
Status TurnCoversIntoAddends(Scores& scores) {
  FRIT_REQUIRE(scores.floor == nullptr, "the scores are changed after they were clamped");
  if (scores.covers.empty()) return OkStatus();
  const Cover& cover = scores.covers[0];
  const bool is_alone = scores.covers.size() == 1 && scores.added_covers.empty() && scores.addends.empty();
  FRIT_REQUIRE(cover.fill == -kInfinity || (is_alone && Swamps(cover.fill, cover.layout.scores->dtype())),
               "the scores are changed after masked ones were set to ", cover.fill);
  scores.added_covers.insert(scores.added_covers.end(), scores.covers.begin(), scores.covers.end());
  scores.covers.clear();
  return OkStatus();
}

class ScoreTracer {
 public:
  StatusOr<Scores> Trace(const Value* value, bool transposed) {
    const Node* node = value->producer();
    if (node == nullptr || !IsMatrix(value) || --steps_ < 0) return NoProduct();
    FRIT_ASSIGN(Scores scores, Step(*node, transposed));
    FRIT_TRY(RequireUnshared(value));
    scores.layouts.push_back({value, transposed});
    return scores;
  }

  StatusOr<Scores> TraceBeforeSink(const Node& concat) {
    measured_ = concat.input(0);
    FRIT_ASSIGN(Scores scores, Trace(measured_, /*transposed=*/false));
    FRIT_TRY(RequireUnshared(concat.output()));
    scores.sink = concat.input(1);
    return scores;
  }

  // Softmax subtracts the largest score anyway.
  const Value* SkipShift(const Node& softmax, bool transposed) {
    const Node* shift = SoleProducer(softmax.input(0), "Sub");
    const Node* largest = shift == nullptr ? nullptr : SoleProducer(shift->input(1), "ReduceMax");
    if (largest == nullptr || largest->input(0) != shift->input(0) || shift->input(0)->uses().size() != 2 ||
        !largest->attributes.GetBool("keepdims")) {
      return softmax.input(0);
    }
    const int64_t axis = transposed ? -2 : -1;
    const std::optional<Shape> axes = IntsOf(largest->input(1));
    if (axes != Shape{axis} && axes != Shape{axis + static_cast<int64_t>(shift->output()->rank())})
      return softmax.input(0);
    return shifted_ = shift->input(0);
  }

 private:
  Status RequireUnshared(const Value* value) const {
    const auto reads = [&](const Use& use) { return value != measured_ || !use.node->is("Shape"); };
    FRIT_REQUIRE(std::ranges::count_if(value->uses(), reads) == 1 || value == shifted_, "the scores after ",
                 value->producer()->Describe(), " are needed elsewhere too");
    return OkStatus();
  }

  StatusOr<Scores> Step(const Node& node, bool transposed) {
    if (node.is("MatMul") || node.is("frit.TransposedMatMul")) {
      if (!IsMatrix(node.input(0)) || !IsMatrix(node.input(1))) return NoProduct();
      const double alpha = node.is("MatMul") ? 1 : node.attributes.GetFloat("alpha");
      return Scores{.product = &node, .transposed = transposed, .scale = alpha};
    }
    if (node.input(0) == nullptr || node.output() == nullptr) return NoProduct();
    if (CarriesScores(node, node.input(0), node.output()))
      return Trace(node.input(0), transposed != node.is("Transpose"));
    if (const std::optional<Scaling> scaling = AsScaling(&node)) return Scale(*scaling, transposed);
    if (node.is("Add") || node.is("Sub")) return Add(node, transposed);
    if (const auto covered = AsCover(node, transposed)) return Hide(covered->first, covered->second);

    const bool is_floor = node.is("Max") && node.inputs().size() == 2 && ScalarOf(node.input(1)) &&
                          Swamps(*ScalarOf(node.input(1)), node.output()->dtype());
    FRIT_ASSIGN(Scores scores, Trace(node.input(0), transposed));
    const bool is_bare = scores.addends.empty() && scores.added_covers.empty() && scores.covers.empty();
    if (node.is("Tanh") && is_bare && scores.softcap == 0 && scores.floor == nullptr) {
      scores.softcap = 1;
    } else {
      FRIT_REQUIRE(is_floor, node.Describe(), " stands between the product and the Softmax");
      FRIT_TRY(TurnCoversIntoAddends(scores));
      scores.floor = node.input(1);
    }
    return scores;
  }

  StatusOr<Scores> Scale(const Scaling& scaling, bool transposed) {
    FRIT_ASSIGN(Scores scores, Trace(scaling.operand, transposed));
    FRIT_REQUIRE(scores.floor == nullptr && scores.added_covers.empty(),
                 "the scores are scaled after they were masked");
    scores.scale *= scaling.factor;
    scores.softcap *= std::abs(scaling.factor);
    for (Addend& addend : scores.addends) addend.factor *= scaling.factor;
    for (Cover& cover : scores.covers) cover.fill *= scaling.factor;
    return scores;
  }

  // Either operand may be the scores. If both are products, the other one is a position bias.
  StatusOr<Scores> Add(const Node& node, bool transposed) {
    StatusOr<Scores> scores = NoProduct();
    for (int side = 0; side < (node.is("Add") ? 2 : 1); ++side) {
      if (IsRepeated(node.input(side), node.output())) continue;
      StatusOr<Scores> attempt = Trace(node.input(side), transposed);
      if (attempt.ok()) {
        FRIT_TRY(TurnCoversIntoAddends(*attempt));
        attempt->addends.push_back({node.input(1 - side), {node.output(), transposed}, node.is("Add") ? 1.0 : -1.0});
        return attempt;
      }
      if (absl::IsNotFound(scores.status())) scores = std::move(attempt);
    }
    return scores;
  }

  StatusOr<Scores> Hide(const Value* operand, const Cover& cover) {
    FRIT_ASSIGN(Scores scores, Trace(operand, cover.layout.transposed));
    FRIT_REQUIRE(!IsRepeated(operand, cover.layout.scores), "the mask has more axes than the scores");
    if (!scores.covers.empty() && scores.covers[0].fill != cover.fill) FRIT_TRY(TurnCoversIntoAddends(scores));
    scores.covers.push_back(cover);
    return scores;
  }

  int steps_ = kMaxSteps;
  const Value* shifted_ = nullptr;
  const Value* measured_ = nullptr;  // A sink is expanded to its shape.
};

// The result of Where(IsNaN(weights), 0, weights), if nothing else reads the weights.
const Value* AfterNanGuard(const Value* weights) {
  if (weights->uses().size() != 2) return nullptr;
  for (const Use& use : weights->uses()) {
    const Node& guard = *use.node;
    const Node* test = guard.is("Where") && use.index == 2 ? SoleProducer(guard.input(0), "IsNaN") : nullptr;
    if (test != nullptr && test->input(0) == weights && UniformOf(guard.input(1)) == 0 &&
        SameShape(weights, guard.output())) {
      return guard.output();
    }
  }
  return nullptr;
}

// The Concat that appends one column to scores of rank 4, or null.
const Node* AsSink(const Value* logits) {
  const Node* concat = logits->ProducedBy("Concat");
  if (concat == nullptr || concat->inputs().size() != 2 || !logits->has_shape() || logits->rank() != 4) return nullptr;
  const Value* column = concat->input(1);
  const bool is_column = IsMatrix(column) && column->rank() == 4 && column->shape().back() == 1;
  return is_column && NormalizeAxis(concat->attributes.GetInt("axis"), 4).value_or(0) == 3 ? concat : nullptr;
}

// The weights of the keys, if nothing reads that of the sink.
const Value* WithoutSink(const Value* weights) {
  const Node* slice = weights->only_user();
  if (slice == nullptr || !slice->is("Slice") || !IsMatrix(slice->output())) return nullptr;
  const std::optional<std::vector<SlicedAxis>> axes = SlicedAxes(*slice);
  const bool drops_last = axes && axes->size() == 1 && axes->front().axis == 3 && axes->front().first == 0 &&
                          axes->front().step == 1 && slice->output()->shape()[3] == weights->shape()[3] - 1;
  return drops_last ? slice->output() : nullptr;
}

}  // namespace

bool Swamps(double fill, DataType dtype) { return fill <= (dtype == kFloat16 ? -65504 : -1e30); }

StatusOr<Scores> TraceScores(const Node& softmax, bool transposed) {
  ScoreTracer tracer;
  const Value* logits = tracer.SkipShift(softmax, transposed);
  const Node* sink = transposed ? nullptr : AsSink(logits);
  return sink != nullptr ? tracer.TraceBeforeSink(*sink) : tracer.Trace(logits, transposed);
}

StatusOr<Weights> TraceWeights(const Node& softmax, bool transposed, Scores& scores) {
  Weights weights{.layout = {scores.sink != nullptr ? WithoutSink(softmax.output()) : softmax.output(), transposed}};
  FRIT_REQUIRE(weights.layout.scores != nullptr, "the logit that is appended to the scores is not cut off again");
  for (int step = 0; step < kMaxSteps; ++step) {
    const Value* value = weights.layout.scores;
    scores.layouts.push_back(weights.layout);
    if (const Value* guarded = AfterNanGuard(value)) {
      weights.nan_to_zero = true;
      weights.layout.scores = guarded;
      continue;
    }
    Node* reader = value->only_user();
    FRIT_REQUIRE(reader != nullptr, "the attention weights are needed elsewhere too");
    if (reader->is_return()) break;
    if (reader->is("MatMul")) {
      FRIT_REQUIRE(reader->input(weights.layout.transposed ? 1 : 0) == value && IsMatrix(Other(*reader, value)) &&
                       IsMatrix(reader->output()),
                   "the second product does not sum over the axis of the Softmax");
      weights.product = reader;
      return weights;
    }
    if (const auto covered = AsCover(*reader, weights.layout.transposed); covered && covered->first == value) {
      const Cover& zeroing = covered->second;
      const Cover* cover = scores.covers.size() == 1 ? scores.covers.data() : nullptr;
      FRIT_REQUIRE(cover != nullptr && zeroing.fill == 0 && zeroing.condition == cover->condition &&
                       zeroing.keeps == cover->keeps && SameShape(reader->output(), cover->layout.scores) &&
                       zeroing.layout.transposed == cover->layout.transposed &&
                       Swamps(cover->fill, cover->layout.scores->dtype()),
                   reader->Describe(), " masks the weights otherwise than the scores were");
      scores.covers[0].fill = -kInfinity;
      weights.nan_to_zero = true;
    } else {
      FRIT_REQUIRE(reader->input(0) == value && CarriesScores(*reader, value, reader->output()), reader->Describe(),
                   " stands between the Softmax and the second product");
    }
    weights.layout = {reader->output(), weights.layout.transposed != reader->is("Transpose")};
  }
  return NoProduct();
}

}  // namespace frit::passes
